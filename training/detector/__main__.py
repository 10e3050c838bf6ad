"""Rebuild resources/detector_*.npz: python -m training.detector ict_face_model.npz WORK_FOLDER

Needs PyTorch, 8 GB of memory, 4 GB in the work folder and about an hour of one core. What is already in the work
folder is not made again, so an interrupted run goes on from its last finished stage.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from facelab.core.detection.network import features, marker, trained
from facelab.core.detection.views import FINE_SPACING
from facelab.core.resources import resource
from facelab.core.simulation.shapes import Rng
from training.detector.heads import Model
from training.detector.learning import learn, marker_loss, scout_loss
from training.detector.samples import MARGIN, Shard, decoy_shard, face_shard, hard_decoy_shard


def statistics(held_out: Shard, shapes: np.ndarray) -> Shard:
    """The shape prior, and how the marker's errors go together, in units of the errors it expects."""
    scaled = []
    for view, marks in zip(held_out["fine"], held_out["marks"], strict=True):
        depths = view[None, MARGIN:-MARGIN, MARGIN:-MARGIN].astype("f4")
        _, points, expected, _ = marker(trained("marker"), features(depths, FINE_SPACING))
        scaled.append(np.clip((points[0] - marks) / expected[0, :, None], -4, 4).ravel())
    shapes = shapes.reshape(len(shapes), -1)
    tables = {"mean": shapes.mean(0), "covariance": np.cov(shapes.T), "error_covariance": np.cov(np.transpose(scaled))}
    return {name: table.astype("f4") for name, table in tables.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--faces", type=int, default=24, help="thousands of scans with a face")
    parser.add_argument("--decoys", type=int, default=3, help="thousands of scans to find false faces in")
    parser.add_argument("--scout-steps", type=int, default=6000)
    parser.add_argument("--marker-steps", type=int, default=16000)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    model = Model(args.model)

    def stage(name: str, make: Callable[[Rng], Shard]) -> Path:
        path = args.work / f"{name}.npz"
        if not path.exists():
            print(name, flush=True)
            np.savez(path, **make(np.random.default_rng(list(name.encode()))))
        return path

    def shards(make: Callable[[Model, Rng], Shard], numbers: range, *names: str) -> Shard:
        paths = [stage(f"{make.__name__}_{number}", lambda rng: make(model, rng)) for number in numbers]
        return {name: np.concatenate([np.load(path)[name] for path in paths]) for name in names}

    def faces(*names: str) -> Shard:
        return shards(face_shard, range(1, args.faces + 1), *names)

    def install(name: str, make: Callable[[Rng], Shard], prefix: str = "") -> None:
        shutil.copyfile(stage(prefix + name, make), resource(f"detector_{name}.npz"))
        trained.cache_clear()

    def learn_marker(decoys: np.ndarray, steps: int) -> Callable[[Rng], Shard]:
        return lambda rng: learn(marker_loss(faces("fine", "marks") | {"decoys": decoys}, rng), steps)

    install("scout", lambda rng: learn(scout_loss(faces("coarse", "tripods"), rng), args.scout_steps))
    decoys = shards(decoy_shard, range(args.decoys), "decoys")["decoys"]
    install("marker", learn_marker(decoys, 1000), "draft_")
    decoys = np.concatenate([decoys, shards(hard_decoy_shard, range(args.decoys), "decoys")["decoys"]])
    install("marker", learn_marker(decoys, args.marker_steps))
    install("prior", lambda _: statistics(shards(face_shard, range(1), "fine", "marks"), faces("shapes")["shapes"]))


if __name__ == "__main__":
    main()
