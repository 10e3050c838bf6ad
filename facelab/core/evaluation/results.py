"""One method's scores under one protocol, with all that is read from them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.breakdowns import groups
from facelab.core.evaluation.metrics import STANDARD_FAR, Figures, Rate, measure
from facelab.core.evaluation.paired import Difference, paired_test
from facelab.core.evaluation.scores import Pairs, Sample, codes
from facelab.core.evaluation.trials import Trials
from facelab.core.lazy import cached_property
from facelab.core.wording import first_few

_FEW_SUBJECTS = 10
_MOST_CAUSES = 5
_GROUP_RANKS = 20  # a break-down may have thousands of groups, so their CMCs stop here


@dataclass(frozen=True, slots=True)
class Basis:
    """What a rate rests on besides each pair's two surfaces. None is not known.

    Scores are `normalised` if they depend on the rest of the gallery. The counts are of the scans that were matched
    with landmarks that people or a data set gave.
    """

    normalised: bool | None = None
    probes_with_given_landmarks: int | None = None
    gallery_with_given_landmarks: int | None = None

    def __str__(self) -> str:
        scores = {
            True: "Normalised by the gallery, unlike a single claim",
            False: "Not normalised by the gallery",
            None: "Normalisation not known",
        }[self.normalised]
        probes, gallery = self.probes_with_given_landmarks, self.gallery_with_given_landmarks
        if probes is None or gallery is None:
            return f"{scores}; source of landmarks not known."
        if not probes and not gallery:
            return f"{scores}; all landmarks detected."
        return f"{scores}; given landmarks on {_counted(probes, 'probe')} and {_counted(gallery, 'gallery scan')}."


def basis_note(named: Iterable[tuple[str, Basis]]) -> str:
    """What some results rest on: said once if it is the same for all, and else by name."""
    names = defaultdict(list)
    for name, basis in dict.fromkeys(named):
        names[basis].append(name)
    return " ".join(f"{', '.join(each)}: {basis}" if len(names) > 1 else str(basis) for basis, each in names.items())


def _counted(count: int, noun: str) -> str:
    return f"{f'{count:,}' if count else 'no'} {noun}{'s' * (count > 1)}"


@dataclass(frozen=True, slots=True)
class Origin:
    """Where scores came from: a stored run of a method, or another program's file."""

    name: str
    basis: Basis = Basis()
    settings: Mapping[str, Any] = field(default_factory=dict)
    run_id: int | None = None
    failures: Mapping[str, str] = field(default_factory=dict)  # why, by scan name
    notes: tuple[str, ...] = ()
    controls: str = ""  # whose expressions the method learned, if it learns any


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one mated probe fared. `mate` and `rival` are the nearest gallery scans of the right and a wrong person."""

    row: int
    probe: Sample
    rank: int | None  # None if the right person could not be scored
    mate: Sample
    mate_score: float
    rival: Sample | None
    rival_score: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`scores` is (probes, gallery) float64: lower is more alike, NaN is a failure."""

    origin: Origin
    protocol: str
    pairs: Pairs
    scores: np.ndarray
    far: float
    trials: Trials
    figures: Figures
    _breakdowns: dict[str, dict[str, Figures]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls, origin: Origin, protocol: str, pairs: Pairs, scores: np.ndarray, far: float = STANDARD_FAR
    ) -> "Evaluation":
        scores = np.asarray(scores, float)
        trials = Trials.from_scores(pairs, scores)
        candidates = int(codes([scan.subject for scan in pairs.gallery]).max()) + 1
        return cls(origin, protocol, pairs, scores, far, trials, measure(trials, candidates))

    @property
    def name(self) -> str:
        return self.origin.name

    def figures_of(self, rows: np.ndarray) -> Figures:
        """Of some probes, against the whole gallery and with thresholds of their own."""
        assert self.figures.cmc is not None  # a protocol always has mated probes
        return measure(self.trials.select(rows), min(len(self.figures.cmc.rates), _GROUP_RANKS))

    def breakdown(self, by: str) -> dict[str, Figures]:
        if by not in self._breakdowns:
            self._breakdowns[by] = {name: self.figures_of(rows) for name, rows in groups(self.pairs.probes, by).items()}
        return self._breakdowns[by]

    def against(self, other: "Evaluation") -> dict[str, Difference]:
        """The paired test: this result's rates less those of another on the same pairs, by their names in JSON."""
        if not self.has_pairs_of(other):
            raise FaceLabError("A paired test needs two evaluations of the same probes and gallery.")
        return paired_test((self.trials, self.figures), (other.trials, other.figures), self.far)

    def has_pairs_of(self, other: "Evaluation") -> bool:
        ours, theirs = (
            [(s.name, s.subject) for s in (*each.pairs.probes, *each.pairs.gallery)] for each in (self, other)
        )
        return ours == theirs and np.array_equal(self.pairs.counted, other.pairs.counted)

    def outcome(self, row: int) -> Outcome:
        rank, mate, rival = self.trials.ranks[row], self.trials.mate[row], self.trials.rival[row]
        return Outcome(
            row,
            self.pairs.probes[row],
            int(rank) if np.isfinite(rank) else None,
            self.pairs.gallery[mate],
            float(self.scores[row, mate]),
            self.pairs.gallery[rival] if rival >= 0 else None,
            float(self.trials.impostors[row, 0]),
        )

    def misses(self, but_right_with: "Evaluation | None" = None) -> list[Outcome]:
        """The probes not ranked first, worst first; or only those that another method gets right."""
        missed = self.trials.ranks > 1
        if but_right_with is not None:
            missed &= but_right_with.trials.ranks == 1
        rows = np.flatnonzero(missed)
        return [self.outcome(int(row)) for row in rows[np.argsort(-self.trials.ranks[rows], kind="stable")]]

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What a reader must know before quoting the figures."""
        return (
            *self.pairs.warnings,
            *self._gallery_warnings(),
            *self._size_warnings(),
            *(f"{self.name}: {text}" for text in self._own_warnings()),
        )

    def as_dict(self) -> dict[str, Any]:
        """For JSON. Rates are fractions; one that the probes cannot give is None."""
        return {
            "method": self.name,
            **_figures_as_dict(self.figures, self.far),
            "gallery": len(self.pairs.gallery),
            "protocol": self.protocol,
            "normalised_by_gallery": (basis := self.origin.basis).normalised,
            "probes_with_given_landmarks": basis.probes_with_given_landmarks,
            "gallery_with_given_landmarks": basis.gallery_with_given_landmarks,
            "settings": dict(self.origin.settings),
            "control_group": self.origin.controls or None,
            "warnings": list(self.warnings),
        }

    def _gallery_warnings(self) -> list[str]:
        enrolled = (scan for scan in self.pairs.gallery if scan.role == "gallery")
        names = [scan.name for scan in enrolled if scan.expression not in ("", "neutral")]
        text = (
            f"{len(names):,} of the gallery's scans are not neutral, as the papers' methods assume: {first_few(names)}."
        )
        return [text] if names else []

    def _size_warnings(self) -> list[str]:
        figures, found = self.figures, []
        for far in sorted({STANDARD_FAR, self.far}):
            if figures.roc and not figures.roc.rate_at(far).resolved:
                found.append(
                    f"{figures.roc.impostor_count:,} impostor pairs are too few to measure a false-accept rate of "
                    f"{100 * far:g}%, which needs {np.ceil(1 / far):,.0f}. The verification rate given is that with no "
                    "false accept; more pairs would probably lower it."
                )
        if figures.open_set and (rate := figures.open_set_rate) and not rate.resolved:
            found.append(
                f"{figures.open_set.impostor_count:,} strangers' probes are too few to let in 1% of them. "
                "The open-set rate given is that with none let in."
            )
        if figures.subjects < _FEW_SUBJECTS:
            found.append(f"With probes of fewer than {_FEW_SUBJECTS} subjects, the intervals are only a rough guide.")
        return found

    def _own_warnings(self) -> list[str]:
        found = list(self.origin.notes)
        if failed := [self.pairs.probes[row].name for row in np.flatnonzero(self.trials.failed)]:
            found.append(f"{len(failed):,} of the probes have no scores and count as misses: {first_few(failed)}.")
        if self.figures.roc and (tied := self.figures.roc.tied_at(self.far)) > 0.01:
            found.append(
                f"{tied:.0%} of the genuine scores equal impostor scores at the threshold for {100 * self.far:g}% "
                "FAR. No threshold can part them, so they count as rejected."
            )
        lacking = self.pairs.counted & ~np.isfinite(self.scores) & ~self.trials.failed[:, None]
        if count := np.count_nonzero(lacking):
            scans = [self.pairs.gallery[column].name for column in np.flatnonzero(lacking.any(0))]
            found.append(
                f"{count:,} pairs of probes that did not fail have no score, at the gallery scans {first_few(scans)}. "
                "Genuine ones count as misses; impostor ones are left out, which makes ranking easier."
            )
        causes = defaultdict(list)
        for name in dict.fromkeys(scan.name for scan in (*self.pairs.probes, *self.pairs.gallery)):
            if name in self.origin.failures:
                causes[self.origin.failures[name]].append(name)
        return found + [f"{first_few(names)}: {cause}" for cause, names in islice(causes.items(), _MOST_CAUSES)]


Degraded = Sequence[tuple[str, Evaluation]]
"""One method's results by degradation, starting with the probes as they are."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """What a report shows: methods on the same pairs, what to break them down by, and their degradation studies."""

    evaluations: Sequence[Evaluation]
    by: Sequence[str] = ()
    degraded: Sequence[Degraded] = ()

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for each in self.evaluations for warning in each.warnings))

    def as_dict(self) -> dict[str, Any]:
        """For JSON: the first method's figures, with any others, and their paired tests, under `compared`."""
        degraded = {steps[0][1].name: steps for steps in self.degraded}
        first, *others = (
            each.as_dict()
            | {"by": {by: _by_name(each.breakdown(by).items(), each.far) for by in self.by}}
            | {"degraded": _by_name(((name, step.figures) for name, step in degraded.get(each.name, ())), each.far)}
            for each in self.evaluations
        )
        for figures, each in zip(others, self.evaluations[1:], strict=True):
            tested = each.against(self.evaluations[0])
            figures["against_first"] = {name: asdict(difference) for name, difference in tested.items()}
        return first | {"compared": others}


def _by_name(named: Iterable[tuple[str, Figures]], far: float) -> dict[str, Any]:
    return {name: _figures_as_dict(figures, far) for name, figures in named}


def named_rates(figures: Figures, far: float) -> dict[str, Rate | None]:
    return {
        "rank1": figures.rank1,
        **{f"vr_at_far_{each:g}": figures.verification_rate(each) for each in (STANDARD_FAR, far)},
        "eer": figures.eer,
        "open_set_rank1_at_fpir_0.01": figures.open_set_rate,
    }


def _figures_as_dict(figures: Figures, far: float) -> dict[str, Any]:
    rates = named_rates(figures, far)
    return {
        **{name: rate and rate.value for name, rate in rates.items()},
        "probes": figures.probes,
        "failed": figures.failed,
        "strangers": figures.strangers,
        "subjects": figures.subjects,
        "genuine_pairs": figures.roc and figures.roc.genuine_count,
        "impostor_pairs": figures.roc and figures.roc.impostor_count,
        "intervals": {name: asdict(rate) for name, rate in rates.items() if rate},
    }
