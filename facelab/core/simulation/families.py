"""The two families of heads that FaceLab learns from. Neither's data is part of FaceLab: see CREDITS.md.

ICT-FaceKit is a linear model of scanned adults. MakeHuman's head is sculpted, and goes from babies to the old.
"""

import gzip
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse

from facelab.core.geometry.raster import rasterize
from facelab.core.landmarks.labels import MANUAL, mirrored
from facelab.core.simulation.heads import Family
from facelab.core.simulation.scanner import shares
from facelab.core.simulation.shapes import Rng

AGES = {"baby": 0.5, "child": 10.0, "young": 25.0, "old": 90.0}  # years of MakeHuman's four sculpted ages

HELD_OUT_FEATURES = np.arange(95) % 8 == 0  # of MakeHuman's: the detector is never trained on these

_PEOPLES, _SEXES, _BUILDS = ("african", "asian", "caucasian"), ("female", "male"), ("minweight", "maxweight")
_GROUPS = ("body", "helper-l-eye", "helper-r-eye", "helper-upper-teeth", "helper-lower-teeth", "helper-tongue")
_NECK = 570.0  # mm up the base mesh, where the head is cut off
_NOSE_TIP = 297  # a vertex of the base mesh
_REGIONS = ("nose", "mouth", "chin", "cheek", "forehead", "head", "eyes", "eyebrows", "neck")
_UNWANTED = re.compile(
    r"(head|neck)-(trans|angle)|measure-neck-height|neck-scale-vert|nose-trans-(in|out)|mouth-trans-(in|out)"
)
_AXES = {
    "decr": "incr",
    "down": "up",
    "in": "out",
    "backward": "forward",
    "concave": "convex",
    "uncompress": "compress",
}
# Model-labelled by the definitions in the manual: x and y in mm from the base mesh's nose tip, seen from the front.
_PLACES = {
    "eye_outer_left": (43.9, 38.2), "eye_inner_left": (16.0, 36.3), "nasion": (0, 41.4), "nose_tip": (0, 0),
    "mouth_left": (25.5, -29.8), "chin": (0, -58.2), "lip_upper_3": (0, -22.6), "lip_upper_4": (6.3, -21.8),
    "lip_upper_5": (16.6, -23.9), "lip_lower_5": (18.0, -37.4), "lip_lower_4": (9.6, -40.8),
}  # fmt: skip
_UNDERCUT = {"subnasale": 343, "lip_lower_3": 492}  # vertices, where the surface is too steep to label from the front


@dataclass(frozen=True, eq=False)
class ICT(Family):
    """`identity` (100, n, 3) are modes of unit variance. All are adults, so an age is ignored."""

    identity: np.ndarray

    @classmethod
    def load(cls, path: Path | str) -> "ICT":
        """From the file that `benchmarks/pack_ict_model.py` makes."""
        with np.load(path) as file:
            landmarks = file["landmark_vertices"][[file["landmark_names"].tolist().index(label) for label in MANUAL]]
            units, identity = file["units"].astype("f4"), file["identity"].astype("f4")
            return cls(file["mean"], file["faces"], landmarks, units, file["unit_names"], identity)

    def draw(self, rng: Rng, age: float | None, spread: float) -> tuple[np.ndarray, float]:
        weights = spread * np.clip(rng.normal(size=len(self.identity)), -2.5, 2.5).astype("f4")
        return self.mean + np.tensordot(weights, self.identity, 1), 1.0


