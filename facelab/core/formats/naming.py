"""What the names of files and folders say of a scan. A scan is neutral only if they say so."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from facelab.core.formats.frgc import FrgcMetadata
from facelab.core.formats.reading import composed
from facelab.core.formats.scans import scan_stem

_EXPRESSION = re.compile(
    "neutral|smil(e|ing)|happy|happiness|laugh(ing)?|grin|sad(ness)?|angry|anger|surprised?|disgust(ed)?|fear(ful)?"
    "|contempt|frown|pout|pucker|kiss|puff(ed|y)?|inflated|deflated|wink|squint|open|(mouth|jaw)[ _-]?open"
    "|open[ _-]?mouth|eyes[ _-]?(closed|shut)|(brows?|eyebrows?)[ _-]?(up|raised?)|(cheeks?)[ _-]?puff(ed)?",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"(?:pre|post)(?:[ _-]?(?:op|operative|surgery|treatment|tx))?|before|after|baseline|follow[ _-]?up"
    r"|(?:no[ _-]?)?(?:sun)?glasses|(?:visit|session|sitting|timepoint|day|week|month|year)[ _-]?\d+"
    r"|(?<=[ _.-])(?:t\d\d?|\d+[ _-]?(?:days?|weeks?|months?|years?)|mask|beard|hat|scarf)",
    re.IGNORECASE,
)
_TAKE = r"[ _.-]*+(?:\(?\d++\)?|(?<=[ _.-])(?:(?:f|frame|take)\d++|depth))(?![^ _.-])"  # says nothing of the face
_LABEL = re.compile(rf"(?:(?P<condition>{_CONDITION.pattern})|{_EXPRESSION.pattern})(?![a-z])", re.IGNORECASE)
_ANY_LABEL = rf"(?>(?:{_CONDITION.pattern}|{_EXPRESSION.pattern})(?![a-z]))"
_SUBJECT_LABELS = re.compile(
    rf"(?:(?P<subject>.*?)[ _.-]+)??(?P<labels>{_ANY_LABEL}(?:[ _.-]+{_ANY_LABEL}|{_TAKE})*+)", re.IGNORECASE
)
_ROLE_FOLDER = re.compile(r"(control|gallery|probe)s?", re.IGNORECASE)
# Folders that sort scans by something other than whose they are.
_OTHER_FOLDER = re.compile(
    r"(scans?|mesh(es)?|models?|data|raw|clean(ed)?|cropped|exports?|obj|ply|stl|3d|depth|train(ing)?|test|(fe)?males?|men"
    r"|women|patients|cases|pre|post|before|after|baseline|follow[ _-]?up|\d{4}-\d\d(-\d\d)?"
    r"|(visit|session|sitting|time(point)?|t|day|week|month|year|batch|site|set|group|take)[ _-]?\d+)",
    re.IGNORECASE,
)
_FILLER_WORDS = "scan|face|head|mesh|model|capture|frame|front(al)?|left|right"
_FILLER = re.compile(rf"({_FILLER_WORDS})?[\d _-]*", re.IGNORECASE)
_BOSPHORUS = re.compile(r"(bs\d{3})_([A-Z]+)_([A-Z0-9]+)_\d+")
_BOSPHORUS_CATEGORIES = {
    "N": "neutral", "E": "emotion", "LFAU": "lower face", "UFAU": "upper face", "CAU": "combined",
    "YR": "yaw", "PR": "pitch", "CR": "cross", "O": "occlusion", "IGN": "ignored",
}  # fmt: skip
_BU_3DFE = re.compile(r"([FM]\d{4})_(NE|AN|DI|FE|HA|SA|SU)0(\d)[A-Z]{2}(?:_(?:F3D|RAW))?", re.IGNORECASE)
_BU_EXPRESSIONS = {
    "NE": "neutral", "AN": "anger", "DI": "disgust", "FE": "fear", "HA": "happy", "SA": "sadness", "SU": "surprise",
}  # fmt: skip
_FRGC = re.compile(r"(\d{5})d\d+", re.IGNORECASE)


def infer_labels(
    paths: Sequence[Path], root: Path | None = None, frgc: FrgcMetadata | None = None
) -> list[dict[str, str]]:
    """For each scan its subject, expression, role and attributes, as far as known. Folders count below `root`."""
    frgc = frgc or FrgcMetadata()
    folders = [tuple(map(composed, path.relative_to(root).parts[:-1])) if root else () for path in paths]
    owners = _folder_subjects(paths, folders)
    found = []
    for path, names, owner in zip(paths, folders, owners, strict=True):
        labels = {"subject": owner} if owner else {}
        for name in names:
            if role := _ROLE_FOLDER.fullmatch(name):
                # With no gallery beside it, "controls" is more likely an arm of a clinical study.
                labels |= {"role": role[1].lower()} if _has_gallery(root) else {}
            elif _EXPRESSION.fullmatch(name):
                labels["expression"] = name.lower()
            elif _CONDITION.fullmatch(f"_{name}", 1):
                labels["condition"] = _word(name)
        stem = composed(scan_stem(path))
        if known := _FRGC.fullmatch(stem):
            labels |= {"subject": known[1], **frgc.labels(path, stem.lower())}
        else:
            labels |= _from_database_name(stem) or _from_plain_name(stem, labels.get("subject", ""))
        found.append(labels)
    subjects = {labels["subject"] for labels in found if "subject" in labels}
    return [
        labels if "subject" in labels else labels | _from_known_subject(composed(scan_stem(path)), subjects)
        for path, labels in zip(paths, found, strict=True)
    ]


def capture_of(name: str) -> str:
    """What the files that were made from one capture share, as BU-3DFE's _RAW and _F3D do; empty for other names."""
    found = _BU_3DFE.search(name)
    return "".join(found.groups()).upper() if found else ""


