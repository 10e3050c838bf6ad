"""Pushing a head beyond its family's range. Heads here have the average size and lie in the face frame."""

import numpy as np

from facelab.core.geometry.vectors import smoothstep
from facelab.core.simulation.heads import Head
from facelab.core.simulation.shapes import MIRROR, Rng, bump, drift, noise


def reshaped(head: Head, centre: np.ndarray, radii: tuple, shift: np.ndarray, growth: np.ndarray | float = 0) -> Head:
    """The head with the region around `centre` moved by `shift` and enlarged by the share `growth`."""
    points, weights = head.vertices.copy(), bump(head.vertices, centre, radii)
    near = np.flatnonzero(weights > 0)
    points[near] += weights[near, None] * (shift + growth * (points[near] - centre))
    return head.with_vertices(points)


def thickened(points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """A head's (n, 3) points moved outward by (n,) mm."""
    outward = points - (0, 0, -110)
    outward[:, 1] -= np.clip(outward[:, 1], -35, 45)
    return points + outward * (heights / np.sqrt(np.einsum("ij,ij->i", outward, outward) + 1))[:, None]


def with_unusual_features(head: Head, rng: Rng) -> Head:
    """The head with a nose, chin, lips and eyes that no linear model of adults holds."""
    strength = rng.uniform(0.2, 1.2)

    def draw(*spreads: float) -> np.ndarray:
        return strength * rng.normal(0, spreads)

    head = reshaped(head, head.at("nose_tip") - (0, 0, 8), (22, 26, 30), draw(0.8, 2.5, 3.5), draw(0.15, 0.1, 0.1))
    head = reshaped(head, head.at("nose_tip"), (10, 10, 12), draw(0.4, 1.2, 1.2), draw(0.15, 0.15, 0))
    head = reshaped(head, head.at("nasion") - (0, rng.uniform(0, 18), 0), (13, 16, 25), draw(0.3, 1.5, 2.5))
    head = reshaped(head, head.at("chin"), (42, 26, 45), draw(1.2, 4, 5), draw(0.12, 0.1, 0))
    head = reshaped(head, head.mouth, (42, 20, 40), draw(0.7, 2, 2.5), draw(0.12, 0.12, 0.1))
    head = reshaped(head, head.mouth, (32, 15, 25), draw(0, 0, 1), draw(0.05, 0.25, 0) - (0, 0.18, 0))
    shift, growth, brow, cheek = draw(1.6, 1.6, 2.5), draw(0.12, 0.15, 0.1), draw(0, 2, 2), draw(2.5, 2.5, 3)
    for eye, side in zip(head.eyes, (MIRROR, 1), strict=True):
        head = reshaped(head, eye, (24, 16, 30), shift * side, growth)
        head = reshaped(head, eye + np.array([0, 18, 10]), (26, 11, 30), brow)
        head = reshaped(head, eye + np.array([14, -48, 0]) * side, (24, 30, 40), cheek * side)
    if rng.random() < 0.15:  # a scar, a swelling or a palsy, on one side
        place = rng.choice(head.landmarks) + rng.normal(0, 8, 3)
        head = reshaped(head, place, (rng.uniform(12, 30),) * 3, rng.normal(0, 2.5, 3))
    points = head.vertices + rng.uniform(0, 1.8) * strength * drift(head.vertices, rng, rng.uniform(90, 200))
    return head.with_vertices(points * (1 + draw(0.04, 0.04, 0.07)))


def with_weight(head: Head, rng: Rng, fat: float) -> Head:
    """The head with about `fat` mm more (or less) on its cheeks, jowls and neck, and under its chin."""
    points, chin = head.vertices, head.at("chin")
    cheeks, jowls, throat, neck = fat * rng.uniform(0.5, 1.3, 4)
    folded = np.c_[np.abs(points[:, 0]), points[:, 1:]]
    heights = 0.7 * cheeks * bump(folded, (55, -18, -55), (26, 32, 45))
    heights += jowls * bump(folded, (55, chin[1] + 5, -70), (26, 26, 42))
    heights += neck * bump(points, (0, chin[1] - 40, -105), (90, 28, 70))
    double_chin = max(throat, -2) * bump(points, chin - (0, 26, 42), (42, 15, 24))
    return head.with_vertices(thickened(points, heights) + np.outer(double_chin, (0, -1.1, 0.9)))


def with_wrinkles(head: Head, rng: Rng) -> Head:
    """The head with wrinkles, folds, bags and brows, and with eyes as scanners get them wrong."""
    points = head.vertices
    grain = noise(points, rng, rng.uniform(6, 14))
    heights = rng.exponential(0.15) * noise(points, rng, rng.uniform(10, 35))
    if rng.random() < 0.3:
        stretched = points * rng.permutation([1, 0.3, 0.5])
        heights -= rng.uniform(0, 1) * np.exp(-((noise(stretched, rng, 35) / 0.3) ** 2))
    fold, bag, hood, brow = rng.exponential([1.0, 0.8, 0.9, 0.9])
    bulge, lashes, reach = rng.normal(0.4, 1.4), rng.exponential(0.6), rng.uniform(4, 12)
    for eye, corner, side in zip(head.eyes, head.landmarks[7:9], (MIRROR, 1), strict=True):
        heights += bump(points, eye, (12, 5, 25)) * (bulge + lashes * grain)
        heights += bag * bump(points, eye - (0, rng.uniform(8, 13), 0), (14, 4, 25))
        heights += hood * bump(points, eye + np.array([5, 8, 0]) * side, (15, 5, 25))
        heights += brow * bump(points, eye + np.array([0, rng.uniform(14, 22), 10]), (22, 5, 30)) * (1 + 0.4 * grain)
        wing, end = head.at("subnasale") + np.array([21, 8, -10]) * side, corner + np.array([reach, -reach, 0]) * side
        for along in np.linspace(0, 1, 6):
            heights -= 0.6 * min(fold, 3) * bump(points, wing + along * (end - wing), (3.5, 6, 25))
    return head.with_vertices(thickened(points, heights))


def skull(head: Head, rng: Rng) -> Head:
    """The head with orbits, a nasal opening, hollow cheeks and teeth in place of its soft parts."""
    points, eyes, mouth, base = head.vertices.copy(), head.eyes, head.mouth, head.at("subnasale")
    x, y, z = points.T
    flat = points * (1, 1, 0)
    front = smoothstep(z + 110, 0, 25)

    def patch(centre: np.ndarray, width: float, height: float, edge: float = 0.25) -> np.ndarray:
        return front * smoothstep(bump(flat, centre * (1, 1, 0), (width, height, 1)) - 0.2, 0, edge)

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
    has_jaw = rng.random() < 0.6
    return Head(points, head.faces if has_jaw else head.faces[y[head.faces[:, 0]] > mouth[1]], head.landmark_vertices)


def varied(
    head: Head, rng: Rng, *, feature_chance: float, weight_chance: float, weight_range: tuple[float, float]
) -> Head:
    """The head with unusual features, another build and wrinkles, each by chance."""
    if rng.random() < feature_chance:
        head = with_unusual_features(head, rng)
    if rng.random() < weight_chance:
        head = with_weight(head, rng, rng.uniform(*weight_range))
    if rng.random() < 0.7:
        head = with_wrinkles(head, rng)
    return head
