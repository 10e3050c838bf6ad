"""A small study of the demo's patients, built once. With seven, a paired map's p would be right at 0.05."""

import shutil
from functools import cache

import facelab
from facelab.core.workflows.demo import write_demo_scans


@cache
def _built(base):
    manifest = write_demo_scans(base / "patients", people=0, controls=0, patients=9, spacing=2.5)
    facelab.import_scans(base / "clinic.h5", manifest)
    facelab.register(base / "clinic.h5")
    return base / "clinic.h5"


def clinic_in(folder, tmp_path_factory):
    """A copy of the project, with its templates fitted."""
    return shutil.copy(_built(tmp_path_factory.getbasetemp()), folder / "clinic.h5")
