"""Random heads in the face frame: the ICT model, pushed beyond its range and given what real people wear.

A head's `points` are its vertices followed by its 20 landmarks, so that whatever moves the skin moves them too.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.make_scans import EXPRESSIONS
from facelab.core.geometry.mesh import Mesh
from facelab.core.landmarks.labels import MANUAL
from facelab.core.simulation import variation
from facelab.core.simulation.face import make_face
from facelab.core.simulation.shapes import Rng, bump, drift, lump, noise, ramp, sheet

MIRROR = np.array([-1, 1, 1])


@dataclass
class Head:
    points: np.ndarray
    faces: np.ndarray

    @property
    def mesh(self) -> Mesh:
        return Mesh(self.points[: -len(MANUAL)], self.faces)

    @property
    def marks(self) -> np.ndarray:
        return self.points[-len(MANUAL) :]

    @property
    def eyes(self) -> np.ndarray:
        return self.marks[:4].reshape(2, 2, 3).mean(1)

    @property
    def mouth(self) -> np.ndarray:
        return self.marks[10:].mean(0)

    def at(self, label: str) -> np.ndarray:
        return self.marks[MANUAL.index(label)].copy()

    def reshape(self, centre: np.ndarray, radii: tuple, shift: np.ndarray, growth: np.ndarray | float = 0) -> None:
        """Moves and enlarges the region around `centre`."""
        weights = bump(self.points, centre, radii)
        near = np.flatnonzero(weights)
        self.points[near] += weights[near, None] * (shift + growth * (self.points[near] - centre))

    def thicken(self, heights: np.ndarray) -> None:
        outward = self.points - (0, 0, -110)
        outward[:, 1] -= np.clip(outward[:, 1], -35, 45)
        self.points += outward * (heights / np.sqrt(np.einsum("ij,ij->i", outward, outward) + 1))[:, None]


class Model:
    """The ICT face model, with the landmarks appended to its vertices and its nose tip at the origin."""

    def __init__(self, path: Path) -> None:
        file = dict(np.load(path))
        marks = file["landmark_vertices"][[file["landmark_names"].tolist().index(label) for label in MANUAL]]
        rows = np.r_[np.arange(len(file["mean"])), marks]
        self.mean = (file["mean"][rows] - file["mean"][marks[MANUAL.index("nose_tip")]]).astype(float)
        self.identity, self.units = (file[key][:, rows].astype("f4", order="C") for key in ("identity", "units"))
        self.unit_names = [name.split("_")[0] for name in file["unit_names"]]
        self.faces = file["faces"]

    def head(self, rng: Rng, wild: bool) -> Head:
        identity = rng.normal(0, rng.uniform(0.5, 1.4) if wild else 1, len(self.identity))
        wanted = dict(EXPRESSIONS["neutral" if rng.random() < 0.2 + 0.2 * wild else rng.choice(list(EXPRESSIONS))])
        if wild and rng.random() < 0.35:
            wanted |= {name: rng.uniform(0.2, 0.9) for name in rng.choice(self.unit_names, 3)}
        units = np.array([wanted.get(name, 0.0) for name in self.unit_names])
        units *= rng.uniform(0.55, 1.2) * np.clip(rng.normal(1, 0.27, len(units)), 0.3, 1.6)
        units += np.abs(rng.normal(0, 0.05, len(units))) * (rng.random(len(units)) < 0.4)
        if rng.random() < (0.35 if wild else 0.1):
            units[np.equal(self.unit_names, "eyeBlink")] = rng.choice([0.95, 1, rng.uniform(0.3, 1)])
        motion = np.tensordot(units.astype("f4"), self.units, 1) * (1 + 0.2 * drift(self.mean, rng, 120))
        shape = self.mean + np.tensordot(identity.astype("f4"), self.identity, 1)
        return Head(shape + motion + 0.5 * drift(self.mean, rng, 80), self.faces)


def sculpted_head(rng: Rng) -> Head:
    """One of FaceLab's own faces: a second opinion on what a face looks like."""
    mesh, _, marks = make_face(int(rng.integers(10**6, 10**9)), rng.choice(list(variation.EXPRESSIONS)), spacing=2.0)
    return Head(np.vstack([mesh.vertices, marks.positions(MANUAL)]), mesh.faces)


