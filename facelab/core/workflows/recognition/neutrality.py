"""Whether a gallery scan is neutral, as the papers' methods take it to be."""

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.project.records import NEUTRAL
from facelab.core.study.scan import Scan
from facelab.core.template.model import face_template

# mm. Tuned on simulated heads. Neutral ones of a kind that the template never saw reach 3.8, as the action units take
# up some of their shape, so only a strong expression can be told.
_LEAST_EXPRESSION = 4.0


def expression_warning(scan: Scan) -> str:
    """A sentence if the scan is labelled with an expression, or is unlabelled and shows a strong one; else empty."""
    if expression := scan.info.expression:
        return "" if expression == NEUTRAL else f"The gallery scan {scan.name} is not neutral ({expression})."
    try:
        size = _expression_size(scan)
    except FaceLabError:
        return ""
    return f"The gallery scan {scan.name} does not look neutral." if size > _LEAST_EXPRESSION else ""


def _expression_size(scan: Scan) -> float:
    """The RMS motion in mm that the fitted action units give the middle of the face. Shut eyes do not count."""
    template = face_template()
    counted = [not name.startswith("eye") for name in template.unit_names]
    motion = np.tensordot(scan.template.expression * counted, template.unit_shapes[:, template.regions["face"]], 1)
    return float(np.sqrt((motion**2).sum(1).mean()))
