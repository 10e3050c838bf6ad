"""What happened to each probe: its rank, its genuine scores and its impostor scores."""

from dataclasses import dataclass, fields

import numpy as np

from facelab.core.evaluation.scores import Pairs, codes


@dataclass(frozen=True, eq=False)
class Trials:
    """Every array has a row a probe. Scores are distances; rows of them are sorted and padded with NaN.

    A genuine pair that failed is kept as infinity, so it is rejected at any threshold. An impostor pair that failed
    is dropped: counting it as a correct rejection would lower the false-accept rate.
    """

    subjects: np.ndarray  # a number for the probe's subject
    genuine: np.ndarray
    impostors: np.ndarray
    ranks: np.ndarray  # among gallery subjects, from 1, behind every tie; infinity if failed; NaN for a stranger
    failed: np.ndarray  # the probe has no score at all
    mate: np.ndarray  # column of the nearest gallery scan of the right person, or -1
    rival: np.ndarray  # column of the nearest gallery scan of anybody else, or -1

    @classmethod
    def from_scores(cls, pairs: Pairs, scores: np.ndarray) -> "Trials":
        """`scores` is (probes, gallery); anything but a finite number is a failure."""
        is_genuine, scored = pairs.genuine, np.isfinite(scores) & pairs.counted
        mated = is_genuine.any(1)
        genuine, mate = _genuine_rows(scores, is_genuine, scored)

        impostors = np.where(scored & ~is_genuine, scores, np.inf)
        rival = impostors.argmin(1)
        rival[np.isinf(impostors.min(1))] = -1
        ahead = (_nearest_by_subject(impostors, codes([s.subject for s in pairs.gallery])) <= genuine[:, :1]).sum(1)
        ranks = np.where(mated, np.where(np.isfinite(genuine[:, 0]), ahead + 1.0, np.inf), np.nan)
        impostors.sort(1)
        impostors[np.isinf(impostors)] = np.nan
        subjects = codes([s.subject for s in pairs.probes])
        return cls(subjects, genuine, impostors, ranks, ~scored.any(1), mate, rival)

    @property
    def mated(self) -> np.ndarray:
        """The probes whose subject is in the gallery. The others are strangers."""
        return ~np.isnan(self.ranks)

    def select(self, rows: np.ndarray) -> "Trials":
        return Trials(*(getattr(self, part.name)[rows] for part in fields(self)))


def _genuine_rows(scores: np.ndarray, is_genuine: np.ndarray, scored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each probe's genuine scores in order, and the column of the first."""
    rows, columns = np.nonzero(is_genuine)
    values = np.where(scored[rows, columns], scores[rows, columns], np.inf)
    order = np.lexsort((values, rows))
    place = np.arange(len(rows)) - np.searchsorted(rows, rows)
    genuine = np.full((len(scores), place.max(initial=0) + 1), np.nan)
    genuine[rows, place] = values[order]
    mate = np.full(len(scores), -1)
    mate[rows[place == 0]] = columns[order][place == 0]
    return genuine, mate


def _nearest_by_subject(scores: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Several gallery scans of one subject are one candidate."""
    order = np.argsort(subjects, kind="stable")
    starts = np.flatnonzero(np.diff(subjects[order], prepend=-1))
    return scores if len(starts) == len(subjects) else np.minimum.reduceat(scores.take(order, 1), starts, 1)
