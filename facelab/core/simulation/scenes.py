"""Simulated scans as people really bring them: a head, what it wears, and a sensor, with the truth about all three."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facelab.core.detection.views import standard_frame
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.simulation import anatomy, props
from facelab.core.simulation.heads import EXPRESSIONS, Family, Head, Person
from facelab.core.simulation.sensors import SENSORS, Scene
from facelab.core.simulation.shapes import MIRROR, Rng, any_rotation, drift, joined, lump, noise, sheet

_THICK = 3.0  # mm of hair or beard from which a vertex is no longer skin


@dataclass(frozen=True, eq=False)
class SimulatedScan:
    """A `mesh` in mm as a scanner on +z gives it, and for each of its vertices whether it is `not_skin`.

    `landmarks` (20, 3) are the true ones, hidden or not, and `pose` took the head's own coordinates to the scan's.
    """

    mesh: Mesh
    not_skin: np.ndarray
    landmarks: np.ndarray
    pose: Transform


def scan_head(
    head: Head,
    rng: Rng,
    sensor: str = "laser",
    *,
    yaw: float = 0.0,
    pitch: float = 0.0,
    roll: float = 0.0,
    dressed: bool = False,
    cover: str | None = None,
    beard: bool = False,
    cropped: bool = False,
) -> SimulatedScan:
    """Scans a head, turned by some degrees, with one of `SENSORS`.

    A `dressed` head gets random hair, clothes and clutter, and a `cover` is one of `props.COVERS`. A `cropped` scan is
    cut to an oval, a box, a ball or little more than half the face.
    """
    standard = standard_frame(head.landmarks)
    sized = head.with_vertices(standard(head.vertices))
    turn = rotation(yaw, pitch, roll)
    heights, parts = np.zeros(len(head.vertices)), []
    if beard:
        heights += props.beard_heights(sized, rng)
    if dressed:
        heights += props.hair_heights(sized, rng) if rng.random() < 0.85 else 0
        parts += [props.long_hair(rng)] if rng.random() < 0.3 else []
        parts += [props.body(rng, rotation(-yaw * rng.random(), -pitch / 2, -roll / 2)), *props.clutter(sized, rng)]
    if cover:
        parts.append(props.COVERS[cover](sized, rng))
    whole = joined([Mesh(anatomy.thickened(sized.vertices, heights), head.faces), *parts])
    not_skin = np.r_[heights > _THICK, np.ones(len(whole.vertices) - len(heights), bool)]
    mesh, not_skin = SENSORS[sensor](Scene(sized, whole, not_skin, turn, standard.scale), rng)
    if cropped:
        mesh, kept = _cropped(mesh, rng)
        not_skin = not_skin[kept]
    to_scanner = Transform(turn, scale=1 / standard.scale)
    return SimulatedScan(
        mesh.with_vertices(to_scanner(mesh.vertices)), not_skin, to_scanner(sized.landmarks), to_scanner @ standard
    )


def random_head(family: Family, rng: Rng) -> Head:
    """Anybody, pulling any face, often with a build, features and skin that the family itself lacks."""
    wanted = dict(EXPRESSIONS["neutral" if rng.random() < 0.4 else rng.choice(list(EXPRESSIONS))])
    if rng.random() < 0.3:
        wanted |= {name.split("_")[0]: rng.uniform(0.2, 0.8) for name in rng.choice(family.unit_names, 3)}
    if rng.random() < 0.3:
        wanted["eyeBlink"] = rng.choice([0.95, 1, rng.uniform(0.3, 1)])
    head = Person(family, rng, spread=rng.uniform(0.5, 1.4)).head(wanted)
    standard = standard_frame(head.landmarks)
    head = head.with_vertices(standard(head.vertices))
    head = anatomy.varied(head, rng, feature_chance=0.6, weight_chance=0.45, weight_range=(-5, 15))
    return head.with_vertices(standard.inverse()(head.vertices))


def random_scan(head: Head, rng: Rng, sensor: str) -> SimulatedScan:
    """A scan of the head with a turn, dress, cover and crop as likely as they are with this sensor."""
    casual = sensor == "depth-camera"
    yaw = rng.uniform(-1, 1) * rng.choice([15, 50, 90], p=[0.3, 0.45, 0.25] if casual else [0.55, 0.37, 0.08])
    covered = rng.random() < (0.55 if sensor == "laser" else 0.17)
    return scan_head(
        head,
        rng,
        sensor,
        yaw=yaw,
        pitch=rng.normal(0, 13),
        roll=rng.normal(0, 7),
        dressed=rng.random() < (0.8 if casual else 0.55),
        cover=rng.choice(list(props.COVERS)) if covered else None,
        beard=rng.random() < 0.2 and standard_frame(head.landmarks).scale < 1.15,
        cropped=rng.random() < (0.5 if sensor == "stereo" else 0.25),
    )


def faceless_scan(families: Sequence[Family], rng: Rng) -> Mesh:
    """The back of a head, a headless body, a heap of lumps or crumpled cloth; half are seen by a depth camera."""
    head = Person(families[int(rng.integers(len(families)))], rng, age=30).head()
    kind, poor = rng.random(), rng.random() < 0.5
    if kind < 0.3:
        if poor:
            return scan_head(head, rng, "depth-camera", yaw=rng.uniform(135, 225), dressed=True).mesh
        hair = anatomy.thickened(head.vertices, props.hair_heights(head, rng) * (rng.random() < 0.7))
        whole = joined([Mesh(hair, head.faces), props.body(rng, np.eye(3))][: rng.integers(1, 3)])
        return whole.select(whole.vertices[whole.faces[:, 0], 2] < -rng.uniform(70, 130))[0]
    if kind < 0.42:
        thing = props.body(rng, np.eye(3))
        thing = thing.with_vertices(thing.vertices + np.array([0, 220, 0]))
    else:
        thing = _heap(rng) if kind < 0.8 else _cloth(rng)
    scene = Scene(head, thing, np.zeros(len(thing.vertices), bool), rotation(*rng.normal(0, 25, 3)), 1.0)
    return SENSORS["depth-camera"](scene, rng)[0] if poor else thing


def skull_scan(family: Family, rng: Rng) -> Mesh:
    """A skull, roughly in the face frame."""
    head = anatomy.skull(anatomy.with_unusual_features(Person(family, rng, age=30).head(), rng), rng)
    scene = Scene(head, head.mesh, np.zeros(len(head.vertices), bool), rotation(*rng.normal(0, 12, 3)), 1.0)
    return SENSORS[rng.choice(["laser", "photogrammetry", "model"])](scene, rng)[0]


def _heap(rng: Rng) -> Mesh:
    heap = lump(rng, (0, 0, 0), rng.uniform(50, 120, 3), rng.choice([0, 3, 8, 14]) * rng.random(), 60)
    limbs = [lump(rng, (0, 0, 0), rng.uniform(8, 55, 3), rng.uniform(0, 4), 14) for _ in range(rng.integers(8))]
    places = heap.vertices[rng.integers(len(heap.vertices), size=len(limbs))] * rng.uniform(0.7, 1)
    limbs = [limb.with_vertices(limb.vertices @ any_rotation(rng) + at) for limb, at in zip(limbs, places, strict=True)]
    if rng.random() < 0.5:  # symmetry alone does not make a face
        limbs += [limb.with_vertices(limb.vertices * MIRROR) for limb in limbs]
    return joined([heap, *limbs])


def _cloth(rng: Rng) -> Mesh:
    x, y = np.meshgrid(*[np.linspace(-130, 130, 110)] * 2)
    cloth = sheet(np.dstack([x, y, -(x**2) / rng.uniform(80, 600)]))
    folded = np.abs(cloth.vertices) if rng.random() < 0.2 else cloth.vertices
    waves = sum(rng.uniform(0, 0.07) * size * drift(folded, rng, size) for size in (200, 80, 30))
    return cloth.with_vertices(cloth.vertices + waves)


def _cropped(scan: Mesh, rng: Rng) -> tuple[Mesh, np.ndarray]:
    kind, (x, y, z) = rng.random(), scan.vertices.T
    if kind < 0.35:
        width, height, middle = rng.uniform([50, 62, -20], [80, 105, 0])
        kept = (x / width) ** 2 + ((y - middle) / height) ** 2 < 1 + rng.uniform(0, 0.1) * noise(scan.vertices, rng, 30)
    elif kind < 0.6:
        kept = (np.abs(x) < rng.uniform(48, 85)) & (y < rng.uniform(42, 90)) & (y > -rng.uniform(55, 110))
    elif kind < 0.8:
        kept = x**2 + y**2 + z**2 < rng.uniform(72, 115) ** 2
    else:
        # What is cut away is the side that the scan shows less of.
        kept = x * np.copysign(1, -x.mean()) + rng.normal(0, 0.15) * y < rng.uniform(0, 45)
    kept &= z > -rng.uniform(65, 140)
    return scan.select(kept[scan.faces[:, 0]] & kept[scan.faces[:, 1]] & kept[scan.faces[:, 2]])
