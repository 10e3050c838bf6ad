"""Rebuild resources/matcher.npz: python -m training.matcher ict_face_model.npz

It learns from simulated people how points of a face move, which points tell people apart, and what distances
strangers get. Nothing of the model's identity space is kept. Half of the scans are spoiled as real ones are.
"""

import argparse
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.make_scans import EXPRESSIONS, Person, Scanner, range_scan, rotation, smooth_field
from facelab.core.errors import FaceLabError
from facelab.core.geometry.depth import Grid
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.registration import register, shape_of
from facelab.core.geometry.transform import Transform
from facelab.core.landmarks.frame import face_frame
from facelab.core.landmarks.labels import MANUAL
from facelab.core.landmarks.sets import LandmarkSet, Source
from facelab.core.matching.knowledge import Knowledge
from facelab.core.matching.protocol import Arrays, Face
from facelab.core.matching.robust import CASCADE, FULL, Probe, Robust, enrolled_points, starts

OUT = Path(__file__).parent.parent / "resources" / "matcher.npz"
SEED = 9000
CANDIDATES = Grid(left=-66, bottom=-84, spacing=3, rows=54, columns=45)
RATES = np.array([3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 0.5, 0.9, 0.99])
GOING_ON = (0.18, 0.03, 1.0)  # the share of strangers' pairs that each fit lets through
MARGIN = 0.92  # real strangers lie nearer to each other than simulated ones, so thresholds err on the strict side

Model = dict[str, np.ndarray]


@dataclass(frozen=True)
class Trial(Robust):
    """The method with knowledge that is still being learned."""

    draft: Knowledge | None = None

    @property
    def knowledge(self) -> Knowledge:
        return self.draft


def centred_mean(model: Model) -> np.ndarray:
    return model["mean"] - model["mean"][model["landmark_vertices"][model["landmark_names"] == "nose_tip"]]


def learn_motion(model: Model, rng: np.random.Generator, people: int = 800) -> Knowledge:
    """At every candidate point: its mean place and its principal motions."""
    mean, grid = centred_mean(model), CANDIDATES
    depth, seen = rasterize(mean, model["faces"], (grid.left, grid.bottom), grid.spacing, (grid.rows, grid.columns))
    x, y = np.moveaxis(grid.points(), 2, 0)
    oval = np.abs(x / 66) ** 2.5 + np.where(y > 5, np.abs((y - 5) / 70) ** 3, np.abs((y - 5) / 86) ** 1.8) < 1
    corners = model["faces"][seen[oval & (depth > -80)]]
    normals = Mesh(mean, model["faces"]).vertex_normals[corners].mean(1)
    points = np.dstack([x, y, depth])[oval & (depth > -80)]
    # The landmarks come along as further points, to learn what they give away of an expression.
    count, marks = len(points), model["landmark_vertices"][[model["landmark_names"].tolist().index(x) for x in MANUAL]]
    points, corners = np.vstack([points, mean[marks]]), np.vstack([corners, np.tile(marks[:, None], 3)])
    sparse = model | {"mean": points} | {name: model[name][:, corners].mean(2) for name in ("identity", "units")}
    kinds = np.unique([name.split("_")[0] for name in model["unit_names"]], return_inverse=True)[1]
    rests, motions, names = [], [], []
    for _ in range(people):
        person = Person(sparse, rng)
        for name in rng.choice(list(EXPRESSIONS), 4):
            motion = person.pose(name) - person.pose("neutral")
            if rng.random() < 0.5:  # people pull more faces than nine
                pulled = ((rng.random(kinds.max() + 1) < 0.12) * rng.random(kinds.max() + 1))[kinds]
                pulled *= rng.uniform(0.3, 0.9, len(kinds))
                motion, name = motion * rng.random() + np.tensordot(pulled, sparse["units"], 1) * person.gain, ""
            motions.append(unmodelled(motion, points, rng, 0.5))
            names.append(name)
            rests.append(person.neutral)
    moved, posed = np.array(motions, np.float32)[:, :count], np.add(rests, motions)[:, count:]
    # A fit sees mostly the motion along the normal. The division keeps the jaw from taking all the modes.
    observed = np.hstack([(moved * normals).sum(2), 0.25 * moved.reshape(len(moved), -1)]).astype(np.float32)
    observed /= np.sqrt(observed.std(0) + 0.3)
    weights = np.linalg.eigh(observed @ observed.T)[1][:, : -FULL.modes - 1 : -1] * np.sqrt(len(moved))
    knowledge = Knowledge(
        points=np.mean(rests, 0)[:count],
        modes=np.tensordot(weights.T, moved, 1) / len(moved),
        worth=np.ones(count),
        expressions=np.array(list(EXPRESSIONS)),
        expression_weights=np.array([weights[np.array(names) == name].mean(0) for name in EXPRESSIONS]),
        cues=np.empty(0),
        forecasts=np.array([[1.0, 0.0]] * len(CASCADE)),
        hopeless=np.full(len(CASCADE), np.inf),
        rates=RATES,
        thresholds=np.ones(len(RATES)),
    )
    clicked = posed + rng.normal(0, 2, posed.shape)
    framed = [face_frame(LandmarkSet.from_positions(MANUAL, each, Source.DETECTED))(each) for each in clicked]
    return replace(knowledge, cues=np.linalg.lstsq([*map(knowledge.departures, framed)], weights, rcond=1e-3)[0])