def vary_shape(head: Head, rng: Rng) -> None:
    """Noses, chins, lips and eyes that no linear model of adults holds."""
    strength = rng.uniform(0.2, 1.3)

    def draw(*spreads: float) -> np.ndarray:
        return strength * rng.normal(0, spreads)

    head.reshape(head.at("nose_tip") - (0, 0, 8), (22, 26, 30), draw(0.8, 2.5, 3.5), draw(0.15, 0.1, 0.1))
    head.reshape(head.at("nose_tip"), (10, 10, 12), draw(0.4, 1.2, 1.2), draw(0.15, 0.15, 0))
    head.reshape(head.at("nasion") - (0, rng.uniform(0, 18), 0), (13, 16, 25), draw(0.3, 1.5, 2.5))
    head.reshape(head.at("chin"), (42, 26, 45), draw(1.2, 4, 5), draw(0.12, 0.1, 0))
    head.reshape(head.mouth, (42, 20, 40), draw(0.7, 2, 2.5), draw(0.12, 0.12, 0.1))
    head.reshape(head.mouth, (32, 15, 25), draw(0, 0, 1), draw(0.05, 0.25, 0) - (0, 0.18, 0))
    shift, growth, brow, cheek = draw(1.6, 1.6, 2.5), draw(0.12, 0.15, 0.1), draw(0, 2, 2), draw(2.5, 2.5, 3)
    for eye, side in zip(head.eyes, (MIRROR, 1), strict=True):
        head.reshape(eye, (24, 16, 30), shift * side, growth)
        head.reshape(eye + np.array([0, 18, 10]), (26, 11, 30), brow)
        head.reshape(eye + np.array([14, -48, 0]) * side, (24, 30, 40), cheek * side)
    if rng.random() < 0.15:  # a scar, a swelling or a palsy, on one side
        head.reshape(rng.choice(head.marks) + rng.normal(0, 8, 3), (rng.uniform(12, 30),) * 3, rng.normal(0, 2.5, 3))
    if rng.random() < 0.12:  # a child: a small flat nose and a short lower face
        head.reshape(head.at("nose_tip") + np.array([0, 8, 0]), (20, 32, 24), np.array([0, 1, -rng.uniform(3, 9)]))
        head.points[:, 1] += rng.uniform(0.05, 0.2) * np.clip(25 - head.points[:, 1], 0, None)
    head.points += rng.uniform(0, 1.8) * strength * drift(head.points, rng, rng.uniform(90, 200))
    head.points *= 1 + draw(0.04, 0.04, 0.07)


def weather(head: Head, rng: Rng) -> None:
    """Wrinkles, folds, bags, brows, and eyes as scanners get them wrong."""
    points = head.points
    grain = noise(points, rng, rng.uniform(6, 14))
    heights = rng.exponential(0.15) * noise(points, rng, rng.uniform(10, 35))
    if rng.random() < 0.3:
        stretched = points * rng.permutation([1, 0.3, 0.5])
        heights -= rng.uniform(0, 1) * np.exp(-((noise(stretched, rng, 35) / 0.3) ** 2))
    fold, bag, hood, brow = rng.exponential([1.0, 0.8, 0.9, 0.9])
    bulge, lashes, reach = rng.normal(0.4, 1.4), rng.exponential(0.6), rng.uniform(4, 12)
    for eye, corner, side in zip(head.eyes, head.marks[7:9], (MIRROR, 1), strict=True):
        heights += bump(points, eye, (12, 5, 25)) * (bulge + lashes * grain)
        heights += bag * bump(points, eye - (0, rng.uniform(8, 13), 0), (14, 4, 25))
        heights += hood * bump(points, eye + np.array([5, 8, 0]) * side, (15, 5, 25))
        heights += brow * bump(points, eye + np.array([0, rng.uniform(14, 22), 10]), (22, 5, 30)) * (1 + 0.4 * grain)
        wing, end = head.at("subnasale") + np.array([21, 8, -10]) * side, corner + np.array([reach, -reach, 0]) * side
        for along in np.linspace(0, 1, 6):
            heights -= 0.6 * min(fold, 3) * bump(points, wing + along * (end - wing), (3.5, 6, 25))
    head.thicken(heights)