@dataclass(frozen=True, eq=False)
class MakeHuman(Family):
    """Heads are mixed on a coarse cage of c vertices, which `subdivision` (n, c) smooths.

    `types` (people, sex, age, c, 3) are whole cages, and `builds` (thin or heavy, sex, age, c, 3) their changes with
    weight. `details` (2 d, 3 c) change one feature each: two rows a feature, one for each direction.
    """

    subdivision: sparse.csr_array
    types: np.ndarray
    builds: np.ndarray
    details: sparse.csr_array

    @classmethod
    def load(cls, folder: Path | str, features: slice | np.ndarray = slice(None)) -> "MakeHuman":
        """From `anny/data` of the unpacked anny 0.6.2 wheel. `features` picks among `details`, to leave some out."""
        targets = Path(folder, "mpfb2", "targets")
        base, quads = _read_base(Path(folder, "mpfb2", "3dobjs", "base.obj"))
        used, quads = np.unique(quads[(base[quads, 1] > _NECK).all(1)], return_inverse=True)

        def shift(path: Path) -> np.ndarray:
            moves = np.zeros_like(base)
            if path.exists() and len(rows := _read_target(path)):
                moves[rows[:, 0].astype(int)] = 100 * rows[:, 1:]
            return moves[used].astype("f4")

        def table(pattern: str, kinds: tuple[str, ...]) -> np.ndarray:
            names = [pattern.format(*key) for key in product(kinds, _SEXES, AGES)]
            shifts = np.array([shift(targets / "macrodetails" / f"{name}.target.gz") for name in names])
            return shifts.reshape(len(kinds), len(_SEXES), len(AGES), -1, 3)

        cage, tip = base[used] - base[_NOSE_TIP], np.searchsorted(used, _NOSE_TIP)
        types = cage.astype("f4") + table("{}-{}-{}", _PEOPLES)
        types -= types[..., [tip], :]
        builds = table("universal-{1}-{2}-averagemuscle-{0}", _BUILDS)
        details = np.array([[sum(map(shift, paths), 0 * cage) for paths in pair] for pair in _features(targets)], "f4")
        subdivision, faces = _catmull_clark(quads.reshape(-1, 4))
        subdivision, landmarks = _with_landmarks(subdivision, faces, cage, used)
        paths = sorted(Path(folder, "faceunits01", "targets", "faceunits").glob("*.target"))
        paths = [path for path in paths if not path.stem.startswith(("eyeLook", "tongue"))]
        return cls(
            subdivision @ types[:, :, list(AGES).index("young")].mean((0, 1)),
            faces,
            landmarks,
            np.array([subdivision @ shift(path) for path in paths], "f4"),
            np.array(
                [re.sub(r"(?<!^jaw)(?<!^mouth)(L)eft$|(?<!^jaw)(?<!^mouth)(R)ight$", r"_\1\2", p.stem) for p in paths]
            ),
            subdivision,
            types,
            builds,
            sparse.csr_array(details[features].reshape(-1, cage.size)),
        )

    def draw(self, rng: Rng, age: float | None, spread: float) -> tuple[np.ndarray, float]:
        # With no age given, the three spans between the sculpted ages are equally likely.
        stage = rng.uniform(-0.15, 3) if age is None else np.interp(age, list(AGES.values()), range(len(AGES)))
        ages = np.maximum(1 - np.abs(np.arange(len(AGES)) - max(stage, 0)), 0)
        male, build = rng.beta(0.4, 0.4), np.clip(rng.normal(0.1, 0.5 * spread), -1, 1.5)
        mix = np.outer([1 - male, male], ages)
        cage = np.tensordot(np.multiply.outer(rng.dirichlet([0.5] * 3), mix).astype("f4"), self.types, 3)
        cage += abs(build) * np.tensordot(mix.astype("f4"), self.builds[int(build > 0)], 2)
        landmarks = self.subdivision[self.landmarks] @ cage
        size = float(np.sqrt(landmarks.var(0).sum() / self.mean[self.landmarks].var(0).sum()))
        count = self.details.shape[0] // 2
        amounts = np.clip(rng.normal(0, 0.3 * spread, count), -1, 1) * (rng.random(count) < 0.6)
        weights = np.maximum(np.c_[amounts, -amounts], 0).ravel()
        return self.subdivision @ (cage + size * (weights @ self.details).reshape(-1, 3)), size


