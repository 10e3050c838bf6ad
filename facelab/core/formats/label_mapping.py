"""From other people's names and numberings of landmarks to FaceLab's labels."""

import re
from collections.abc import Sequence
from dataclasses import replace

from facelab.core.formats.placing import fits_a_face, swap_sides
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.reading import some
from facelab.core.formats.tables import name_key
from facelab.core.landmarks.labels import FIDUCIALS, LOWER_LIP, UPPER_LIP

# A label that ends in "_" takes a side. The words of a name may come in any order.
_NAMES = {
    "eye_outer_": "exocanthion, ex, exo, ectocanthion, eye outer, lateral canthus, outer canthus, eye lateral",
    "eye_inner_": "endocanthion, en, endo, entocanthion, eye inner, medial canthus, inner canthus, eye medial",
    "mouth_": "cheilion, chelion, ch, mouth, lip, commissure, oral commissure, labial commissure",
    "nasion": "nasion, n, na, sellion, se, nose root, nasal root",
    "nose_tip": "pronasale, prn, pn, nose tip, nosetip, nasal tip",
    "subnasale": "subnasale, subnasal, sn, nose base",
    "chin": "pogonion, pg, pog, chin, chin middle",
    "lip_upper_3": "labiale superius, labrale superius, ls, upper lip outer middle, upper lip middle",
    "lip_lower_3": "labiale inferius, labrale inferius, li, lower lip outer middle, lower lip middle",
    "philtrum_": "crista philtri, christa philtri, cph",
    "glabella": "glabella, g",
    "alare_": "alare, al, nose peak",
    "subalare_": "subalare, sbal",
    "columella": "columella, cm",
    "stomion": "stomion, sto",
    "sublabiale": "sublabiale, sl",
    "menton": "menton, me, gnathion, gn",
    "zygion_": "zygion, zy",
    "tragion_": "tragion, t",
    "gonion_": "gonion, go",
}
_BY_WORDS = {frozenset(name.split()): label for label, names in _NAMES.items() for name in names.split(", ")}
_SAME = {"philtrum_right": "lip_upper_2", "philtrum_left": "lip_upper_4"}
_SIDES = dict.fromkeys(("right", "r", "rt", "dx", "dexter"), "right")
_SIDES |= dict.fromkeys(("left", "l", "lt", "sx", "sin", "sinister"), "left")
_FILLERS = {"corner", "of", "the", "soft", "tissue", "point"}

# The numbers, from 1, of FaceLab's points in schemes that are known by their count.
_IBUG = dict(zip((37, 40, 43, 46, 28, 31, 34, 49, 55, 9), (*FIDUCIALS, "chin"), strict=True))
_IBUG |= dict(zip((50, 51, 52, 53, 54, 60, 59, 58, 57, 56), (*UPPER_LIP, *LOWER_LIP), strict=True))
_BU_3DFE = dict(zip((5, 1, 9, 13, 49, 55), (*FIDUCIALS[:4], *FIDUCIALS[7:]), strict=True))
_BU_3DFE |= dict(zip((50, 51, 52, 53, 54, 60, 59, 58, 57, 56), (*UPPER_LIP, *LOWER_LIP), strict=True))
_MENPO_GROUPS = {"leyebrow": 1, "reyebrow": 2, "nose": 3, "leye": 4, "reye": 5, "mouth": 6}
_MENPO_GROUPS |= {"lefteyebrow": 1, "righteyebrow": 2, "lefteye": 4, "righteye": 5}
_NUMBERINGS = {68: ("iBUG-68", _IBUG), 83: ("BU-3DFE", _BU_3DFE), 84: ("BU-3DFE", _BU_3DFE | {84: "nose_tip"})}


def label_for(name: str) -> str | None:
    """FaceLab's label for a name such as "Exocanthion (R)", "ex_r" or "leftMouthCorner"."""
    for text in (name, re.sub(r"\([^()]{2,}\)", "", name)):  # "Pronasale (prn)"
        words = set(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())) - _FILLERS
        if len(words) == 1 and frozenset(words) not in _BY_WORDS and len(word := min(words)) > 2:
            words = {word[:-1], word[-1]} if frozenset([word[:-1]]) in _BY_WORDS else {word[0], word[1:]}  # "exr"
        sides = {_SIDES[word] for word in words if word in _SIDES}
        label = _BY_WORDS.get(frozenset(words - _SIDES.keys()))
        if label and len(sides) == label.endswith("_"):
            label += "".join(sides)
            return _SAME.get(label, label)
    return None


def propose_mapping(found: Specimen, known: Sequence[str]) -> tuple[dict[str, str], str]:
    """For each label in the file, the one to store it under (empty to leave it out), and a remark if one is due.

    `known` are the project's labels, in the order it exports them. Unknown names are kept as they are.
    """
    by_key = {name_key(label): label for label in known}
    exact = {name: name if name in known else by_key.get(name_key(name)) for name in found.labels}
    mapping = {name: label for name, label in exact.items() if label}
    for name in found.labels:
        if name not in mapping and (label := label_for(name)):
            mapping[name] = label
    if not mapping and (numbered := _by_number(found, known)):
        return numbered

    # Of two names for one point, such as nasion and sellion, the one that is its label or else the first has it.
    holders: dict[str, str] = {}
    for name in sorted(mapping, key=lambda name: mapping[name] != name):
        holders.setdefault(mapping[name], name)
    mapping = {name: label for label, name in holders.items()}
    unknown = [name for name in found.labels if name not in mapping]
    remark = f"Names that FaceLab does not know are kept as extra landmarks: {some(unknown)}." if unknown else ""
    return {name: mapping.get(name, name) for name in found.labels}, remark


def _by_number(found: Specimen, order: Sequence[str]) -> tuple[dict[str, str], str] | None:
    """A numbering is believed only if the points, so named, have the shape of a face."""
    count = len(found.labels)
    choices = [_NUMBERINGS[count]] if count in _NUMBERINGS else []
    choices += [("FaceLab", dict(enumerate(order, 1)))] if count <= len(order) else []
    # menpo's files may list iBUG's groups in any order.
    names = sorted(found.labels, key=lambda name: _MENPO_GROUPS.get(name.rpartition("_")[0].replace("_", ""), 0))
    for title, numbers in choices:
        mapping = {name: numbers.get(number, "") for number, name in enumerate(names, 1)}
        landmarks = relabelled(found, mapping).landmarks
        if count >= len(FIDUCIALS) and (fits_a_face(landmarks) or fits_a_face(swap_sides(landmarks))):
            return mapping, f"The points have no names that FaceLab knows, and were taken to be in {title} order."
    return None


def relabelled(found: Specimen, mapping: dict[str, str]) -> Specimen:
    """Labels that are mapped to nothing are left out, and those not mentioned stay."""
    new = {name: label for name in found.labels if (label := mapping.get(name, name))}
    return replace(
        found,
        labels=tuple(new.values()),
        points={new[name]: point for name, point in found.points.items() if name in new},
        semi=frozenset(new[name] for name in found.semi if name in new),
    )
