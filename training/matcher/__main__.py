"""Rebuild resources/matcher.npz: python -m training.matcher ict_face_model.npz anny/data

The face model is learned from ICT-FaceKit's heads and MakeHuman's. Real faces are of neither family, so the score must
trust a model only as far as it holds for heads that it has not seen. It is therefore calibrated on the demo's faces
too, and on MakeHuman's as matched by a second model, learned without them. The scans go through the detector, so
calibrate again after training that.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.matching.protocol import Face
from facelab.core.matching.robust import Robust
from facelab.core.progress import parallel_map
from facelab.core.simulation.families import ICT, MakeHuman
from training.matcher.calibration import Prepared, Trials, calibrate
from training.matcher.model import MAKEHUMAN_SHARE, Draft, learn_model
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
    Cohort("makehuman", "stereo"),
    Cohort("children", "any"),
    Cohort("sculpted", "any"),
    Cohort("sculpted", "laser"),
)


def trials(method: Robust, scans: list[tuple[int, int, Face]]) -> list[Trials]:
    """A cohort's probes against each of its two galleries."""
    takes: dict[int, list[Prepared]] = {take: [] for take in range(5)}
    for person, take, face in scans:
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
    arguments = parser.parse_args()
    families = ICT.load(arguments.ict), MakeHuman.load(arguments.makehuman)
    model, narrow = (learn_model(*families, np.random.default_rng(SEED), share) for share in (MAKEHUMAN_SHARE, 0))

    def studies(at: int) -> list[list[Trials]]:
        scans = list(cohort_scans(COHORTS[at], *families, arguments.people, SEED + 1 + at))
        models = (model, narrow) if COHORTS[at].people in ("makehuman", "children") else (model,)
        return [trials(Draft(draft=each), scans) for each in models]

    calibration = calibrate([cohort for each in parallel_map(studies, range(len(COHORTS))) for cohort in each])
    np.savez_compressed(OUT, **asdict(model) | asdict(calibration) | {"modes": model.modes.astype(np.float16)})


if __name__ == "__main__":
    main()