def uncropped_twins(names: Sequence[str]) -> list[bool]:
    """For each name, whether it is a _RAW file of BU-3DFE whose capture is among them as _F3D too."""
    kinds = [(capture_of(name), found[0][-4:].upper() if (found := _BU_3DFE.search(name)) else "") for name in names]
    cropped = {capture for capture, kind in kinds if kind == "_F3D"}
    return [kind == "_RAW" and capture in cropped for capture, kind in kinds]


def _folder_subjects(paths: Sequence[Path], folders: Sequence[tuple[str, ...]]) -> list[str]:
    """A folder is one person's if there are several, and the names in it could not be those of different people."""
    owners = [next((name for name in names if not _sorts_scans(name)), "") for names in folders]
    stems: dict[str, set[str]] = defaultdict(set)
    for owner, path in zip(owners, paths, strict=True):
        stems[owner].add(composed(scan_stem(path)))

    def is_anonymous(stem: str, owner: str) -> bool:
        rest = re.sub("(?i)depth", "", _EXPRESSION.sub("", _LABEL.sub("", stem))).strip(" _.-")
        return owner.lower() in stem.lower() or bool(_FILLER.fullmatch(rest) or _OTHER_FOLDER.fullmatch(rest))

    people = {
        name for name, own in stems.items() if name and (len(own) == 1 or all(is_anonymous(s, name) for s in own))
    }
    return [owner if owner in people and len(people) > 1 else "" for owner in owners]


def _sorts_scans(folder: str) -> bool:
    return folder == ".." or any(pattern.fullmatch(folder) for pattern in (_LABEL, _ROLE_FOLDER, _OTHER_FOLDER))


def _has_gallery(root: Path | None) -> bool:
    return root is not None and any((root / name).is_dir() for name in ("gallery", "Gallery"))


def _from_database_name(stem: str) -> dict[str, str]:
    if (name := _BOSPHORUS.fullmatch(stem)) and name[2] in _BOSPHORUS_CATEGORIES:
        subject, kind, detail = name.groups()
        labels = {"subject": subject, "category": _BOSPHORUS_CATEGORIES[kind]}
        if kind in ("N", "E"):
            return labels | {"expression": "neutral" if kind == "N" else detail.lower()}
        # The names of turned and covered faces say nothing of their expression.
        return labels | {"expression" if kind.endswith("AU") else "condition": f"{kind}_{detail}".lower()}
    if name := _BU_3DFE.fullmatch(stem):
        subject, expression, intensity = map(str.upper, name.groups())
        sex = "female" if subject[0] == "F" else "male"
        return {"subject": subject, "expression": _BU_EXPRESSIONS[expression], "intensity": intensity, "sex": sex}
    return {}


def _from_plain_name(stem: str, owner: str) -> dict[str, str]:
    """A subject, then an expression, conditions or both. In a subject's folder, scan_smile does not make another."""
    name = _SUBJECT_LABELS.fullmatch(text := f"_{stem}" if owner else stem)
    if not name or re.search(r"(?i)(\b|_)(non|not)$", subject := (name["subject"] or "").removeprefix("_")):
        return {}
    words = list(_LABEL.finditer(text, name.start("labels")))
    labels = {
        "expression": "_".join(_word(word[0]) for word in words if not word["condition"]),
        "condition": "_".join(_word(word[0]) for word in words if word["condition"]),
    }
    subject = re.sub(r"^([A-Za-z]+\d{2,})_\d$", r"\1", subject)  # a take's number: s012_3_smile
    if not (owner and (_FILLER.fullmatch(subject) or owner.lower() in subject.lower())):
        labels["subject"] = subject
    return {name: value for name, value in labels.items() if value}


def _from_known_subject(stem: str, subjects: Collection[str]) -> dict[str, str]:
    """A name that starts with another scan's subject is that subject's too, and the rest is its condition."""
    for gap in reversed(list(re.finditer(r"[ _.-]+", stem))):
        if (subject := stem[: gap.start()]) in subjects and not re.fullmatch(_FILLER_WORDS, subject.lower()):
            rest = stem[gap.start() :]
            is_take = re.fullmatch(f"(?i)(?:{_TAKE})+", rest)
            return {"subject": subject} | ({} if is_take else {"condition": _word(rest.strip(" _.-"))})
    return {}


def _word(text: str) -> str:
    return re.sub("[ -]", "_", text.lower())
