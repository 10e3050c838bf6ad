"""Rebuild resources/detector_*.npz: python -m training.detector ict_face_model.npz ANNY_DATA WORK_FOLDER

Needs PyTorch, 10 GB of memory and 8 GB in the work folder. What is already there is not made again, so an interrupted
run goes on from its last finished stage.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from facelab.core.detection.inference import trained
from facelab.core.detection.network import features, landmark_network
from facelab.core.detection.views import FINE_SPACING
from facelab.core.resources import resource
from facelab.core.simulation.families import HELD_OUT_FEATURES, ICT, MakeHuman
from facelab.core.simulation.shapes import Rng
from training.detector.learning import bump_loss, landmark_loss, learn, pose_loss
from training.detector.samples import (
    MARGIN,
    Families,
    Shard,
    bump_shard,
    decoy_shard,
    face_shard,
    hard_decoy_shard,
    turned_bump_shard,
    turned_shard,
)

FINE_DATA = ("fine", "cover", "landmarks", "log_size", "sensor")
Maker = Callable[[Families, Rng], Shard]


def statistics(held_out: Shard, shapes: np.ndarray) -> Shard:
    """The shape prior, and how the landmark network's errors go together, in units of the errors it expects."""
    scaled = []
    for view, marks in zip(held_out["fine"], held_out["landmarks"], strict=True):
        depths = view[None, MARGIN:-MARGIN, MARGIN:-MARGIN].astype("f4")
        out = landmark_network(trained("landmarks"), features(depths, FINE_SPACING))
        scaled.append(np.clip((out.points[0] - marks) / out.errors[0, :, None], -4, 4).ravel())
    shapes = shapes.reshape(len(shapes), -1)
    tables = {"mean": shapes.mean(0), "covariance": np.cov(shapes.T), "error_covariance": np.cov(np.transpose(scaled))}
    return {name: table.astype("f4") for name, table in tables.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("anny", type=Path, help="anny/data of the unpacked wheel")
    parser.add_argument("work", type=Path)
    parser.add_argument("--faces", type=int, default=44, help="thousands of scans with a face")
    parser.add_argument("--decoys", type=int, default=2, help="thousands of scans to find false faces in")
    parser.add_argument("--pose-steps", type=int, default=20000)
    parser.add_argument("--draft-steps", type=int, default=3000, help="of the landmark network, before hard decoys")
    parser.add_argument("--landmark-steps", type=int, default=33000)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    families = ICT.load(args.model), MakeHuman.load(args.anny, ~HELD_OUT_FEATURES)

    def stage(name: str, make: Callable[[Rng], Shard]) -> Path:
        path = args.work / f"{name}.npz"
        if not path.exists():
            print(name, flush=True)
            np.savez(path, **make(np.random.default_rng(list(name.encode()))))
        return path

    def shards(counts: dict[Maker, int], *names: str, first: int = 0) -> Shard:
        paths = [
            stage(f"{make.__name__}_{number}", partial(make, families))
            for make, count in counts.items()
            for number in range(first, first + count)
        ]
        return {name: np.concatenate([np.load(path)[name] for path in paths]) for name in names}

    def faces(*names: str) -> Shard:
        return shards({face_shard: args.faces}, *names, first=1)  # the one before is held out

    def learn_poses(rng: Rng) -> Shard:
        views = shards({face_shard: args.faces, turned_shard: args.faces // 8}, "coarse", "poses", first=1)
        return learn(pose_loss(views, rng), args.pose_steps, {})

    def install(name: str, make: Callable[[Rng], Shard], prefix: str = "") -> Shard:
        shutil.copyfile(stage(prefix + name, make), resource(f"detector_{name}.npz"))
        trained.cache_clear()
        return dict(np.load(resource(f"detector_{name}.npz")))

    def learn_landmarks(decoys: np.ndarray, steps: int, start: Shard) -> Callable[[Rng], Shard]:
        return lambda rng: learn(landmark_loss(faces(*FINE_DATA) | {"decoys": decoys}, rng), steps, start)

    bumps = shards({bump_shard: 5, turned_bump_shard: 3}, "spin_images", "is_nose")
    install("bumps", lambda rng: learn(bump_loss(bumps, rng), 12000, {}, 1e-2))
    install("pose", learn_poses)
    decoys = shards({decoy_shard: args.decoys}, "decoys")["decoys"]
    draft = install("landmarks", learn_landmarks(decoys, args.draft_steps, {}), "draft_")
    decoys = np.concatenate([decoys, shards({hard_decoy_shard: args.decoys}, "decoys")["decoys"]])
    install("landmarks", learn_landmarks(decoys, args.landmark_steps, draft))
    held_out = shards({face_shard: 1}, "fine", "landmarks")
    install("prior", lambda _: statistics(held_out, faces("shapes")["shapes"]))


if __name__ == "__main__":
    main()
