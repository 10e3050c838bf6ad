"""Telling a swelling from a cover, by how two scans of one face differ.

One scan alone cannot: the detector takes a lump on the forehead for hair. But the change from one scan to the other is
low and smooth over a swelling, and dies away into skin. A hand, a mask, glasses or a fringe has a step or a gap at its
edge, or is rough or high; a beard or a head of hair is large, and runs off the face.
"""

import numpy as np

from facelab.core.shape.fields import FACE, built_in_regions, patches_of, smoothed, template_areas, widened

# Tuned on `swellings` and `covers` of benchmarks.shape, with seed 1.
HIGHEST = 12.0  # mm
_WIDTH, _RIM_WIDTH = 3.0, 2.0  # mm of the Gaussians under which a change is judged, and that reach over its rim
_FOOT, _FOOT_ERRORS = 0.7, 3.0  # mm and standard errors from which a patch begins
_LEAST_AREA, _LARGEST = 40.0, 5000.0  # mm² of a patch that are in doubt; and in all
_ROUGHEST, _ROUGHEST_BY_HEIGHT = 0.04, 0.06  # mm RMS that smoothing may take off it besides noise, and more for each mm
_MOST_MISSING = 0.05  # of it and its rim
_LEAST_SKIN, _LEAST_ON_FACE = 0.35, 0.6  # of its rim


def swellings(thickness: np.ndarray, errors: np.ndarray, shown: np.ndarray, skin: np.ndarray) -> np.ndarray:
    """(n,) the vertices of the template that are not `shown`, but lie on a swelling or on the skin round one.

    `thickness` is the mm from one scan to the other whatever they show, and `errors` are its standard errors once
    smoothed. `skin` marks where both scans surely show skin; `shown` is that of it which is not beside a cover.
    """
    areas, face = template_areas(), built_in_regions()[FACE]
    change, known = smoothed(thickness, _WIDTH), np.isfinite(thickness)
    foot, rough = np.maximum(_FOOT, _FOOT_ERRORS * errors), np.square(thickness - change)
    raised, judged, found = np.abs(change) > foot, face & np.isfinite(rough), np.zeros(len(shown), bool)
    if not (judged & shown).any():
        return found
    noise = 2.2 * np.median(rough[judged & shown])  # a variance, from the median of squares
    patches = patches_of(raised)
    for number in np.flatnonzero(np.bincount(patches, areas * (raised & face & ~shown)) > _LEAST_AREA):
        whole = widened(patch := patches == number, _RIM_WIDTH)
        rim, height = whole & ~patch, np.abs(thickness[whole & known]).max(initial=0)
        if (
            areas @ patch < _LARGEST
            and height < HIGHEST
            and areas @ (whole & ~known) < _MOST_MISSING * (areas @ whole)
            and areas @ (rim & skin) > _LEAST_SKIN * (areas @ rim)
            and areas @ (rim & face) > _LEAST_ON_FACE * (areas @ rim)
            and rough[whole & judged].mean() - noise < (_ROUGHEST + _ROUGHEST_BY_HEIGHT * height) ** 2
        ):
            found |= patch | (widened(widened(whole, _WIDTH), _WIDTH) & (np.abs(thickness) < 1.5 * foot))
    return found & known & ~shown
