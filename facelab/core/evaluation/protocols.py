"""Which scans are compared with which, and the guards against choices that flatter a result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.evaluation.pair_files import PairTable, ScanNames, read_pair_table, read_scan_list
from facelab.core.evaluation.scores import NameKey, Pairs, Sample, natural_order, same
from facelab.core.formats.dates import date_heading, read_dates
from facelab.core.formats.naming import capture_of, uncropped_twins
from facelab.core.wording import first_few

PROTOCOLS = {
    "roles": "Gallery and probes as their roles give them",
    "first-neutral": "Each subject's first neutral scan is the gallery; all other scans are probes",
    "all-against-all": "Every scan against every other, without self-pairs",
    "open-set": "Every fourth gallery subject is withheld, so that its probes come from a stranger",
}
AUTO = "auto"  # stands for the one that `suited_protocol` names
_File = Path | str | None


@dataclass(frozen=True, eq=False)
class Protocol:
    """One of `PROTOCOLS`, or `AUTO`. Lists of names replace its gallery or probes; a `mask` says which pairs count."""

    name: str = "roles"
    gallery: Sequence[str] | None = None
    probes: Sequence[str] | None = None
    mask: PairTable | None = None
    files: tuple[_File, ...] = field(default=(), compare=False)  # that it was read from, which no output may replace

    def __post_init__(self) -> None:
        if self.name not in (*PROTOCOLS, AUTO):
            raise FaceLabError(f"There is no protocol '{self.name}'. Choose from {', '.join(PROTOCOLS)}.")
        if any(isinstance(part, str | Path) for part in (self.gallery, self.probes, self.mask)):
            raise FaceLabError("A protocol takes lists of names. To read them from files, use Protocol.from_files.")

    @classmethod
    def from_files(
        cls, name: str = AUTO, gallery: _File = None, probes: _File = None, mask: _File = None
    ) -> "Protocol":
        """From files that list the gallery and the probes, and a CSV file of the pairs that count."""
        lists = [read_scan_list(path) if path else None for path in (gallery, probes)]
        return cls(name, lists[0], lists[1], read_pair_table(mask) if mask else None, (gallery, probes, mask))

    @property
    def by_roles(self) -> bool:
        return self.name == "roles" and self.gallery is None and self.probes is None and self.mask is None

    def __str__(self) -> str:
        parts = {"gallery from a list": self.gallery, "probes from a list": self.probes, "pairs from a mask": self.mask}
        given = [text for text, part in parts.items() if part is not None]
        if self.mask is None and len(given) < 2:
            given.insert(0, PROTOCOLS.get(self.name, "The roles, or each subject's first neutral scan as the gallery"))
        return "; ".join(given).capitalize()


def suited_protocol(roles: Iterable[str]) -> str:
    """For scans with these roles: by roles if there is a gallery, and else the usual protocol that needs none."""
    return "roles" if "gallery" in roles else "first-neutral"


def choose_pairs(protocol: Protocol, samples: Sequence[Sample]) -> Pairs:
    """The protocol's pairs among a project's scans, less those that would flatter the figures."""
    warnings: list[str] = []
    probes, gallery = _sides(protocol, samples, warnings)
    if not gallery and protocol.name != "roles" and not any(sample.subject for sample in samples):
        raise FaceLabError("No scan has a subject, so there is no gallery to evaluate. Give the scans their subjects.")
    if not probes or not gallery:
        raise FaceLabError(
            f"There {'are no probes' if gallery else 'is no gallery'} to evaluate. Give the scans their subjects and "
            "roles, or choose a protocol that needs no roles: first-neutral or all-against-all."
        )
    _refuse_lookalike_subjects([*probes, *gallery])
    pairs = Pairs(tuple(probes), tuple(gallery), np.ones((len(probes), len(gallery)), bool), tuple(warnings))
    if protocol.mask is not None:
        counted = np.nan_to_num(protocol.mask.aligned(pairs, ScanNames(samples))) != 0
        pairs = _warned(replace(pairs, counted=counted), "Ranks are among the pairs in the mask only.")
        pairs = _without(pairs, ~counted.any(1), "they are in no pair of the mask")
    pairs = _without(pairs, [not probe.subject for probe in pairs.probes], "they have no subject")
    pairs = _without_controls(pairs, [sample for sample in samples if sample.role == "control"])
    pairs = _without_copies(pairs, expect_self_pairs=protocol.name == "all-against-all")
    return _checked(_without_one_capture(pairs))


def _sides(protocol: Protocol, samples: Sequence[Sample], warnings: list[str]) -> tuple[list[Sample], list[Sample]]:
    names = ScanNames(samples)
    pool = [sample for sample in samples if sample.role != "control"]
    has_roles = any(sample.role == "gallery" for sample in pool)
    by_roles = protocol.name == "roles" or (protocol.name == "open-set" and has_roles)
    if protocol.gallery is not None:
        gallery = names.find_all(protocol.gallery, "the gallery list")
    elif protocol.mask is not None:
        gallery = names.find_all(protocol.mask.gallery, protocol.mask.name)
    elif protocol.name == "all-against-all":
        gallery = [sample for sample in pool if sample.subject]  # an unlabelled scan could be anybody's
    else:
        gallery = (
            [sample for sample in pool if sample.role == "gallery"] if by_roles else _first_neutral(pool, warnings)
        )

    if protocol.probes is not None:
        probes = names.find_all(protocol.probes, "the probe list")
    elif protocol.mask is not None:
        probes = names.find_all(protocol.mask.probes, protocol.mask.name)
    elif protocol.name == "all-against-all":
        probes = pool
    elif by_roles and has_roles:
        probes = [sample for sample in pool if sample.role == "probe"]
    else:
        enrolled = {sample.name for sample in gallery}
        probes = [sample for sample in pool if sample.name not in enrolled]

    if protocol.mask is None:
        gallery = gallery if protocol.gallery is not None else _one_file_a_capture(gallery, "gallery scans", warnings)
        probes = probes if protocol.probes is not None else _one_file_a_capture(probes, "probes", warnings)
    if protocol.name == "open-set":
        withheld = set(sorted({sample.subject for sample in gallery})[1::4])
        gallery = [sample for sample in gallery if sample.subject not in withheld]
    return probes, gallery


def _one_file_a_capture(samples: list[Sample], side: str, warnings: list[str]) -> list[Sample]:
    """Two files of one capture would count as two trials, and narrow the intervals. Adds to `warnings`."""
    twins = uncropped_twins([sample.file_name or sample.name for sample in samples])
    if names := [sample.name for sample, twin in zip(samples, twins, strict=True) if twin]:
        reason = "the _F3D file of the same capture counts"
        warnings.append(f"{len(names):,} of the {side} are left out because {reason}: {first_few(names)}.")
    return [sample for sample, twin in zip(samples, twins, strict=True) if not twin]


def _first_neutral(samples: Sequence[Sample], warnings: list[str]) -> list[Sample]:
    """Each subject's earliest neutral scan; the first by name if their dates do not tell. Adds to `warnings`."""
    samples = sorted((sample for sample in samples if sample.subject), key=lambda sample: natural_order(sample.name))
    neutral = [sample for sample in samples if sample.expression.casefold() == "neutral"]
    if not neutral and (neutral := [sample for sample in samples if not sample.expression]):
        warnings.append("No scan is labelled neutral, so the gallery has each subject's first scan with no expression.")
    texts = {sample.name: sample.attributes.get(date_heading(sample.attributes) or "", "") for sample in samples}
    dates, by_subject = read_dates(texts.values()), defaultdict(list)
    for sample in neutral:
        by_subject[sample.subject].append(sample)

    gallery, doubtful = [], []
    for subject, scans in by_subject.items():
        readings = zip(*(dates[texts[scan.name]] for scan in scans), strict=True)
        earliest = {reading.index(min(reading)) if all(reading) else None for reading in readings}
        first = earliest.pop() if len(earliest) == 1 else None
        gallery.append(scans[first or 0])
        if first is None and len(scans) > 1 and any(texts[scan.name] for scan in scans):
            doubtful.append(subject)
    if doubtful:
        warnings.append(
            f"The dates of {first_few(doubtful)} are missing, unreadable, or could have the day or the month first, so "
            "their gallery scans are the first by name. Write each date as 2024-06-03."
        )
    return gallery


