"""From other people's names of landmarks to FaceLab's labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from facelab.core.errors import BadFileError
from facelab.core.formats.numberings import Detected, names_by_order
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.reading import some
from facelab.core.formats.tables import name_key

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


@dataclass(frozen=True)
class Vocabulary:
    """A project's `labels`, and the user's own `mapping` from a file's names to them (empty leaves a point out).

    `orders` are those in which FaceLab exports the labels, and so in which it may meet them without their names.
    """

    labels: Sequence[str]
    orders: Sequence[Sequence[str]] = ()
    mapping: Mapping[str, str] = field(default_factory=dict)

    def mapping_for(self, found: Specimen, detected: Detected | None = None) -> tuple[dict[str, str], list[str]]:
        """For each name in a file the label to store it under, and remarks. A name that is not known stays as it is."""
        mapping, order = self._by_name(found), ""
        if not mapping:
            mapping, order = names_by_order(found, self.orders, detected)
        chosen = {name: label for name, label in self.mapping.items() if name in found.labels}
        if len(labels := list(filter(None, chosen.values()))) != len(set(labels)):
            raise BadFileError("two of its points are mapped to one label. Give each its own.")
        mapping = {name: label for name, label in mapping.items() if name not in chosen and label not in labels}
        remarks = [f"Points named by their places in {order} order: {len(mapping)}."] if order and mapping else []
        mapping |= chosen
        if unknown := [name for name in found.labels if name not in mapping]:
            remarks.append(
                f"Kept as extra landmarks under their own names or numbers: {some(unknown)}. "
                "To name them, map them in the import dialog or with --map."
            )
        taken = set(mapping.values())
        mapping |= {name: f"{name}_2" if name in taken else name for name in unknown}
        return {name: mapping[name] for name in found.labels}, remarks

    def _by_name(self, found: Specimen) -> dict[str, str]:
        by_key = {name_key(label): label for label in self.labels if not label.isdigit()}
        exact = {name: by_key.get(name_key(name)) for name in found.labels}
        mapping = {name: name if name in self.labels else label for name, label in exact.items() if label}
        for name in found.labels:
            if name not in mapping and (label := label_for(name)):
                mapping[name] = label
        # Of two names for one point, such as nasion and sellion, the one that is its label or else the first has it.
        holders: dict[str, str] = {}
        for name in sorted(mapping, key=lambda name: mapping[name] != name):
            holders.setdefault(mapping[name], name)
        return {name: label for label, name in holders.items()}


def relabelled(found: Specimen, mapping: Mapping[str, str]) -> Specimen:
    """Labels that are mapped to nothing are left out, and those not mentioned stay."""
    new = {name: label for name in found.labels if (label := mapping.get(name, name))}
    return replace(
        found,
        labels=tuple(new.values()),
        points={new[name]: point for name, point in found.points.items() if name in new},
        semi=frozenset(new[name] for name in found.semi if name in new),
        coded=frozenset(new[name] for name in found.coded if name in new),
    )
