"""The names that other people give to landmarks."""

import re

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