def _refuse_lookalike_subjects(samples: Sequence[Sample]) -> None:
    """A slip in a subject's name would turn a miss into a stranger, and the right person into an impostor."""
    spellings: dict[NameKey, str] = {}
    for subject in dict.fromkeys(sample.subject for sample in samples):
        other = spellings.setdefault(natural_order(subject.strip()), subject)
        if other != subject:
            raise FaceLabError(
                f"The subjects '{other}' and '{subject}' differ only in case, spaces or leading zeros. "
                "Give them one name if they are one person, and clearly different names if not."
            )


def _without(pairs: Pairs, dropped: Sequence[bool] | np.ndarray, reason: str) -> Pairs:
    dropped = np.asarray(dropped, bool)
    names = [probe.name for probe, drop in zip(pairs.probes, dropped, strict=True) if drop]
    if not names:
        return pairs
    if dropped.all():
        raise FaceLabError(f"None of the probes can be evaluated: {reason} ({first_few(names)}).")
    warning = f"{len(names):,} of the probes are left out because {reason}: {first_few(names)}."
    probes = tuple(probe for probe, drop in zip(pairs.probes, dropped, strict=True) if not drop)
    return Pairs(probes, pairs.gallery, pairs.counted[~dropped], (*pairs.warnings, warning))


def _without_controls(pairs: Pairs, controls: Sequence[Sample]) -> Pairs:
    """Left out for every method, also those that learn nothing, so that all are compared on the same probes."""
    subjects = {control.subject for control in controls}
    surfaces = {control.surface for control in controls} - {""}
    subjects |= {sample.subject for sample in (*pairs.probes, *pairs.gallery) if sample.surface in surfaces}
    subjects.discard("")
    if enrolled := sorted(subjects & {sample.subject for sample in pairs.gallery}):
        pairs = _warned(pairs, f"These control subjects are also in the gallery: {first_few(enrolled)}.")
    reason = "their subjects are in the control group, whose expressions the models learn; use other people as controls"
    return _without(pairs, [probe.subject in subjects for probe in pairs.probes], reason)


