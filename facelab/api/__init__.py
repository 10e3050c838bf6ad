"""The commands as Python functions, under the same words.

Each takes the project as a path or as an open `Project`, and scans by name. Lengths are millimetres. Bad input raises a
`FaceLabError` whose message names the cause. A batch goes on past a bad scan, and names it in a warning and in its
result's `failures`. Long jobs take `progress`, a function that is called with the stage, the steps done and the steps
in all.
"""

from facelab.api.annotation import add_measurement, check, detect, landmarks, measure, remove_measurement
from facelab.api.evaluation import evaluate, experiment, forget_threshold, measure_threshold
from facelab.api.exchange import convert, export, import_landmarks, import_scans
from facelab.api.expression import neutralise, synthesize, transfer_errors
from facelab.api.morphometry import (
    add_region,
    asymmetry,
    compare,
    comparisons,
    forget_comparison,
    remove_region,
    shape,
    z_scores,
)
from facelab.api.projects import demo, info, remove
from facelab.api.recognition import fuse, identify, match, verify
from facelab.api.registration import fitted_template, register
from facelab.api.schemes import add_curve, add_patch, add_point, configurations, edit_scheme, remove_from_scheme, scheme
from facelab.api.trimming import trim, trim_vertices
from facelab.core.errors import BadFileError, FaceLabError, LandmarkError, NoFaceError, ProjectError, SaveError
from facelab.core.evaluation.protocols import Protocol
from facelab.core.landmarks.sets import Landmark, LandmarkSet
from facelab.core.matching.protocol import Comparison, Face, Method, setting
from facelab.core.project.store import Project

__all__ = [
    "BadFileError",
    "Comparison",
    "Face",
    "FaceLabError",
    "Landmark",
    "LandmarkError",
    "LandmarkSet",
    "Method",
    "NoFaceError",
    "Project",
    "ProjectError",
    "Protocol",
    "SaveError",
    "add_curve",
    "add_measurement",
    "add_patch",
    "add_point",
    "add_region",
    "asymmetry",
    "check",
    "compare",
    "comparisons",
    "configurations",
    "convert",
    "demo",
    "detect",
    "edit_scheme",
    "evaluate",
    "experiment",
    "export",
    "fitted_template",
    "forget_comparison",
    "forget_threshold",
    "fuse",
    "identify",
    "import_landmarks",
    "import_scans",
    "info",
    "landmarks",
    "match",
    "measure",
    "measure_threshold",
    "neutralise",
    "register",
    "remove",
    "remove_from_scheme",
    "remove_measurement",
    "remove_region",
    "scheme",
    "setting",
    "shape",
    "synthesize",
    "transfer_errors",
    "trim",
    "trim_vertices",
    "verify",
    "z_scores",
]
