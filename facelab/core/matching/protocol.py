"""What a matching method is given, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Protocol

import numpy as np

from facelab.core.compiled import compiled
from facelab.core.detection.quality import Quality
from facelab.core.geometry.depth import FACE_GRID, DepthMap, Grid, face_depth
from facelab.core.geometry.matrices import inverted
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.thinning import thin
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.frame import checked_face_frame
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.lazy import cached_property
from facelab.core.matching.overlay import Overlay

_DENSE, _DENSE_CELL = 1_000_000, 0.5  # triangles above which a scan is first thinned to mm that a depth map cannot show

Arrays = Mapping[str, np.ndarray]


class Motions(Protocol):
    def __call__(self, points: np.ndarray, *, generic: bool = False, modes: int = 0, controls: int = 0) -> Arrays:
        """Each expression's (m, n, 3) displacements of (n, 3) points of a face, in the mesh's coordinates.

        `generic` joins all expressions into one. There is a displacement for each of the first `controls` control
        subjects, or for each of their `modes` principal components; 0 means all subjects, and no PCA.
        """


@dataclass(frozen=True, eq=False)
class Face:
    """One scan as a method sees it: in mm, with its landmarks, and without its name, subject or expression.

    `sized` is False if the file had no known unit, so that the size is only an estimate. `appearance` reads the
    colours when called. `motions` is there for the gallery scans of a method that `uses_controls`. `quality`
    gives its noise and what is not skin.
    """

    mesh: Mesh
    landmarks: LandmarkSet
    sized: bool = True
    appearance: Callable[[], Appearance] = Appearance
    motions: Motions | None = None
    quality: Quality | None = None

    @cached_property
    def frame(self) -> Transform:
        """From the mesh's coordinates to the face frame."""
        return checked_face_frame(self.landmarks)

    @cached_property
    def depth(self) -> DepthMap:
        """The cleaned surface of the whole face."""
        return self.cleaned()

    @property
    def noise(self) -> float:
        """The sensor's, in mm."""
        return self.quality.noise_mm if self.quality else 0.0

    def cleaned(self, grid: Grid = FACE_GRID, smoothing: float = 1.0, frame: Transform | None = None) -> DepthMap:
        """The skin in the face frame or another: despiked, holes and covers bridged, smoothed by `smoothing` mm.

        A noisy scan is smoothed further, as its noise needs.
        """
        frame = frame or self.frame
        quality, rounds = self.quality, 0
        if quality:
            # The blur that suited simulated depth cameras best. A round blurs by 2/3 of the spacing.
            wanted = 2 * quality.noise_mm * quality.spacing_mm - 1
            rounds = min(max(round(wanted / (2 / 3 * quality.spacing_mm) ** 2), 0), 6)
        covered = (
            (lambda points: quality.not_skin(frame.inverse()(points)) > 0.5) if quality and quality.covered else None
        )
        dense = len(self.mesh.faces) > _DENSE and not rounds
        mesh = thin(self.mesh, _DENSE_CELL / frame.scale) if dense else self.mesh
        return face_depth(mesh, frame, smoothing=smoothing, grid=grid, rounds=rounds, covered=covered)


def stacked(scans: Sequence[Arrays]) -> dict[str, np.ndarray]:
    """Enrolled scans as a gallery: each array as (g, ...)."""
    return {name: np.stack([scan[name] for scan in scans]) for name in scans[0]}


@compiled(nogil=False)
def poses_between(probe_frame: np.ndarray, poses: np.ndarray, gallery_frames: np.ndarray) -> np.ndarray:
    """(g, 3, 4) from gallery meshes to the probe's, given `poses` (g, 3, 4) between the (4, 4) frames of the two."""
    back, joined = inverted(probe_frame), np.zeros(poses.shape)
    for scan, inner, column in np.ndindex(poses.shape):
        framed = 0.0
        for at in range(4):
            framed += poses[scan, inner, at] * gallery_frames[scan, at, column]
        for row in range(3):
            joined[scan, row, column] += back[row, inner] * framed + (inner == 0 and column == 3) * back[row, 3]
    return joined


@dataclass(frozen=True, eq=False)
class Comparison:
    """One probe against a gallery of g scans. `scores` (g,) are lower for faces more alike, NaN if not comparable.

    `fits` are stored with the run, each (g, ...). Three names have a fixed meaning: `pose` (g, 3, 4) takes the
    gallery scan's mesh to the probe's, `weights` (g, k) deform it, and `expression` (g,) indexes `expressions`.
    """

    scores: np.ndarray
    fits: Arrays = field(default_factory=dict)
    expressions: tuple[str, ...] = ()
    stopped: np.ndarray | None = None  # (g,): the pairs that stopped early, and so have a rough score


def setting(default: Any, description: str, *, choices: tuple[str, ...] = (), limits: tuple[float, ...] = ()) -> Any:
    """A field of a method that users can set: a bool, a number between two `limits`, or one of `choices`."""
    return field(default=default, metadata={"description": description, "choices": choices, "limits": limits})


@dataclass(frozen=True)
class Method(ABC):
    """A way to match faces: a frozen dataclass whose fields are its settings.

    Only `enrol` and `compare` must be written. All calls may come from several threads at once.
    A method raises a `FaceLabError` for a scan that it cannot use; the batch records it and goes on.
    """

    normalised: ClassVar[bool] = False
    """Whether a pair's score depends on who else is in the gallery."""
    uses_controls: ClassVar[bool] = False
    """Whether it needs `Face.motions`."""
    packed: ClassVar[bool] = False
    """Whether enrolled scans are small enough to be kept in the project, for a quick start."""
    packs_probes: ClassVar[bool] = False
    """Whether `prepare` gives `Arrays`, so that probes can be prepared ahead and kept in the project."""
    unit: ClassVar[str] = ""
    """Of the scores."""

    @property
    def settings(self) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    @abstractmethod
    def enrol(self, face: Face) -> Arrays:
        """What is kept of a gallery scan. Each array has the same shape for every scan."""

    def index(self, enrolled: Arrays) -> Any:
        """Learns from the whole gallery, whose arrays are stacked as (g, ...). `compare` is given the result."""
        return enrolled

    def prepare(self, face: Face) -> Any:
        """What `compare` needs of a probe."""
        return self.enrol(face)

    @abstractmethod
    def compare(self, probe: Any, gallery: Any) -> Comparison:
        """A prepared probe against the indexed gallery."""

    def search(self, probe: Any, gallery: Any, wanted: int) -> Comparison:
        """As `compare`, when only the best `wanted` matter: the rest may get rough scores."""
        return self.compare(probe, gallery)

    def threshold(self, false_accept_rate: float, others: Sequence[float] = ()) -> float | None:
        """The score below which that share of pairs of different people fall, if the method comes calibrated.

        `others` are the probe's scores with people other than its candidate: a sample of this population's strangers.
        """
        return None

    def rules_out(self, scores: np.ndarray, good: bool) -> bool:
        """Whether `scores` that all miss the threshold show that a probe is none of those people.

        By default they do if the probe and its best candidate are `good` scans, as a poor one is far from everybody.
        """
        return good

    def explain(self, probe: Face, gallery: Face, fit: Arrays) -> Overlay | None:
        """How the pair was fitted. `fit` is its row of `Comparison.fits`, or empty.

        Without an overlay of the method's own, users are shown the two faces aligned rigidly.
        """
        return None