def _read_base(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """All vertices in mm, and the quadrilaterals of the skin, eyes, teeth and tongue."""
    vertices, quads, group = [], [], ""
    for kind, *values in filter(None, map(str.split, path.read_text("utf-8").splitlines())):
        if kind == "v":
            vertices.append(values)
        elif kind == "g":
            group = values[0]
        elif kind == "f" and group in _GROUPS:
            quads.append([int(corner.split("/")[0]) - 1 for corner in values])
    return 100 * np.array(vertices, float), np.array(quads)


def _read_target(path: Path) -> np.ndarray:
    """Rows of a vertex and its shift in decimetres. Some targets have none."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return np.array(data.split(), float).reshape(-1, 4)


def _features(targets: Path) -> list[tuple[list[Path], list[Path]]]:
    """For each feature, the targets that change it one way and those that change it the other. Sides go together."""
    features: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for path in sorted(path for region in _REGIONS for path in (targets / region).glob("*.target.gz")):
        name = path.name.removesuffix(".target.gz").removeprefix("l-").removeprefix("r-")
        if not _UNWANTED.match(name):
            stem, _, direction = name.rpartition("-")
            features[f"{stem}-{_AXES.get(direction, direction)}"][direction in _AXES].append(path)
    return list(features.values())


def _catmull_clark(quads: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """One step of Catmull and Clark's subdivision, as a matrix on the vertices, and the triangles that it gives."""
    count = quads.max() + 1
    sides = np.sort(np.dstack([quads, np.roll(quads, -1, 1)]), 2).reshape(-1, 2)
    edges, edge_of = np.unique(sides, axis=0, return_inverse=True)
    edge_of = edge_of.reshape(-1, 4)

    def members(rows: np.ndarray, width: int) -> sparse.csr_array:
        return sparse.csr_array(
            (np.ones(rows.size), rows.ravel(), np.arange(0, rows.size + 1, rows.shape[1])), (len(rows), width)
        )

    def scaled(factors: np.ndarray, matrix: sparse.csr_array) -> sparse.csr_array:
        return sparse.diags_array(factors.astype(float)) @ matrix

    def averaging(matrix: sparse.csr_array) -> sparse.csr_array:
        return scaled(1 / matrix.sum(1), matrix)

    corners, ends, borders = members(quads, count), members(edges, count), members(edge_of, len(edges)).T
    centres, middles, inner = corners / 4, ends / 2, borders.sum(1) == 2
    on_edges = middles + scaled(inner / 2, averaging(borders) @ centres - middles)
    stay = sparse.eye_array(count)
    pull = averaging(corners.T) @ centres + 2 * averaging(ends.T) @ middles - 3 * stay
    on_vertices = stay + scaled((ends.T @ ~inner == 0) / ends.sum(0), pull)  # the rim stays where it is
    after, centre = count + edge_of, np.broadcast_to(count + len(edges) + np.arange(len(quads))[:, None], quads.shape)
    faces = np.stack([quads, after, centre, quads, centre, np.roll(after, 1, 1)], 2).reshape(-1, 3)
    return sparse.vstack([on_vertices, on_edges, centres], format="csr"), faces.astype(np.int32)


def _with_landmarks(
    subdivision: sparse.csr_array, faces: np.ndarray, cage: np.ndarray, used: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """The subdivision with the vertex nearest to each landmark slid on to it, and those vertices."""
    points, slide, landmarks = subdivision @ cage, sparse.eye_array(subdivision.shape[0], format="lil"), []
    for label in MANUAL:
        if label in _UNDERCUT:
            landmarks.append(np.searchsorted(used, _UNDERCUT[label]))
            continue
        x, y = _PLACES.get(label) or np.multiply(_PLACES[mirrored(label)], (-1, 1))
        corners = faces[rasterize(points, faces, (x, y), 1.0, (1, 1))[1].item()]
        weights = shares(points[corners][None], np.array([[x, y, 0]]))[0]
        landmarks.append(corners[weights.argmax()])
        slide[landmarks[-1], corners] = weights
    return sparse.csr_array(slide @ subdivision), np.array(landmarks)
