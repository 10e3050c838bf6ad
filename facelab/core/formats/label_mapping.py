"""From other people's names of landmarks to FaceLab's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from facelab.core.errors import BadFileError
from facelab.core.formats.numberings import Detected, names_by_order
from facelab.core.formats.points.specimen import Specimen
from facelab.core.formats.tables import name_key
from facelab.core.landmarks.synonyms import label_for
from facelab.core.wording import first_few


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
                f"Kept as extra landmarks under their own names or numbers: {first_few(unknown)}. "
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
