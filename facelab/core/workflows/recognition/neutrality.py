"""Whether a gallery scan is neutral, as the papers' methods take it to be."""

import numpy as np

from facelab.core.errors import FaceLabError
from facelab.core.project.records import NEUTRAL
from facelab.core.study.scan import Scan
from facelab.core.template.model import face_template

# mm. Tuned on simulated heads, where neutral faces stay under 1.8 and smiles exceed 3.3; a slight frown can pass.
_LEAST_EXPRESSION = 2.5


def expression_warning(scan: Scan) -> str:
    """A sentence if the scan is labelled with an expression, or its shape shows one; else empty."""
    if scan.info.expression not in ("", NEUTRAL):
        return f"The gallery scan {scan.name} is not neutral ({scan.info.expression})."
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
