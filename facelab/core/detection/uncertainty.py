"""From the errors that the landmark network expects on its own simulated scans to those to expect on real ones."""

from statistics import median

import numpy as np

from facelab.core.landmarks.labels import MANUAL

# The true error over the expected one: the mean of the benchmark's three sets from a scanner that training left out.
# Hidden points get more, as covers differ from the simulated ones.
_UNSEEN = 1.4
_HIDDEN = 1.2

# Mm by which careful people miss one another on good, textured scans: 1.3 on average (Berends et al. 2024). How it
# is shared among the points is our own judgement: less in a crease, more where the surface is flat.
_OBSERVERS = {"eye_outer": 1.7, "nasion": 1.6, "chin": 2.0, "mouth": 1.4, "lip_lower": 1.4}
_OBSERVER_ERRORS = np.array([next((mm for name, mm in _OBSERVERS.items() if name in label), 1.1) for label in MANUAL])
# Where smoothing or noise has closed the creases, people are about 2.5 mm out: this much more, in quadrature. The
# network's typical expected error tells such a scan from a sharp one.
_WITHOUT_CREASES = 2.1
_SHARP, _SMOOTHED = 0.8, 1.1  # of real heads as they were scanned, and through the simulated structured light


def stated_uncertainty(errors: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """(20,) mm to expect between each proposal and a careful person's point, on a face of the average size.

    `errors` are the network's own, and `shown` says which points lie on skin that the scan shows.
    """
    observers = np.hypot(
        _OBSERVER_ERRORS, np.interp(median(errors.tolist()), (_SHARP, _SMOOTHED), (0, _WITHOUT_CREASES))
    )
    return np.hypot(errors * np.where(shown, _UNSEEN, _UNSEEN * _HIDDEN), observers)
