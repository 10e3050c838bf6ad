"""What jobs over many scans share, and describing a project."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from facelab.core.errors import ProjectError
from facelab.core.geometry.colour import face_colours
from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.geometry.raster import rasterize
from facelab.core.geometry.transform import Transform
from facelab.core.project.store import Project

THUMBNAIL_SIZE = 96


@dataclass(frozen=True)
class Batch:
    """The outcome of a job that goes on past a bad scan or file."""

    done: list[int] = field(default_factory=list)  # scan ids
    failures: list[str] = field(default_factory=list)  # each names its scan or file, and the cause
    notes: list[str] = field(default_factory=list)  # what the user should know of those that worked


def select_scans(project: Project, names: Iterable[str] = (), subjects: Iterable[str] = ()) -> list[int]:
    """The ids of the named scans and of all scans of the subjects."""
    ids = [project.find(name).id for name in names]
    for subject in subjects:
        if not (theirs := [scan.id for scan in project.scans if subject and scan.subject == subject]):
            raise ProjectError(f"{project.path.name} has no subject {subject!r}.")
        ids += theirs
    return list(dict.fromkeys(ids))


def info(project: Project) -> dict[str, Any]:
    """The project's scans and runs, as JSON can hold them."""
    shown = ("name", "subject", "expression", "role", "vertices", "triangles", "units", "attributes")
    scans = [
        {name: getattr(scan, name) for name in shown}
        | {"face_found": scan.frame is not None, "landmarks": len(scan.settled), "unreviewed": len(scan.proposed)}
        for scan in project.scans
    ]
    runs = [
        {"id": run.id, "method": run.method, "settings": run.settings, "created": run.created}
        | {"probes": len(run.probes), "gallery": len(run.gallery)}
        for run in project.runs
    ]
    return {"scans": scans, "runs": runs}


def thumbnail(mesh: Mesh, appearance: Appearance, frame: Transform | None) -> bytes:
    """A small PNG of the face from the front; with no `frame` (mesh to face frame), of the whole mesh from +z."""
    size = THUMBNAIL_SIZE
    points = frame(mesh.vertices) if frame else mesh.vertices
    low, high = points[:, :2].min(0), points[:, :2].max(0)
    centre, width = (np.array([0, 8]), 210) if frame else ((low + high) / 2, 1.05 * max((high - low).max(), 1e-9))
    _, seen = rasterize(points, mesh.faces, tuple(centre - width / 2), width / size, (size, size))
    covered = seen[::-1] >= 0
    faces = seen[::-1][covered]
    normals = mesh.vertex_normals[mesh.faces[faces]].sum(1) @ (frame or Transform()).rotation.T
    normals *= np.sign(normals[:, 2:]) / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
    light = np.clip(normals @ [-0.3, 0.4, 0.87], 0, 1)[:, None]
    colours = face_colours(mesh, appearance, faces)
    pixels = np.zeros((size, size, 4), np.uint8)
    pixels[covered, :3] = (0.25 + 0.75 * light) * [222, 205, 190] if colours is None else (0.6 + 0.4 * light) * colours
    pixels[covered, 3] = 255
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