def grow_beard(head: Head, rng: Rng) -> None:
    points = head.points
    x, y, z = points.T
    tufts = 1 + rng.uniform(0, 0.25) * noise(points, rng, rng.uniform(8, 25))
    beard = ramp(head.mouth[1] + rng.uniform(-8, 12) + 0.008 * x**2 - y, 15) * ramp(z + 130, 30) * ramp(y + 135, 30)
    beard *= ramp(rng.choice([35, 100, 100]) - np.abs(x), 15) * (1 - ramp(bump(points, head.mouth, (30, 14, 50)), 0.6))
    moustache = bump(points, head.at("lip_upper_3") + np.array([0, rng.uniform(3, 7), 0]), (26, 5.5, 30))
    head.thicken(
        tufts * (min(1 + rng.exponential(4), 18) * beard * (rng.random() < 0.8) + rng.uniform(0, 5) * moustache)
    )


def grow_hair(head: Head, rng: Rng) -> None:
    points = head.points
    x, y, z = points.T
    line = rng.uniform(42, 110) - (x / rng.uniform(10, 25)) ** 2 + rng.normal(0, 0.15) * x
    line += rng.uniform(0, 7) * noise(points * (1, 0.2, 1), rng, 35)
    scalp = ramp(y - line, rng.uniform(3, 25))
    back = ramp(-rng.uniform(70, 140) - z, 15) * ramp(y + rng.uniform(0, 130), 20)
    locks = 1 + rng.uniform(0, 0.3) * noise(points, rng, rng.uniform(40, 100))
    locks += rng.uniform(0, 0.2) * noise(points * (1, rng.uniform(0.2, 1), 1), rng, rng.uniform(12, 30))
    head.thicken(rng.uniform(3, 32) * np.maximum(scalp, back) * locks)


def strip_to_skull(head: Head, rng: Rng) -> None:
    """Orbits, a nasal opening, hollow cheeks and teeth in place of the soft parts."""
    points, eyes, mouth, base = head.points, head.eyes, head.mouth, head.at("subnasale")
    x, y, z = points.T
    flat = points * (1, 1, 0)
    front = ramp(z + 110, 25)

    def patch(centre: np.ndarray, width: float, height: float, edge: float = 0.25) -> np.ndarray:
        return front * ramp(bump(flat, centre * (1, 1, 0), (width, height, 1)) - 0.2, edge)

    arch = base[2] - rng.uniform(3, 10) - x**2 / rng.uniform(35, 60)
    z -= patch(base + np.array([0, 10, 0]), 26, rng.uniform(22, 32), 0.4) * np.clip(z - arch, 0, None)
    teeth = rng.uniform(0, 1.5) * np.abs(np.sin(x * 0.42)) - rng.uniform(0, 4) * np.exp(-(((y - mouth[1]) / 1.5) ** 2))
    z += patch(mouth, 34, 20) * np.clip(arch + teeth - z, -20, 4)
    opening = patch(base + np.array([0, 15, 0]), rng.uniform(10, 15), rng.uniform(14, 20))
    z += opening * (base[2] - rng.uniform(15, 55) - z)
    depth, width, height, hollow = rng.uniform([15, 17, 15, 5], [50, 22, 21, 40])
    for eye, side in zip(eyes, (MIRROR, 1), strict=True):
        z += patch(eye, width, height, rng.uniform(0.3, 0.8)) * (eye[2] - depth - z)
        z -= hollow * patch(mouth + np.array([50, 0, 0]) * side, 20, 30, 0.6)
    if rng.random() < 0.4:  # no lower jaw
        head.faces = head.faces[y[head.faces[:, 0]] > mouth[1]]