def unmodelled(motion: np.ndarray, places: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """`motion` (n, 3) with what no action unit describes: more of it where the face moves more."""
    size = np.minimum(np.linalg.norm(motion, axis=1, keepdims=True), 8)
    broad, fine = smooth_field(places, rng, 70, 3), smooth_field(places, rng, 28, 3)
    return motion + strength * ((0.15 * size + 0.2) * broad + (0.04 * size + 0.08) * fine)


def scan(person: Person, expression: str, reach: float, rng: np.random.Generator) -> Face:
    model, mean = person.model, centred_mean(person.model)
    vertices, faces, (x, y, _) = person.pose(expression), model["faces"], mean.T
    if spoiled := rng.random() < 0.5:
        vertices = person.neutral + unmodelled(vertices - person.neutral, mean, rng, rng.random())
        hair, beard, glasses, crop = rng.random(4) < [0.25, 0.12, 0.1, 0.3]
        tufts = smooth_field(mean, rng, 12, 1)[:, 0]
        fringe = np.clip((y - rng.uniform(42, 65) + rng.normal(0, 0.2) * x) / 4, 0, 1)
        jaw = np.clip((0.15 * np.abs(x) - y - 20) / 6, 0, 1) * (np.hypot(x / 27, (y + 39) / 10) > 1)
        rims = np.abs(np.hypot((np.abs(x) - 32) / 26, (y - 27) / 17) - 1) < 0.13
        vertices[:, 2] += hair * fringe * (rng.uniform(3, 10) + tufts) + beard * jaw * (rng.uniform(1, 6) + tufts / 2)
        vertices[:, 2] += glasses * rims * 8
        if crop:
            faces = faces[(np.linalg.norm(mean - [0, 0, -15], axis=1) < rng.uniform(60, 90))[faces].all(1)]
    pivot = np.array([0, 0, 60])
    vertices = (vertices - pivot) @ rotation(rng.uniform(-reach, reach), rng.uniform(-10, 10), 0).T + pivot
    mesh = Mesh(*range_scan(vertices, faces, Scanner(rng.uniform(1.2, 2.5), rng.uniform(0.02, 0.5)), rng))
    marks = vertices[model["landmark_vertices"]] + rng.normal(0, 1.6 if spoiled else 0.8, (20, 3))
    return Face(mesh, LandmarkSet.from_positions(model["landmark_names"].tolist(), marks, Source.DETECTED))


def sittings(model: Model, method: Robust, people: int, takes: int, rng: np.random.Generator):
    """A gallery, and an iterator over prepared probes with their person's row in it."""
    persons = [Person(model, np.random.default_rng(rng.integers(1 << 60))) for _ in range(people)]
    enrolled = [method.enrol(scan(person, "neutral", 10, rng)) for person in persons]

    def probes():
        for row in np.repeat(np.arange(people), takes):
            try:
                yield row, method.prepare(scan(persons[row], rng.choice(list(EXPRESSIONS)), 40, rng))
            except FaceLabError:
                continue

    return {name: np.stack([each[name] for each in enrolled]) for name in enrolled[0]}, probes()


def spread(knowledge: Knowledge, density: np.ndarray) -> Knowledge:
    """The points that the method uses, each the one furthest from those before it, closer where `density` is high."""
    places, order = knowledge.points[:, :2], [int(density.argmax())]
    gaps = np.full(len(places), np.inf)
    while len(order) < FULL.points:
        gaps = np.minimum(gaps, ((places - places[order[-1]]) ** 2).sum(1))
        order.append(int((gaps * density).argmax()))
    worth = density[order] / density[order].mean()
    return replace(knowledge, points=knowledge.points[order], modes=knowledge.modes[:, order], worth=worth)


def mismatches(method: Robust, probe: Probe, gallery: Arrays, row: int) -> np.ndarray:
    """(n,), from 0 to 1, after the fit of one pair; NaN where either scan lacks the point."""
    pair = {name: values[[row]] for name, values in gallery.items()}
    fits = method.compare(probe, pair).fits
    pose = probe.frame @ Transform.from_matrix(fits["pose"][0]) @ Transform.from_matrix(pair["frame"][0]).inverse()
    points = enrolled_points(pair) + np.tensordot(fits["weights"][0], method.knowledge.modes, 1)
    squares = register(shape_of(points), probe.depth, pose, ()).residuals ** 2
    return squares / (squares + method.tolerance**2)


def learn_worth(model: Model, dense: Knowledge, rng: np.random.Generator, people: int = 150) -> Knowledge:
    """A point is worth as much as it disagrees more between two people than between two scans of one."""
    method = Trial(draft=spread(dense, np.ones(len(dense.points))))
    gallery, probes = sittings(model, method, people, 3, rng)
    gains = [
        mismatches(method, probe, gallery, (row + rng.integers(1, people)) % people)
        - mismatches(method, probe, gallery, row)
        for row, probe in probes
    ]
    places, measured = dense.points[:, None, :2], method.knowledge.points[:, :2]
    near = sum(np.exp(-((places * side - measured) ** 2).sum(2) / (2 * 4**2)) for side in ([1, 1], [-1, 1]))
    gain = near @ np.nansum(gains, 0) / (near @ np.isfinite(gains).sum(0))
    return spread(dense, np.maximum(gain, 0.01) ** 0.75)


def calibrate(model: Model, knowledge: Knowledge, rng: np.random.Generator, people: int) -> Knowledge:
    method = Trial(draft=knowledge)
    gallery, probes = sittings(model, method, 120, 1, rng)
    found = []
    for row, probe in probes:
        others, start = np.delete(np.arange(120), row), starts(probe, gallery)
        found.append([method.fit(level, probe, gallery, others, *start) for level in CASCADE])
    raw = np.concatenate(found, axis=1)
    # The scales are made to agree at the median and among the close pairs, where the order matters.
    close, typical = np.quantile(raw, [0.02, 0.5], axis=1)
    slopes = (typical - close)[-1] / (typical - close)
    hopeless = slopes * ([np.quantile(logs, share) for logs, share in zip(raw, GOING_ON, strict=True)] - typical)
    knowledge = replace(knowledge, forecasts=np.column_stack([slopes, -slopes * typical]), hopeless=hopeless)
    method = Trial(draft=knowledge)
    gallery, probes = sittings(model, method, people, 2, rng)
    strangers = np.concatenate([np.delete(method.compare(probe, gallery).scores, row) for row, probe in probes])
    return replace(knowledge, thresholds=MARGIN * np.quantile(strangers, RATES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--people", type=int, default=800, help="for calibrating the thresholds")
    arguments = parser.parse_args()
    stored = np.load(arguments.model).items()
    model = {name: array.astype(np.float32) if array.dtype == np.float16 else array for name, array in stored}
    rng = np.random.default_rng(SEED)
    knowledge = learn_worth(model, learn_motion(model, rng), rng)
    knowledge = replace(knowledge, modes=knowledge.modes.astype(np.float16).astype(np.float32))
    knowledge = calibrate(model, knowledge, rng, arguments.people)
    np.savez_compressed(OUT, **asdict(knowledge) | {"modes": knowledge.modes.astype(np.float16)})
    print(dict(zip(RATES.tolist(), knowledge.thresholds.round(3).tolist(), strict=True)))


if __name__ == "__main__":
    main()
