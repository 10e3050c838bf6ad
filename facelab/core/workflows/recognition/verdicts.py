"""From a probe's scores to one of three verdicts, and why it is not one of the other two."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from facelab.core.detection.quality import NOISY_MM, PARTIAL_SHARE
from facelab.core.matching.protocol import Method
from facelab.core.study.scan import Scan


class Verdict(StrEnum):
    MATCH = "match"
    STRANGER = "stranger"
    UNDECIDED = "undecided"


class Reason(StrEnum):
    NONE = ""
    TOO_NOISY = "too noisy"
    TOO_LITTLE_SEEN = "too little seen"
    TOO_CLOSE = "too close to call"
    NO_THRESHOLD = "no threshold"


@dataclass(frozen=True, slots=True)
class Decision:
    """An undecided one has a `reason`, and `advice` says it in a sentence or two."""

    verdict: Verdict
    reason: Reason = Reason.NONE
    advice: str = ""


def decide(method: Method, scores: np.ndarray, threshold: float | None, probe: Scan, candidate: Scan) -> Decision:
    """The verdict on a probe with `scores` against the scans that it may be, of which `candidate` fits best.

    A probe beyond the threshold is a stranger only if the method rules all those scans out.
    """
    if threshold is None:
        advice = "As it is set, this method only ranks. To decide, measure a threshold on your scans, or use robust."
        return Decision(Verdict.UNDECIDED, Reason.NO_THRESHOLD, advice)
    scores = scores[np.isfinite(scores)]
    if scores.min() <= threshold:
        return Decision(Verdict.MATCH)
    poor = _poor(probe, "The probe") or _poor(candidate, f"The gallery scan {candidate.name}")
    if method.rules_out(scores, good=not poor):
        return Decision(Verdict.STRANGER)
    advice = "The faces are alike, but not enough to be sure. Scan again from the front, with the face at rest."
    return poor or Decision(Verdict.UNDECIDED, Reason.TOO_CLOSE, advice)


def _poor(scan: Scan, name: str) -> Decision | None:
    quality = scan.quality or scan.face().quality
    assert quality is not None
    # The worse fault is named: 1.5 mm of noise is about as bad as half the face missing.
    noisy, unseen = quality.noise_mm / NOISY_MM, (PARTIAL_SHARE / max(quality.coverage, 0.01)) ** 2
    if max(noisy, unseen) < 1:
        return None
    if noisy > unseen:
        advice = f"{name} has {quality.noise_mm:.1f} mm of noise. Scan from closer, or fuse several frames."
        return Decision(Verdict.UNDECIDED, Reason.TOO_NOISY, advice)
    advice = f"{name} shows {quality.coverage:.0%} of the face. Scan it from the front, with nothing in the way."
    return Decision(Verdict.UNDECIDED, Reason.TOO_LITTLE_SEEN, advice)
