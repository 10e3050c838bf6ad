"""What the names of files and folders say of a scan. A scan is neutral only if they say so."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from facelab.core.formats.frgc import FrgcMetadata
from facelab.core.formats.scans import scan_stem

_EXPRESSION = re.compile(
    "neutral|smil(e|ing)|happy|happiness|laugh(ing)?|grin|sad(ness)?|angry|anger|surprised?|disgust(ed)?|fear(ful)?"
    "|contempt|frown|pout|pucker|kiss|puff(ed|y)?|inflated|deflated|wink|squint|open|(mouth|jaw)[ _-]?open"
    "|open[ _-]?mouth|eyes[ _-]?(closed|shut)|(brows?|eyebrows?)[ _-]?(up|raised?)|(cheeks?)[ _-]?puff(ed)?",
    re.IGNORECASE,
)
_SUBJECT_EXPRESSION = re.compile(rf"(?:(.+?)[ _.-]+)??({_EXPRESSION.pattern})(?:[ _.-]*\(?\d+\)?)?", re.IGNORECASE)
_ROLE_FOLDER = re.compile(r"(control|gallery|probe)s?", re.IGNORECASE)
# Folders that sort scans by something other than whose they are.
_OTHER_FOLDER = re.compile(
    r"(scans?|mesh(es)?|models?|data|raw|clean(ed)?|cropped|exports?|obj|ply|stl|3d|train(ing)?|test|(fe)?males?|men"
    r"|women|patients|cases|pre|post|before|after|baseline|follow[ _-]?up|\d{4}-\d\d(-\d\d)?"
    r"|(visit|session|sitting|time(point)?|t|day|week|month|year|batch|site|set|group|take)[ _-]?\d+)",
    re.IGNORECASE,
)
_FILLER = re.compile(r"(scan|face|head|mesh|model|capture|front(al)?|left|right)?[\d _-]*", re.IGNORECASE)
_BOSPHORUS = re.compile(r"(bs\d{3})_([A-Z]+)_([A-Z0-9]+)_\d+")
_BOSPHORUS_CATEGORIES = {
    "N": "neutral", "E": "emotion", "LFAU": "lower face", "UFAU": "upper face", "CAU": "combined",
    "YR": "yaw", "PR": "pitch", "CR": "cross", "O": "occlusion", "IGN": "ignored",
}  # fmt: skip
_BU_3DFE = re.compile(r"([FM]\d{4})_(NE|AN|DI|FE|HA|SA|SU)0(\d)[A-Z]{2}(?:_(?:F3D|RAW))?")
_BU_EXPRESSIONS = {
    "NE": "neutral", "AN": "anger", "DI": "disgust", "FE": "fear", "HA": "happy", "SA": "sadness", "SU": "surprise",
}  # fmt: skip
_FRGC = re.compile(r"(\d{5})d\d+")


def infer_labels(
    paths: Sequence[Path], root: Path | None = None, frgc: FrgcMetadata | None = None
) -> list[dict[str, str]]:
    """For each scan its subject, expression, role and attributes, as far as known. Folders count below `root`."""
    frgc = frgc or FrgcMetadata()
    folders = [path.relative_to(root).parts[:-1] if root else () for path in paths]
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
        stem = scan_stem(path)
        if known := _FRGC.fullmatch(stem):
            labels |= {"subject": known[1], **frgc.labels(path, stem)}
        else:
            labels |= _from_database_name(stem) or _from_plain_name(stem, labels.get("subject", ""))
        found.append(labels)
    return found


def _folder_subjects(paths: Sequence[Path], folders: Sequence[tuple[str, ...]]) -> list[str]:
    """A folder is one person's if there are several, and the names in it could not be those of different people."""
    owners = [next((name for name in names if not _sorts_scans(name)), "") for names in folders]
    stems: dict[str, set[str]] = defaultdict(set)
    for owner, path in zip(owners, paths, strict=True):
        stems[owner].add(scan_stem(path))

    def is_anonymous(stem: str, owner: str) -> bool:
        rest = _EXPRESSION.sub("", stem).strip(" _.-")
        return owner.lower() in stem.lower() or bool(_FILLER.fullmatch(rest) or _OTHER_FOLDER.fullmatch(rest))

    people = {
        name for name, own in stems.items() if name and (len(own) == 1 or all(is_anonymous(s, name) for s in own))
    }
    return [owner if owner in people and len(people) > 1 else "" for owner in owners]


def _sorts_scans(folder: str) -> bool:
    return folder == ".." or any(pattern.fullmatch(folder) for pattern in (_EXPRESSION, _ROLE_FOLDER, _OTHER_FOLDER))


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
        sex = "female" if stem[0] == "F" else "male"
        return {"subject": name[1], "expression": _BU_EXPRESSIONS[name[2]], "intensity": name[3], "sex": sex}
    return {}


def _from_plain_name(stem: str, owner: str) -> dict[str, str]:
    """subject_expression. In a subject's folder, a name that is not theirs (scan_smile) does not make another."""
    if not (name := _SUBJECT_EXPRESSION.fullmatch(stem)) or re.search(r"(?i)(\b|_)(non|not)$", name[1] or ""):
        return {}
    labels = {"expression": re.sub("[ -]", "_", name[2].lower())}
    subject = re.sub(r"^([A-Za-z]+\d{2,})_\d$", r"\1", name[1] or "")  # a take's number: s012_3_smile
    if subject and not (owner and (_FILLER.fullmatch(subject) or owner.lower() in subject.lower())):
        labels["subject"] = subject
    return labels
