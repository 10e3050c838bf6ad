"""The views that the networks learn from, with their answers. Each function makes one shard of named arrays."""

from collections import defaultdict
from itertools import islice

import numpy as np
from scipy.spatial.transform import Rotation

from facelab.core.detection.cloud import Cloud, running_area
from facelab.core.detection.network import TRIPOD
from facelab.core.detection.search import alike, converge, readings
from facelab.core.detection.views import AVERAGE, face_part, fine_view, standard_frame
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, rotation
from facelab.core.simulation.shapes import Rng, any_rotation
from training.detector.heads import Model
from training.detector.scans import face_scan, faceless_scan, skull_scan

SHARD = 1000  # scans
MARGIN = 3  # pixels around a fine view, so that training can shift it
Shard = dict[str, np.ndarray]


def face_shard(model: Model, rng: Rng) -> Shard:
    """Fine views with `marks`; coarse views with `tripods`, which are NaN where no face is within reach; `shapes`."""
    rows = defaultdict(list)
    for number in range(SHARD):
        scan, marks = face_scan(model, rng)
        truth = standard_frame(marks)
        rows["shapes"].append(truth(marks))
        part = face_part(scan, truth)
        for _ in range(4):
            slip = _slip(rng, 3.0 if rng.random() < 0.2 else 1.0)
            rows["fine"].append(fine_view(part, slip, MARGIN).astype("f2"))
            rows["marks"].append(slip(truth(marks)))
        if number % 2:
            continue
        examples = [_scout_examples(scan, truth, rng)]
        if number % 10 == 0:
            examples.append(_scout_examples(faceless_scan(model, rng), None, rng))
        for views, tripods in examples:
            rows["coarse"].extend(views.astype("f2"))
            rows["tripods"].extend(tripods)
    return {name: np.array(values) for name, values in rows.items()}


def decoy_shard(model: Model, rng: Rng) -> Shard:
    """Fine views that are not faces: skulls, and whatever the trained scout falls for."""
    views = []
    for number in range(SHARD):
        if number % 4 == 0:
            part = face_part(skull_scan(model, rng), Transform())
            views += [fine_view(part, _slip(rng, 2.5), MARGIN) for _ in range(2)]
            continue
        scan, marks = face_scan(model, rng) if number % 4 == 1 else (faceless_scan(model, rng), None)
        cloud = _cloud(scan, rng, np.exp(rng.uniform(-1, 0.6)))
        tried = [frame for rolls in islice(cloud.bumps(), 16) for frame in rolls]
        frames = [frame @ cloud.placement for frame in (*converge(cloud, tried), tried[rng.integers(len(tried))])]
        if marks is not None:  # and the face from inside, upside down or on its side
            turn = rotation(*[(180, 0, 0), (0, 0, 180), (0, 0, 90), (180, 0, 180)][rng.integers(4)])
            wrong = Transform(turn, np.array([0, -20, -40]) - turn @ (0, -20, -40 + 10 * rng.random()))
            frames = [frame for frame in frames if not alike(frame, standard_frame(marks), 45)]
            frames.append(_slip(rng, 2) @ wrong)
        views += [fine_view(face_part(scan, frame), Transform(), MARGIN) for frame in frames]
    return {"decoys": np.array(views, "f2")}


def hard_decoy_shard(model: Model, rng: Rng) -> Shard:
    """Fine views of faceless things where the whole search, with a draft of the marker, ends up."""
    views = []
    for _ in range(SHARD // 2):
        scan = faceless_scan(model, rng)
        for reading in islice(readings(scan, millimetres=True), 8):
            if reading.odds > -7:
                views.append(fine_view(face_part(scan, standard_frame(reading.points)), Transform(), MARGIN))
    return {"decoys": np.array(views, "f2")}


def _slip(rng: Rng, amount: float) -> Transform:
    """A small error of pose and size, about the middle of the face."""
    turn = Rotation.from_rotvec(rng.normal(0, 2.5 * amount, 3), degrees=True).as_matrix()
    scale, middle = np.exp(rng.normal(0, 0.04 * amount)), AVERAGE.mean(0)
    return Transform(turn, middle - scale * turn @ middle + rng.normal(0, 1.5 * amount, 3), scale)


def _cloud(scan: Mesh, rng: Rng, scale: float) -> Cloud:
    turn = Transform(any_rotation(rng))
    cloud = Cloud.sample(scan.with_vertices(turn(scan.vertices)), running_area(scan), scale)
    return Cloud(cloud.placement @ turn, cloud.points, cloud.keys, cloud.starts, cloud.centres)


def _scout_examples(scan: Mesh, truth: Transform | None, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Views as the search would try them and, for a face, as it would pass through on the way in."""
    scale = np.exp(rng.uniform(-1.2, 0.7) if rng.random() < 0.15 else rng.uniform(-0.3, 0.3))
    cloud = _cloud(scan, rng, scale * (1 if truth is None else truth.scale))
    tried = [frame for rolls in islice(cloud.bumps(), 14) for frame in rolls]
    frames = [tried[index] for index in rng.permutation(len(tried))[: 40 if truth is None else 18]]
    if truth is None:
        return cloud.views(frames), np.full((len(frames), *TRIPOD.shape), np.nan)
    truth = truth @ cloud.placement.inverse()
    frames += [frame for frame in tried if _distance(frame, truth) < 1][:4]
    if abs(np.log(truth.scale)) < 0.5:
        for amount in rng.uniform(0.1, 1, 20):
            turn = rotation(*amount * rng.normal(0, (20, 20, 24)))
            slip = Transform(turn, amount * rng.normal(0, (11, 13, 8)), np.exp(amount * rng.normal(0, 0.22)))
            frames.append(slip @ truth)
    # Views on the edge of reach are neither right nor wrong, and are left out.
    distances = np.array([_distance(frame, truth) for frame in frames])
    tripods = np.array([frame(truth.inverse()(TRIPOD)) for frame in frames])
    tripods[distances > 1] = np.nan
    clear = (distances < 1) | (distances > 1.3)
    return cloud.views(frames)[clear], tripods[clear]


def _distance(frame: Transform, truth: Transform) -> float:
    """How far a hypothesis is from the truth, where 1 is the edge of the scout's reach."""
    slip = frame @ truth.inverse()
    angle = np.degrees(np.arccos(np.clip((np.trace(slip.rotation) - 1) / 2, -1, 1)))
    return max(angle / 58, np.linalg.norm(slip.translation) / 36, abs(np.log(slip.scale)) / 0.45)