def glasses(head: Head, rng: Rng) -> list[Mesh]:
    front = head.at("nasion")[2] + rng.uniform(1, 8)
    width, height, rim, drop = rng.uniform([22, 13, 1.5, 0], [28, 22, 6, 6])
    angle = np.linspace(0, 2 * np.pi, 25)[:, None]
    outline = np.hstack([np.cos(angle), np.sin(angle)])
    outline = np.sign(outline) * np.abs(outline) ** rng.uniform(0.5, 1)
    inner = 0 if rng.random() < 0.3 else 1  # dark lenses are scanned, clear ones are not
    shown = slice(0, rng.choice([13, 25, 25]))
    parts = [lump(rng, (head.at("nasion")[0], head.at("nasion")[1], front), (11, rim / 2 + 0.5, 2), 0, 5)]
    for eye in head.eyes:
        rings = [outline * (width, height) * inner, outline * (width + rim, height + rim)]
        flat = np.stack(rings)[:, shown] + eye[:2] + (0, -drop)
        parts.append(sheet(np.dstack([flat, front - flat[..., 0] ** 2 / 350])))
        parts.append(lump(rng, (np.sign(eye[0]) * 70, eye[1] + 5, front - 65), (2, rim, 55), 0, 5))
    return parts


def long_hair(rng: Rng) -> Mesh:
    opening = rng.uniform(0.45, 1.1, 2)
    angle, y = np.meshgrid(
        np.linspace(opening[0], 2 * np.pi - opening[1], 70), np.linspace(-rng.uniform(40, 200), 90, 30)
    )
    ring = np.dstack([np.sin(angle) * rng.uniform(80, 110), y, np.cos(angle) * rng.uniform(90, 120) - 115])
    curtain = sheet(ring)
    waves = drift(curtain.vertices * (1, rng.uniform(0.2, 1), 1), rng, rng.uniform(25, 80))
    return curtain.with_vertices(curtain.vertices + rng.uniform(1, 6) * waves)


def props(head: Head, rng: Rng) -> list[Mesh]:
    """Glasses, long hair, clothes, a hat's brim, a hand, loose fragments."""
    parts = glasses(head, rng) if rng.random() < 0.13 else []
    if rng.random() < 0.2:
        parts.append(long_hair(rng))
    if rng.random() < 0.25:
        parts.append(lump(rng, (0, -rng.uniform(215, 280), -125), (210, 130, 115), rng.uniform(1, 9)))
    if rng.random() < 0.15:  # a collar or scarf
        parts.append(lump(rng, (0, -rng.uniform(105, 140), -105), (80, 28, rng.uniform(70, 100)), rng.uniform(1, 6)))
    if rng.random() < 0.03:  # a long beard
        parts.append(lump(rng, head.at("chin") - (0, 35, 35), rng.uniform([35, 40, 30], [60, 55, 42]), 2))
    if rng.random() < 0.05:
        parts.append(lump(rng, (0, rng.uniform(62, 90), -75), (95, 9, 110), 1))
    if rng.random() < 0.08:
        parts.append(lump(rng, rng.uniform([-70, -110, -35], [70, 70, -10]), rng.uniform(8, 32, 3), 2, 10))
    for _ in range(rng.integers(1, 6) if rng.random() < 0.2 else 0):
        parts.append(lump(rng, rng.uniform([-130, -150, -80], [130, 130, 60]), rng.uniform(1, 12, 3), 2, 5))
    return parts
