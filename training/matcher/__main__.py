"""Rebuild resources/matcher.npz: python -m training.matcher ict_face_model.npz anny/data

The face model is learned from ICT-FaceKit's heads. The score is calibrated on scans of those and of MakeHuman's, which
the model has never seen, so that it trusts the model only as far as it holds for other faces. The scans go through the
detector, so calibrate again after training that.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.matching.face_model import built_in_model
from facelab.core.matching.robust import Robust
from facelab.core.simulation.families import ICT, MakeHuman
from training.matcher.calibration import Prepared, Trials, calibrate
from training.matcher.model import Draft, learn_model
from training.matcher.people import Cohort, cohort_scans

OUT = Path(__file__).parents[2] / "resources" / "matcher.npz"
SEED = 9000
COHORTS = (
    Cohort("unusual", "any"),
    Cohort("unusual", "far depth camera"),
    Cohort("unusual", "stereo"),
    Cohort("plain", "laser"),
    Cohort("plain", "depth-camera"),
    Cohort("plain", "far depth camera"),
    Cohort("alike", "any"),
    Cohort("makehuman", "any"),
    Cohort("children", "any"),
    Cohort("sculpted", "any"),
)


def trials(method: Robust, cohort: Cohort, families: tuple[ICT, MakeHuman], people: int, seed: int) -> list[Trials]:
    """The cohort's probes against each of its two galleries."""
    takes: dict[int, list[Prepared]] = {take: [] for take in range(5)}
    for person, take, face in cohort_scans(cohort, *families, people, seed):
        try:
            takes[take].append((person, method.prepare(face)))
        except FaceLabError:
            continue
    probes = takes[2] + takes[3] + takes[4]
    return [Trials.of(method, takes[0], probes + takes[1]), Trials.of(method, takes[1], probes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ict", type=Path)
    parser.add_argument("makehuman", type=Path)
    parser.add_argument("--people", type=int, default=100, help="in each cohort")
    parser.add_argument("--keep-model", action="store_true", help="only calibrate")
    arguments = parser.parse_args()
    families = ICT.load(arguments.ict), MakeHuman.load(arguments.makehuman)
    model = built_in_model() if arguments.keep_model else learn_model(families[0], np.random.default_rng(SEED))
    method = Draft(draft=model)
    cohorts = [trials(method, each, families, arguments.people, SEED + 1 + at) for at, each in enumerate(COHORTS)]
    calibration = calibrate(cohorts)
    np.savez_compressed(OUT, **asdict(model) | asdict(calibration) | {"modes": model.modes.astype(np.float16)})


if __name__ == "__main__":
    main()
