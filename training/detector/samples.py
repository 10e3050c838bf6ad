"""The views that the networks learn from, with their answers. Each `_shard` function makes one set of named arrays."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.spatial.transform import Rotation

from facelab.core.detection.cloud import ALL_ROLLS, COARSE_SPACING, SIDEWAYS, Cloud, surface_areas
from facelab.core.detection.inference import trained
from facelab.core.detection.network import POSE_POINTS, features, pose_network
from facelab.core.detection.search import alike, candidates, noses
from facelab.core.detection.views import AVERAGE, face_part, fine_view, standard_frame
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform, fit_similarity, rotation
from facelab.core.landmarks.labels import MANUAL
from facelab.core.simulation.families import ICT, MakeHuman
from facelab.core.simulation.heads import EXPRESSIONS, Person
from facelab.core.simulation.scenes import SimulatedScan, faceless_scan, random_head, random_scan, scan_head, skull_scan
from facelab.core.simulation.shapes import Rng, any_rotation

SHARD = 1000  # scans
MARGIN = 3  # pixels around a fine view, so that training can shift it
Shard = dict[str, np.ndarray]
Families = tuple[ICT, MakeHuman]

# How often each sensor is used. `stripes` is left out, for calibrating the uncertainty.
SENSORS = {
    "laser": 0.25, "circling": 0.02, "depth-camera": 0.36, "model": 0.04,
    "structured-light": 0.14, "photogrammetry": 0.08, "stereo": 0.11,
}  # fmt: skip
_LEAST_SKIN = 1300  # pixels of the fine view, a fifth of a face: with less, a person could not find it either


def training_scans(families: Families, rng: Rng) -> Iterator[tuple[str, SimulatedScan]]:
    """Endless scans with their sensors, two of each head. A quarter are a laboratory's, of a bare, plain head."""
    while True:
        family, plain = families[int(rng.random() < 0.4)], rng.random() < 0.5
        head = Person(family, rng).head(rng.choice(["neutral", *EXPRESSIONS])) if plain else random_head(family, rng)
        if plain:
            sensor, yaw = rng.choice(["laser", "circling"], p=[0.88, 0.12]), rng.uniform(-1, 1) * rng.choice([15, 52])
            yield sensor, scan_head(head, rng, sensor, yaw=yaw, pitch=rng.normal(0, 7), roll=rng.normal(0, 6))
        for sensor in rng.choice(list(SENSORS), 2 - plain, p=list(SENSORS.values())):
            yield sensor, random_scan(head, rng, sensor)


def shows_face(scan: SimulatedScan) -> bool:
    """Whether enough skin shows for the scan to count as one of a face."""
    part = face_part(scan.mesh, standard_frame(scan.landmarks))
    depth, seen = fine_view(part, Transform())
    return int((~scan.not_skin[part.faces[seen[depth > -75], 0]]).sum()) > _LEAST_SKIN


def face_shard(families: Families, rng: Rng) -> Shard:
    """For the landmark network: `fine` views with their `landmarks`, `cover`, `log_size` and `sensor`.

    For the pose network: `coarse` views with `poses`, which are NaN where no face is within reach. For the
    prior: `shapes`.
    """
    rows = defaultdict(list)
    scans = ((sensor, scan) for sensor, scan in training_scans(families, rng) if shows_face(scan))
    for number, (sensor, scan) in enumerate(islice(scans, SHARD)):
        truth = standard_frame(scan.landmarks)
        rows["shapes"].append(truth(scan.landmarks))
        part = face_part(scan.mesh, truth)
        for _ in range(4):
            slip = random_slip(rng, 2.5 if rng.random() < 0.2 else 1.0)
            depth, seen = fine_view(part, slip, MARGIN)
            rows["fine"].append(depth.astype("f2"))
            rows["cover"].append(np.packbits(scan.not_skin[part.faces[seen, 0]], 1))
            rows["landmarks"].append(slip(rows["shapes"][-1]))
            rows["log_size"].append(-np.log(truth.scale))
            rows["sensor"].append(list(SENSORS).index(sensor))
        if rng.random() < 0.55:
            for name, values in _pose_examples(scan.mesh, truth, rng).items():
                rows[name].extend(values)
        if number % 20 == 0 and len((thing := faceless_scan(families, rng)).faces):
            for name, values in _pose_examples(thing, None, rng).items():
                rows[name].extend(values)
    return {name: np.array(values) for name, values in rows.items()}