def _without_copies(pairs: Pairs, expect_self_pairs: bool) -> Pairs:
    copies = pairs.counted & same(
        [probe.surface or probe.name for probe in pairs.probes], [scan.surface or scan.name for scan in pairs.gallery]
    )
    if not copies.any():
        return pairs
    genuine = pairs.genuine
    found = [(pairs.probes[row], pairs.gallery[column]) for row, column in np.argwhere(copies)]
    found = [(probe, scan) for probe, scan in found if probe.name != scan.name or not expect_self_pairs]
    pairs = replace(pairs, counted=pairs.counted & ~(copies & genuine))
    if twins := [f"{probe.name} and {scan.name}" for probe, scan in found if probe.subject == scan.subject]:
        pairs = _warned(
            pairs, f"The same file is both probe and gallery, so these pairs are left out: {first_few(twins)}."
        )
    if mixed := [f"{probe.name} and {scan.name}" for probe, scan in found if probe.subject != scan.subject]:
        pairs = _warned(pairs, f"The same file stands under two subjects; check their labels: {first_few(mixed)}.")
    if expect_self_pairs:
        return pairs
    reason = "their subjects' only gallery scan is the same file as the probe; use a second scan of each person"
    return _without(pairs, genuine.any(1) & ~(genuine & ~copies).any(1), reason)


def _without_one_capture(pairs: Pairs) -> Pairs:
    """Two files that were made from one capture would match whatever the method, so they are no genuine pair."""
    probes, gallery = ([capture_of(s.file_name or s.name) for s in side] for side in (pairs.probes, pairs.gallery))
    if not (twins := pairs.genuine & same(probes, gallery)).any():
        return pairs
    names = [f"{pairs.probes[row].name} and {pairs.gallery[column].name}" for row, column in np.argwhere(twins)]
    pairs = replace(pairs, counted=pairs.counted & ~twins)
    pairs = _warned(pairs, f"These are the same capture, so they are not counted as a pair: {first_few(names)}.")
    reason = "their subjects' only gallery scan is of the same capture"
    return _without(pairs, twins.any(1) & ~pairs.genuine.any(1), reason)


def _checked(pairs: Pairs) -> Pairs:
    genuine = pairs.genuine
    mated = genuine.any(1)
    if not mated.any():
        raise FaceLabError("No probe's subject has another scan in the gallery. Check the scans' subjects.")
    if not (pairs.counted & ~genuine).any():
        raise FaceLabError("Every pair shows the same person, so no error can be measured. Add other people's scans.")
    if unnamed := [scan.name for scan in pairs.gallery if not scan.subject]:
        pairs = _warned(pairs, f"These gallery scans have no subject and count as other people: {first_few(unnamed)}.")
    if not mated.all():
        strangers = sorted({pairs.probes[row].subject for row in np.flatnonzero(~mated)})
        pairs = _warned(
            pairs,
            f"{(~mated).sum():,} of the probes are strangers', with no scan of their subject in the gallery "
            f"({first_few(strangers)}). They count as impostors and in the open-set figure, not in rank-1.",
        )
    return pairs


def _warned(pairs: Pairs, warning: str) -> Pairs:
    return replace(pairs, warnings=(*pairs.warnings, warning))
