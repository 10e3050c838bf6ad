"""Erdogmus & Dugelay: a face's signature is the weights of the spline that warps a generic face on to it."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from facelab.core.errors import FaceLabError
from facelab.core.geometry.depth import DepthMap
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.nearest import SurfaceLocator
from facelab.core.geometry.registration import register, shape_of
from facelab.core.geometry.spline import ThinPlateSpline
from facelab.core.geometry.transform import Transform, fit_rigid, fit_similarity
from facelab.core.landmarks.labels import ANCHORS, MANUAL
from facelab.core.matching.overlay import Overlay, ScoreMap, Stage, covered_vertices, own_surface
from facelab.core.matching.protocol import Arrays, Comparison, Face, Method, setting
from facelab.core.resources import resource

CONTROL_POINTS = 140
CROP_RADIUS, CROP_OFFSET = 80.0, np.array([0, 0, -10.0])
"""The sphere that is kept of a scan, and its centre from the nose tip."""
ALIGNMENT_ORDER = (
    *ANCHORS, "subnasale", "eye_inner_right", "eye_inner_left", "nasion", "chin", "mouth_right", "mouth_left",
    "lip_upper_3", "lip_lower_3", "lip_upper_2", "lip_upper_4", "lip_lower_2",
)  # fmt: skip
"""An alignment by n landmarks uses the first n."""

_ICP_WIDTHS = (10.0,) * 10  # wide, because the generic face is nobody's and lies millimetres from everyone's
_SMOOTHING, _EDGE = 1.3, 2.0  # the bilateral filter's widths across the face and in depth, mm
_FLOOR = 0.99
_PREVIEW_STEPS = 4
_LATTICE = 9.0  # mm between control points
_UNLIKE = {"Cosine": 1.0, "Euclidean": 0.2}  # where the colours end: about the distances of unrelated weights


@dataclass(frozen=True, eq=False)
class GenericFace:
    """In the face frame: its `landmarks` (20, 3), `controls` (140, 3), and the `steady` points that ICP aligns."""

    mesh: Mesh
    landmarks: np.ndarray
    controls: np.ndarray
    steady: np.ndarray


@cache
def generic_face() -> GenericFace:
    with np.load(resource("generic_face.npz")) as file:
        return GenericFace(Mesh(file["vertices"], file["faces"]), file["landmarks"], file["controls"], file["steady"])


@dataclass(frozen=True, eq=False)
class Warping:
    """`alignment` lays the generic face on the cleaned `surface`; `spline` then warps it, in its own frame."""

    surface: SurfaceLocator
    alignment: Transform
    spline: ThinPlateSpline

    def __call__(self, points: np.ndarray, share: float = 1.0) -> np.ndarray:
        """(n, 3) points of the generic face, that share of the way to the scan, in the scan's face frame."""
        return self.alignment(points + share * (self.spline(points) - points))

    @property
    def arrows(self) -> np.ndarray:
        """(140, 3): the weights, turned round to point the way the skin is pulled, as a bump's are negative."""
        return -self.spline.weights @ self.alignment.rotation.T


