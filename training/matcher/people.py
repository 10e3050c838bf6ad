"""Simulated people who are hard to model, and their scans as a matching method gets them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from facelab.core.detection.face import read_face
from facelab.core.detection.propose import propose_landmarks
from facelab.core.detection.quality import measure_quality
from facelab.core.detection.views import standard_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet
from facelab.core.matching.protocol import Face
from facelab.core.simulation import anatomy, props
from facelab.core.simulation.face import EXPRESSIONS as SCULPTED_EXPRESSIONS
from facelab.core.simulation.face import make_face
from facelab.core.simulation.families import ICT, MakeHuman
from facelab.core.simulation.heads import EXPRESSIONS, Family, Head, Person
from facelab.core.simulation.scenes import SimulatedScan, scan_head
from facelab.core.simulation.shapes import Rng, noise, smooth_field

SENSORS = {
    "laser": 0.27, "circling": 0.04, "structured-light": 0.12, "photogrammetry": 0.07, "stereo": 0.15,
    "depth-camera": 0.35,
}  # fmt: skip


@dataclass(frozen=True)
class Cohort:
    """The people of one study, and the sensor of most of its scans: one of `SENSORS`, "any" or "far depth camera".

    `people` are ICT's, "plain" or "unusual" or all "alike", MakeHuman's, "makehuman" adults or "children";
    or the demo's, "sculpted", who all differ from the face model in the same way, as a real population may.
    """

    people: str
    sensor: str


class SculptedPerson:
    """The demo's face, which is no `Family`, as somebody who can be scanned."""

    def __init__(self, rng: Rng) -> None:
        self.seed, self.rng = int(rng.integers(1000, 1 << 30)), rng

    def head(self, expression: str) -> Head:
        expression = expression if expression in SCULPTED_EXPRESSIONS else "neutral"
        mesh, _, landmarks = make_face(self.seed, expression, spacing=2.0, sitting=int(self.rng.integers(1000)))
        points = np.vstack([mesh.vertices, landmarks.positions(MANUAL)])
        return Head(points, mesh.faces, len(mesh.vertices) + np.arange(len(MANUAL)))


def cohort_scans(
    cohort: Cohort, ict: ICT, makehuman: MakeHuman, people: int, seed: int
) -> Iterator[tuple[int, int, Face]]:
    """Each person's number, the take and the scan. Of five takes, the first two are posed for a gallery."""
    for number in range(people):
        rng = np.random.default_rng([seed, number])
        person = {
            "sculpted": SculptedPerson,
            "plain": lambda rng: Person(ict, rng, spread=0.9),
            "alike": lambda rng: Person(ict, rng, spread=rng.uniform(0.3, 0.6)),
            "unusual": lambda rng: unusual_person(ict, rng),
            "makehuman": lambda rng: unusual_person(makehuman, rng, rng.uniform(18, 80)),
            "children": lambda rng: unusual_person(makehuman, rng, rng.uniform(1, 14)),
        }[cohort.people](rng)
        beard = rng.random() < 0.15 and cohort.people != "children"
        for take in range(5):
            mixed = cohort.sensor == "any" or rng.random() < 0.15
            sensor = str(rng.choice(list(SENSORS), p=list(SENSORS.values()))) if mixed else cohort.sensor
            while True:
                scan = sitting(person, rng, sensor.replace("far depth ", "depth-"), beard=beard, posed=take < 2)
                face = detected(scan)
                if not sensor.startswith("far") or face.noise > 1.2:
                    break
            yield number, take, face


def detected(scan: SimulatedScan) -> Face:
    """The scan with the detector's landmarks and quality. Only the search for the face is spared."""
    found = read_face(scan.mesh, standard_frame(scan.landmarks))
    landmarks = LandmarkSet(propose_landmarks(scan.mesh, found, LandmarkSet()))
    return Face(scan.mesh, landmarks, quality=measure_quality(scan.mesh, found))


def unusual_person(family: Family, rng: Rng, age: float | None = None) -> Person:
    """Somebody with features, a build and skin that the family lacks, the same at every sitting."""
    person = Person(family, rng, age)
    head = Head(person.neutral, family.faces, family.landmarks)
    standard = standard_frame(head.landmarks)
    head = head.with_vertices(standard(head.vertices))
    head = anatomy.varied(head, rng, feature_chance=0.5, weight_chance=0.4, weight_range=(-4, 12))
    grain = rng.uniform(0, 0.6) * noise(head.vertices, rng, 50) + rng.uniform(0, 0.3) * noise(head.vertices, rng, 22)
    person.neutral = standard.inverse()(anatomy.thickened(head.vertices, grain))
    return person


def unmodelled(motion: np.ndarray, places: np.ndarray, rng: Rng, strength: float) -> np.ndarray:
    """(n, 3): what no action unit describes of a `motion`; more of it where the face moves more."""
    size = np.minimum(np.linalg.norm(motion, axis=1, keepdims=True), 8)
    broad, fine = smooth_field(places, rng, 70), smooth_field(places, rng, 28)
    return strength * ((0.15 * size + 0.2) * broad + (0.04 * size + 0.08) * fine)


def any_expression(family: Family, rng: Rng, name: str) -> dict[str, float]:
    """The named expression at any strength, with a few more action units: people pull more faces than nine."""
    strength, units = rng.random(), np.unique([unit.split("_")[0] for unit in family.unit_names])
    pulled = {unit: rng.random() * 0.6 for unit in units[rng.random(len(units)) < 0.12]}
    return {unit: strength * weight for unit, weight in EXPRESSIONS[name].items()} | pulled


def sitting(
    person: Person | SculptedPerson, rng: Rng, sensor: str, *, beard: bool = False, posed: bool = False
) -> SimulatedScan:
    """A scan with any expression, turn, hair, cover and crop; if `posed`, as one would take it for a gallery."""
    name = "neutral" if rng.random() < (0.75 if posed else 0.3) else str(rng.choice(list(EXPRESSIONS)))
    if isinstance(person, Person):
        head = person.head(name if posed or rng.random() < 0.75 else any_expression(person.family, rng, name))
        motion = head.vertices - person.head().vertices
        head = head.with_vertices(head.vertices + unmodelled(motion, head.vertices, rng, 0.9 * rng.random()))
    else:
        head = person.head(name)
    covered = rng.random() < (0.05 if posed else 0.45 if sensor == "laser" else 0.1)
    return scan_head(
        head,
        rng,
        sensor,
        yaw=rng.uniform(-1, 1) * (10 if posed else rng.choice([15, 45, 70], p=[0.45, 0.45, 0.1])),
        pitch=rng.normal(0, 5 if posed else 10),
        dressed=rng.random() < 0.5,
        cover=rng.choice(list(props.COVERS)) if covered else None,
        beard=beard,
        cropped=rng.random() < (0.4 if sensor == "stereo" else 0.1),
    )
