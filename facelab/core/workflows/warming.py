"""Having the code of jobs compiled and loaded ahead, so that nobody waits for it."""

from pathlib import Path

import numpy as np

from facelab.core.geometry.thinning import cluster
from facelab.core.progress import Progress
from facelab.core.project.records import ScanInfo
from facelab.core.simulation.face import make_face
from facelab.core.study.scan import UnstoredScan
from facelab.core.workflows.demo import write_demo_scans


def warm_up(progress: Progress) -> None:
    """Annotates a small made-up face."""
    mesh, _, landmarks = make_face(spacing=4)
    scan = UnstoredScan(ScanInfo("made up"), mesh, landmarks=landmarks)
    for step in (scan.all_landmarks, scan.detected, lambda: scan.quality):
        progress("", 0, 0)
        step()


def write_rehearsal_scans(folder: Path) -> None:
    """A small study with its manifest, and the noisy point cloud `cloud.xyz`, for jobs to be compiled on."""
    write_demo_scans(folder, people=2, controls=0, probes=2, patients=3, spacing=2.5)
    points = cluster(make_face(1, spacing=2)[0], 2.0).mesh.vertices
    np.savetxt(folder / "cloud.xyz", np.random.default_rng(0).normal(points[points[:, 2] > -90], [0, 0, 1]))