@dataclass(frozen=True)
class Warp(Method):
    """The defaults are the paper's m2, and `landmarks=15, icp=False` its m1, scoring each pair by itself.

    The paper's best rates are with `weights` and `normalise`, which use the rest of the gallery.
    """

    landmarks: int = setting(3, "Landmarks that scale and align the generic face (m2: 3, m1: 15)", limits=(3, 15))
    icp: bool = setting(True, "Refine the alignment by ICP (m2: on, m1: off)")
    distance: str = setting("both", "How warping vectors are compared", choices=("both", "cosine", "euclidean"))
    trim: float = setting(0.1, "Share of the points that the trimmed mean leaves out", limits=(0.0, 0.9))
    weights: bool = setting(False, "Favour whoever is among the gallery's nearest at many points (the paper: on)")
    neighbours: float = setting(0.2, "Share of the gallery that counts as nearest", limits=(0.01, 1.0))
    normalise: bool = setting(False, "Scale each distance from 0 to 1 over the gallery (the paper: on)")

    packed: ClassVar[bool] = True

    @property
    def normalised(self) -> bool:  # type: ignore[override]
        return self.weights or self.normalise

    def enrol(self, face: Face) -> Arrays:
        return {"signature": self.warping(face).spline.weights.astype(np.float32)}

    def index(self, enrolled: Arrays) -> tuple[np.ndarray, np.ndarray]:
        signatures = np.ascontiguousarray(enrolled["signature"].transpose(2, 0, 1), float)
        return signatures, np.linalg.norm(signatures, axis=0)

    def compare(self, probe: Arrays, gallery: tuple[np.ndarray, np.ndarray]) -> Comparison:
        return Comparison(np.sum([self._pooled(each) for each in self._distances(probe, gallery).values()], axis=0))

    def _distances(self, probe: Arrays, gallery: tuple[np.ndarray, np.ndarray]) -> dict[str, np.ndarray]:
        """Each kind of distance (g, 140) between the probe's weights and the gallery's."""
        (signatures, lengths), own = gallery, probe["signature"].astype(float)
        own_lengths = np.linalg.norm(own, axis=1)
        products = np.einsum("kgn,nk->gn", signatures, own)
        distances = {}
        if self.distance != "euclidean":
            distances["Cosine"] = np.maximum(1 - products / np.maximum(lengths * own_lengths, 1e-30), 0)
        if self.distance != "cosine":
            distances["Euclidean"] = np.sqrt(np.maximum(lengths**2 + own_lengths**2 - 2 * products, 0))
        return distances

    def _pooled(self, distances: np.ndarray) -> np.ndarray:
        """One score for each gallery scan, from its distances (g, 140) at the control points."""
        scores = self._trimmed(distances)
        if self.weights:
            last = max(round(self.neighbours * len(distances)), 1) - 1
            occurrences = (distances <= np.partition(distances, last, axis=0)[last]).sum(1)
            scores /= 1 + occurrences  # someone who is never among the nearest still needs a finite score
        if self.normalise:
            # From just under the least: from the least itself, right and wrong first candidates would all tie at 0.
            scores -= _FLOOR * scores.min()
            scores /= max(scores.max(), 1e-30)
        return scores

    def _trimmed(self, distances: np.ndarray) -> np.ndarray:
        cut = round(self.trim / 2 * CONTROL_POINTS)
        return np.sort(distances, axis=1)[:, cut : CONTROL_POINTS - cut].mean(1)

    def warping(self, face: Face) -> Warping:
        """The generic face aligned with a scan and warped on to it, in that scan's face frame."""
        generic, labels = generic_face(), ALIGNMENT_ORDER[: self.landmarks]
        placed = face.frame(face.landmarks.require(labels))
        depth = preprocess(face, placed[labels.index("nose_tip")])
        alignment = fit_similarity(generic.landmarks[[MANUAL.index(label) for label in labels]], placed)
        if np.isfinite(depth.sample(alignment(generic.controls), filled=True)[:, 2]).mean() < 1 / 3:
            raise FaceLabError("The scan shows too little of the face to warp the generic face on to it.")
        if self.icp:
            alignment = register(shape_of(alignment(generic.steady)), depth, None, _ICP_WIDTHS).pose @ alignment
        surface = SurfaceLocator(depth.mesh())
        targets = alignment.inverse()(surface.closest(alignment(generic.controls)).points)
        return Warping(surface, alignment, ThinPlateSpline.fit(generic.controls, targets))

    def explain(self, probe: Face, gallery: Face, fit: Arrays) -> Overlay:
        """The probe with its signature; the generic face on its way there; and where the gallery scan's differs."""
        generic, ours, theirs = generic_face(), self.warping(probe), self.warping(gallery)

        def generic_stage(share: float) -> Stage:
            hits = ours.surface.closest(points := ours(generic.controls, share))
            residuals = np.copysign(hits.distances, hits.points[:, 2] - points[:, 2])
            model = generic.mesh.with_vertices(ours(generic.mesh.vertices, share))
            # A warp passes through its control points, so their residuals do not tell how close it comes.
            return Stage(model, probe.frame, points, residuals, np.nan, f"Generic face, {share:.0%} warped")

        enrolled = self.index({"signature": theirs.spline.weights[None]})
        kinds = self._distances({"signature": ours.spline.weights}, enrolled)
        terms = {kind: float(self._trimmed(distances)[0]) for kind, distances in kinds.items()}
        local = np.sum(list(kinds.values()), axis=0)[0]

        def signature(face: Face, warping: Warping, pose: Transform, name: str) -> Stage:
            model, points = own_surface(face.mesh, face.frame), warping(generic.controls)
            scores = ScoreMap(
                _spread(local, points, model.vertices), sum(_UNLIKE[kind] for kind in kinds), "Difference"
            )
            return Stage(model, pose, points, local, sum(terms.values()), name, warping.arrows, scores)

        across = fit_rigid(ours.alignment(generic.controls), theirs.alignment(generic.controls))
        steps = map(generic_stage, np.linspace(0, 1, _PREVIEW_STEPS + 1))
        last = signature(gallery, theirs, across @ probe.frame, "Gallery's signature")
        note = "Arrows are each scan's warping weights. The colours show where the two signatures differ."
        note += " The score is these terms normalised by the gallery." * self.normalised
        first = signature(probe, ours, probe.frame, "Probe's signature")
        covered = covered_vertices(last, probe.quality, gallery.quality, gallery.frame.inverse()(last.model.vertices))
        return Overlay(probe.mesh, first, (*steps, last), terms=terms, covered=covered, note=note)


