"""The FRGC baseline: principal components of range and intensity images, compared by the whitened cosine."""

from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.geometry.colour import face_colours
from facelab.core.geometry.depth import Grid
from facelab.core.geometry.raster import rasterize
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.matching.overlay import Overlay, Stage, covered_vertices, own_surface
from facelab.core.matching.protocol import Arrays, Comparison, Face, Method, setting
from facelab.core.template.model import face_template

_GRID = Grid(left=-60, bottom=-70, spacing=2, rows=71, columns=61)
_OVAL = np.linalg.norm(_GRID.points() / (60, 70), axis=2) <= 1
_LUMA = np.array([0.299, 0.587, 0.114])
_MOST_LEARNED = 1000  # gallery scans; more would cost seconds and change the components little
_TRAINING_FACES = 400
_LANDMARK_ERROR = 1.5  # mm along each axis, about a detector's: a pose that is a little off must count for little


@dataclass(frozen=True, eq=False)
class Subspace:
    """Images (p,) are centred on `mean`, projected on `axes` (k, p), and divided by `spreads` (k,)."""

    mean: np.ndarray
    axes: np.ndarray
    spreads: np.ndarray
    gallery: np.ndarray  # (g, k), of unit length

    @classmethod
    def learn(cls, images: np.ndarray, components: int) -> "Subspace":
        """From images (g, p), which are its gallery too. A missing pixel is NaN and counts as average."""
        known = np.isfinite(images)
        # One or two faces are no estimate of the average face: taking it off would leave nothing of them.
        mean = np.nansum(images, 0) / np.maximum(known.sum(0), 1) * (len(images) > 2)
        centred = np.where(known, images - mean, 0)
        sample = centred[:: -(-len(images) // _MOST_LEARNED)].astype(float)
        variances, mixes = np.linalg.eigh(sample @ sample.T)
        kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:components]
        if not len(kept):
            raise FaceLabError("The gallery's scans are all the same, so they have no principal components.")
        spreads = np.sqrt(variances[kept])
        axes = mixes[:, kept].T @ sample / spreads[:, None]
        return cls(np.where(known.any(0), mean, np.nan), axes, spreads, images[:0]).with_gallery(images)

    def with_gallery(self, images: np.ndarray) -> "Subspace":
        whitened = np.nan_to_num(images - self.mean) @ self.axes.T / self.spreads
        return replace(self, gallery=whitened / np.maximum(np.linalg.norm(whitened, axis=1, keepdims=True), 1e-30))

    def distances(self, image: np.ndarray) -> np.ndarray:
        """(g,): one minus the cosine, from 0 to 2."""
        centred = np.nan_to_num(image - self.mean)
        projected = self.axes @ centred
        whitened = projected / self.spreads
        # What the components cannot describe counts too, or with few of them everybody would resemble somebody.
        left_over = np.sum((centred - projected @ self.axes) ** 2) / self.spreads[0] ** 2
        return np.maximum(1 - self.gallery @ whitened / np.sqrt(whitened @ whitened + left_over + 1e-30), 0)


@dataclass(frozen=True, eq=False)
class Correlation:
    """For images (g, p) of mean 0, of which nothing was learned. A missing pixel is NaN."""

    gallery: np.ndarray

    def distances(self, image: np.ndarray) -> np.ndarray:
        """(g,): one minus the correlation, from 0 to 2; NaN where a gallery scan has no image."""
        ours, theirs = np.nan_to_num(image), np.nan_to_num(self.gallery)
        lengths = np.linalg.norm(theirs, axis=1) * np.linalg.norm(ours)
        return np.maximum(1 - theirs @ ours / np.where(lengths > 0, lengths, np.nan), 0)


@cache
def _built_in_subspace(components: int) -> Subspace:
    """Learned from neutral faces drawn from the template, posed by their landmarks as scans are."""
    template, rng = face_template(), np.random.default_rng(0)
    marks, images = [template.landmarks[label] for label in MANUAL], []
    for _ in range(_TRAINING_FACES):
        vertices = template.shape(rng.normal(size=len(template.identity)))
        placed = vertices[marks] + rng.normal(0, _LANDMARK_ERROR, (len(marks), 3))
        posed = face_frame(LandmarkSet.from_positions(MANUAL, placed, Source.COMPUTED))(vertices)
        images.append(
            rasterize(posed, template.faces, (_GRID.left, _GRID.bottom), _GRID.spacing, _OVAL.shape)[0][_OVAL]
        )
    return Subspace.learn(np.array(images), components)


@dataclass(frozen=True)
class Pca(Method):
    components: int = setting(60, "The most principal components to keep", limits=(1, 1000))
    intensity: bool = setting(True, "Also compare brightness, where both scans have colour")
    training: str = setting("built-in", "Whose faces give the components", choices=("built-in", "gallery"))

    packed: ClassVar[bool] = True

    @property
    def normalised(self) -> bool:  # type: ignore[override]
        return self.training == "gallery"

    def enrol(self, face: Face) -> Arrays:
        heights = face.depth.sample(_GRID.points()[_OVAL], filled=True)[:, 2]
        if np.isfinite(heights).mean() < 1 / 3:
            raise FaceLabError("The scan shows too little of the face to compare its range image.")
        return {"range": heights.astype(np.float32), "intensity": self._brightness(face).astype(np.float32)}

    def index(self, enrolled: Arrays) -> dict[str, Subspace | Correlation]:
        ranges, intensities = enrolled["range"], enrolled["intensity"]
        if self.training == "built-in":  # which has no colour
            return {
                "range": _built_in_subspace(self.components).with_gallery(ranges),
                "intensity": Correlation(intensities),
            }
        learned = {"range": ranges} | ({"intensity": intensities} if np.isfinite(intensities).any(1).all() else {})
        return {name: Subspace.learn(images, self.components) for name, images in learned.items()}

    def compare(self, probe: Arrays, gallery: dict[str, Subspace | Correlation]) -> Comparison:
        usable = [name for name in gallery if np.isfinite(probe[name]).any()]
        return Comparison(np.nanmean([gallery[name].distances(probe[name]) for name in usable], axis=0))

    def explain(self, probe: Face, gallery: Face, fit: Arrays) -> Overlay:
        """The two range images as they are compared: posed by their landmarks, with no fit."""
        ours, theirs = (face.depth.sample(_GRID.points()[_OVAL], filled=True) for face in (probe, gallery))
        shown, gaps = np.isfinite(theirs[:, 2]), ours[:, 2] - theirs[:, 2]
        distance = float(np.sqrt(np.nanmean(gaps**2))) if np.isfinite(gaps).any() else np.nan
        own = Stage(own_surface(probe.mesh, probe.frame), probe.frame, ours[:0], gaps[:0], np.nan, "Probe")
        model = own_surface(gallery.mesh, gallery.frame)
        posed = Stage(model, probe.frame, theirs[shown], gaps[shown], distance, "Posed by landmarks")
        note = "pca fits nothing: it compares the two range images as they lie here, by their principal components."
        covered = covered_vertices(posed, probe.quality, gallery.quality, gallery.frame.inverse()(model.vertices))
        return Overlay(probe.mesh, own, (posed,), covered=covered, note=note)

    def _brightness(self, face: Face) -> np.ndarray:
        """The oval's pixels with mean 0 and spread 1; all NaN for a scan of no colour or of one."""
        image = np.full(_OVAL.sum(), np.nan)
        if self.intensity:
            points, place = face.frame(face.mesh.vertices), (_GRID.left, _GRID.bottom)
            seen = rasterize(points, face.mesh.faces, place, _GRID.spacing, _OVAL.shape)[1][_OVAL]
            colours = face_colours(face.mesh, face.appearance(), seen[seen >= 0])
            if colours is not None and (grey := colours @ _LUMA).std() > 1:
                image[seen >= 0] = (grey - grey.mean()) / grey.std()
        return image
