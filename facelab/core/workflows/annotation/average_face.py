"""Where points lie on the average face, which is how a scheme says where they are."""

from contextlib import suppress
from functools import cache

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.geodesics import GeodesicSurface
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.derived import propose_helpers
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.schemes import Scheme
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.landmarks.tracing import Track, trace
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study

_VIEWS: dict[str, tuple[float, ...]] = {
    "front": (0, 0, 1.5),
    "right": (-1, 0, 0),
    "left": (1, 0, 0),
    "below": (0, -0.9, 0.3),
}
_VIEWS |= {"right oblique": (-0.85, 0, 0.85), "left oblique": (0.85, 0, 0.85)}  # longer, to be preferred
_ON_THE_FACE = 8.0  # mm; a point further from the template, as on an ear, is not moved on to it


@cache
def average_surface() -> GeodesicSurface:
    """The template's mean, in the face frame."""
    from facelab.core.template.model import face_template

    return GeodesicSurface(face_template().mesh)


def on_average_face(study: Study) -> tuple[LandmarkSet, list[Track]]:
    """The scheme's points, curves and patches on `average_surface`, with the boundary and split points.

    A point whose place the scheme does not give is shown where a person has put it on a scan, if anyone has.
    """
    from facelab.core.template.model import face_template

    scheme, surface, template = study.scheme, average_surface(), face_template()
    given = scheme.reference | _from_examples(study, scheme)
    places = dict(zip(given, surface.settle(np.reshape(list(given.values()), (-1, 3)), _ON_THE_FACE)[0], strict=True))
    places |= {label: template.mean[template.landmarks[label]] for label in MANUAL}
    landmarks = LandmarkSet.from_positions(places, np.array(list(places.values())), Source.COMPUTED)
    landmarks = landmarks.updated(propose_helpers(surface, landmarks))
    return landmarks, trace(surface, Transform(), landmarks, scheme.groups.values())


def to_average_face(scan: Scan, points: np.ndarray) -> np.ndarray:
    """(k, 3): where a scan's (k, 3) points lie on the average face. One beyond it keeps its offset."""
    from facelab.core.template import definitions
    from facelab.core.workflows.annotation.meanings import neutral_fit

    return definitions.on_average_face(definitions.locate(neutral_fit(scan, scan.landmarks)[0], points))


def example_place(study: Study, label: str) -> np.ndarray | None:
    """Where a point lies on the average face, going by the first scan on which a person placed it."""
    for scan in study.scans():
        if label in scan.info.settled and scan.landmarks.placed(label):
            with suppress(FaceLabError):
                return to_average_face(scan, scan.landmarks.positions([label]))[0]
    return None


def best_view(place: np.ndarray) -> str:
    """The side from which a place on the average face is seen best."""
    mesh = average_surface().mesh
    corners = mesh.vertices[mesh.faces]
    nearness = np.linalg.norm(corners[:, 0] - place, axis=1)
    first, second, third = corners[nearness < nearness.min() + 4].transpose(1, 0, 2)
    normal = np.cross(second - first, third - first).sum(0)
    return max(_VIEWS, key=lambda view: normal @ _VIEWS[view])


def _from_examples(study: Study, scheme: Scheme) -> dict[str, np.ndarray]:
    found = {label: example_place(study, label) for label in scheme.labels if label not in scheme.reference}
    return {label: place for label, place in found.items() if place is not None}