def _spread(values: np.ndarray, points: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """(v,): the `values` of the nearest control points, blended; NaN at a vertex that is beyond them all."""
    squares = cdist(vertices, points, "sqeuclidean") / _LATTICE**2
    shares = np.exp(-6 * np.minimum(squares, 9))
    return np.where(squares.min(1) < 1, shares @ values / shares.sum(1), np.nan)


def preprocess(face: Face, nose_tip: np.ndarray) -> DepthMap:
    """The scan despiked, with its holes filled, smoothed, and cropped to the sphere behind `nose_tip` (face frame)."""
    raw = face.cleaned(smoothing=0)
    depth = bilateral(raw.depth, _SMOOTHING / raw.grid.spacing, _EDGE)
    inside = np.linalg.norm(np.dstack([raw.grid.points(), depth]) - nose_tip - CROP_OFFSET, axis=2) <= CROP_RADIUS
    return DepthMap(np.where(inside, depth, np.float32(np.nan)), inside, raw.grid)


def bilateral(depth: np.ndarray, sigma: float, edge: float) -> np.ndarray:
    """Averages over about `sigma` pixels, but not across a step in depth much larger than `edge`. NaN stays NaN."""
    reach = int(np.ceil(2 * sigma))
    rows, columns = depth.shape
    far = 1e4  # a missing pixel is beyond any edge
    padded = np.pad(np.nan_to_num(depth, nan=far), reach, constant_values=far)
    centre = padded[reach:-reach, reach:-reach]
    total, weight = np.zeros_like(centre), np.zeros_like(centre)
    for row, column in np.ndindex(2 * reach + 1, 2 * reach + 1):
        step = padded[row : row + rows, column : column + columns] - centre
        across = ((row - reach) ** 2 + (column - reach) ** 2) / sigma**2
        share = np.exp(-0.5 * np.minimum(across + (step / edge) ** 2, 100))
        total += share * step
        weight += share
    return depth + total / weight