def turned_scans(families: Families, rng: Rng) -> Iterator[tuple[str, SimulatedScan]]:
    """As `training_scans`, of depth cameras' frames of heads that are turned far: those that the search misses."""
    while True:
        head = random_head(families[int(rng.random() < 0.3)], rng)
        for side in (-1, 1):
            turn = {"yaw": side * rng.uniform(45, 90), "pitch": rng.normal(0, 13), "roll": rng.normal(0, 7)}
            yield "depth-camera", scan_head(head, rng, "depth-camera", dressed=True, beard=rng.random() < 0.2, **turn)


def turned_shard(families: Families, rng: Rng) -> Shard:
    """The `coarse` views and `poses` of `face_shard`, of `turned_scans` as their files have them: upright."""
    scans = (scan for _, scan in turned_scans(families, rng) if shows_face(scan))
    examples = [_pose_examples(scan.mesh, standard_frame(scan.landmarks), rng, True) for scan in islice(scans, SHARD)]
    return {name: np.concatenate([each[name] for each in examples]) for name in ("coarse", "poses")}


def turned_bump_shard(families: Families, rng: Rng) -> Shard:
    return bump_shard(families, rng, turned_scans(families, rng))


def bump_shard(families: Families, rng: Rng, scans: Iterator[tuple[str, SimulatedScan]] | None = None) -> Shard:
    """The `spin_images` of bumps on scans with and without a face, and whether each `is_nose`."""
    images, answers, scans = [], [], scans or training_scans(families, rng)
    for number in range(SHARD):
        if number % 8:
            scan = next(scans)[1]
            mesh, size, nose = scan.mesh, standard_frame(scan.landmarks).scale, scan.landmarks[MANUAL.index("nose_tip")]
        else:
            mesh, size, nose = faceless_scan(families, rng), 1.0, np.full(3, 1e6)
        if len(mesh.faces):
            cloud = Cloud.sample(mesh, surface_areas(mesh), size * np.exp(rng.uniform(-0.4, 0.3)))
            cubes, spin_images = cloud.bumps, cloud.spin_images(cloud.bumps)
            distances = size * np.linalg.norm(cloud.centres[cubes] / cloud.scale - nose, axis=1)
            chosen = (distances < 20) | ((distances > 32) & (rng.random(len(cubes)) < 0.5))
            images.append(spin_images[chosen].astype("f2"))
            answers.append(distances[chosen] < 20)
    return {"spin_images": np.concatenate(images), "is_nose": np.concatenate(answers)}


def decoy_shard(families: Families, rng: Rng) -> Shard:
    """Fine views that are not faces: skulls, faces the wrong way round, and wherever the search is led astray."""
    views, scans = [], training_scans(families, rng)

    def add(mesh: Mesh, frame: Transform) -> None:
        views.append(fine_view(face_part(mesh, frame), Transform(), MARGIN)[0])

    for number in range(SHARD):
        if number % 5 == 0:
            add(skull_scan(families[0], rng), random_slip(rng, 2.5))
            continue
        truth = None
        if number % 5 < 3:
            mesh, truth = (scan := next(scans)[1]).mesh, standard_frame(scan.landmarks)
            turn = rotation(*[(180, 0, 0), (0, 0, 180), (0, 0, 90), (180, 0, 180), (100, 0, 0)][rng.integers(5)])
            wrong = Transform(turn, np.array([0, -20, -40]) - turn @ (0, -20, -40 + 10 * rng.random()))
            add(mesh, random_slip(rng, 2) @ wrong @ truth)
        elif not len((mesh := faceless_scan(families, rng)).faces):
            continue
        cloud = Cloud.sample(mesh, surface_areas(mesh), np.exp(rng.uniform(-1, 0.6)))
        starts = cloud.facing(list(islice(cloud.apart(noses(cloud, cloud.bumps)), 14)))
        odds, points = pose_network(trained("pose"), features(cloud.views(starts), COARSE_SPACING))
        for index in np.argsort(-odds)[:3]:
            frame = fit_similarity(points[index].astype(float), POSE_POINTS) @ Transform.from_matrix(starts[index])
            if truth is None or not alike(frame @ Transform(scale=cloud.scale), truth, 60):
                add(mesh, frame @ Transform(scale=cloud.scale))
    return {"decoys": np.array(views, "f2")}


