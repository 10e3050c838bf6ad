"""The tables that tell geomorph which points slide and which are pairs. Points count from 1."""

from collections.abc import Sequence

from facelab.core.formats.tables import table_text
from facelab.core.landmarks.labels import side_sign
from facelab.core.landmarks.schemes import Scheme
from facelab.core.landmarks.semilandmarks import Curve, Patch

SLIDERS, SURFACES, PAIRS = ENDINGS = ("_sliders.csv", "_surfaces.csv", "_pairs.csv")
_OFF_MIDLINE = 6.0  # mm on the average face


def tables(labels: Sequence[str], scheme: Scheme) -> dict[str, str]:
    """The tables that have rows, by their endings: `gpagen`'s curves and surfaces, `bilat.symmetry`'s pairs."""
    number = {label: index for index, label in enumerate(labels, 1)}
    chains = [group.chain for group in scheme.groups.values() if isinstance(group, Curve)]
    triples = [triple for chain in chains for triple in zip(chain, chain[1:], chain[2:], strict=False)]
    patches = [group for group in scheme.groups.values() if isinstance(group, Patch)]
    found: dict[str, tuple[list[str], Sequence[Sequence[str]]]] = {
        SLIDERS: (["before", "slide", "after"], [triple for triple in triples if triple[1] not in scheme.labels]),
        SURFACES: (["surface"], [[label] for patch in patches for label in patch.labels]),
        PAIRS: (["right", "left"], scheme.pairs(labels)),
    }
    return {
        ending: table_text(header, numbered)
        for ending, (header, rows) in found.items()
        if (numbered := [[number[label] for label in row] for row in rows if number.keys() >= {*row}])
    }


def unpaired(labels: Sequence[str], scheme: Scheme) -> list[str]:
    """The points, curves and patches off the midline with no pair among the labels; geomorph puts them on it."""
    alone = set(labels).difference(*scheme.pairs(labels))

    def is_lateral(label: str) -> bool:
        return bool(side_sign(label)) or (label in scheme.reference and abs(scheme.reference[label][0]) > _OFF_MIDLINE)

    groups = [group for group in scheme.groups.values() if len(group.labels) > 1 and alone.issuperset(group.labels)]
    points = [label for label in labels if label in alone and label not in scheme.semilandmarks and is_lateral(label)]
    return points + [group.label for group in groups if any(map(is_lateral, group.points))]