def hard_decoy_shard(families: Families, rng: Rng) -> Shard:
    """Fine views where the whole search, with a draft of the landmark network, ends up on something that is no face."""
    views, scans = [], training_scans(families, rng)
    for number in range(SHARD // 2):
        scan = None if number % 3 else next(scans)[1]
        mesh = scan.mesh if scan else faceless_scan(families, rng)
        for face, _ in islice(candidates(mesh, millimetres=False), 8):
            if face.odds > -5 and not (scan and alike(face.view, standard_frame(scan.landmarks), 60)):
                views.append(fine_view(face_part(mesh, face.view), Transform(), MARGIN)[0])
    return {"decoys": np.array(views, "f2")}


def random_slip(rng: Rng, amount: float) -> Transform:
    """A small error of pose and size, about the middle of the face."""
    turn = Rotation.from_rotvec(rng.normal(0, 2.5 * amount, 3), degrees=True).as_matrix()
    scale, middle = np.exp(rng.normal(0, 0.04 * amount)), AVERAGE.mean(0)
    return Transform(turn, middle - scale * turn @ middle + rng.normal(0, 1.5 * amount, 3), scale)


def _pose_examples(scan: Mesh, truth: Transform | None, rng: Rng, upright: bool = False) -> Shard:
    """Views as the search would try them and, for a face, as it would pass through on the way in."""
    turn = Transform() if upright else Transform(any_rotation(rng))
    size = np.exp(rng.uniform(-1.2, 0.7) if rng.random() < 0.1 else rng.uniform(-0.35, 0.25))
    scale = size * (1 if truth is None else truth.scale)
    cloud = Cloud.sample(scan.with_vertices(turn(scan.vertices)), surface_areas(scan), scale)
    cubes = [*islice(cloud.apart(cloud.bumps), 14), *rng.integers(len(cloud.centres), size=3)]
    if upright and truth:  # the nose of a profile is seldom among the highest bumps
        cubes += np.argsort(np.linalg.norm(truth(cloud.centres / scale), axis=1))[:6:2].tolist()
    tried = cloud.facing(cubes, np.concatenate([ALL_ROLLS[:1], SIDEWAYS]) if upright else ALL_ROLLS)
    frames = tried[rng.permutation(len(tried))[: 40 if truth is None else 16]]
    if truth is None:
        return {"coarse": cloud.views(frames).astype("f2"), "poses": np.full((len(frames), *POSE_POINTS.shape), np.nan)}
    to_cloud = (Transform(scale=scale) @ turn @ truth.inverse()).matrix
    if abs(np.log(size)) < 0.4:
        slips = [
            Transform(
                rotation(*amount * rng.normal(0, (20, 20, 24))),
                amount * rng.normal(0, (11, 13, 8)),
                np.exp(amount * rng.normal(0, 0.22)),
            ).matrix
            for amount in rng.uniform(0.1, 1, 18)
        ]
        frames = np.concatenate([frames, tried[_distances(tried @ to_cloud) < 1][:4], slips @ np.linalg.inv(to_cloud)])
    slips = frames @ to_cloud
    distances = _distances(slips)
    poses = POSE_POINTS @ slips[:, :3, :3].swapaxes(1, 2) + slips[:, None, :3, 3]
    poses[distances > 1] = np.nan
    clear = (distances < 1) | (distances > 1.3)  # views on the edge of reach are neither right nor wrong
    return {"coarse": cloud.views(frames[clear]).astype("f2"), "poses": poses[clear]}


def _distances(slips: np.ndarray) -> np.ndarray:
    """How far each of (n, 4, 4) errors of pose is from none, where 1 is the edge of the pose network's reach."""
    scales = np.linalg.norm(slips[:, :3, 0], axis=1)
    angles = np.degrees(np.arccos(np.clip((np.einsum("nii->n", slips[:, :3, :3]) / scales - 1) / 2, -1, 1)))
    return np.max([angles / 58, np.linalg.norm(slips[:, :3, 3], axis=1) / 38, np.abs(np.log(scales)) / 0.5], 0)
