"""Finding the face in a scan's file, from its size the file's units, and choosing among several faces."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from facelab.core.detection.face import FoundFace
from facelab.core.detection.search import find_faces
from facelab.core.errors import BadFileError, NoFaceError
from facelab.core.formats.units import MM_PER_UNIT, units_from_extent, units_from_face
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.thumbnails import thumbnail
from facelab.core.geometry.transform import Transform
from facelab.core.project.records import ScanInfo
from facelab.core.study.scan import Scan
from facelab.core.study.study import Study

_SAME_FACE_MM = 50.0  # between the middles of two findings


class Search(NamedTuple):
    """The `faces` on a mesh in its file's coordinates, the clearest first, or else the likely `cause` of none."""

    faces: tuple[FoundFace, ...] = ()
    cause: str = ""

    @property
    def best(self) -> FoundFace | None:
        return self.faces[0] if self.faces else None

    @property
    def in_a_row(self) -> list[FoundFace]:
        """The faces from left to right, for somebody who stands before them. Users number them so, from 1."""
        return sorted(self.faces, key=lambda face: self.faces[0].view(face.landmarks)[:, 0].mean())

    def only(self, number: int) -> "Search":
        """With just the face of that number in the row."""
        if not 1 <= number <= len(self.faces):
            raise BadFileError(
                f"face {number} was asked for, but the number of faces found in it is {len(self.faces)}."
            )
        return Search((self.in_a_row[number - 1],))

    def in_millimetres(self, info: ScanInfo) -> FoundFace | None:
        """The clearest face, on the scan as jobs see it."""
        return self.best and self.best.moved(Transform(scale=info.mm_per_unit))


def search(mesh: Mesh, units: str) -> Search:
    """Searches a mesh in its file's coordinates, whose `units` are empty if unknown."""
    length = MM_PER_UNIT.get(units, 1.0)
    try:
        faces = find_faces(mesh if length == 1 else mesh.with_vertices(length * mesh.vertices), millimetres=bool(units))
    except NoFaceError as error:
        return Search(cause=str(error).removeprefix("No face found. "))
    return Search(tuple(face.moved(Transform(scale=1 / length)) for face in faces))


def framed(info: ScanInfo, mesh: Mesh, found: FoundFace | Transform | None, units: str) -> ScanInfo:
    """`info` with the frame of what was `found` and, unless `units` are given, those that its size tells.

    A transform takes the file's coordinates to the face frame at the average size.
    """
    frame, size = (found.frame, found.apparent_size) if isinstance(found, FoundFace) else (found, 1.0)
    if units:
        mm_per_unit = MM_PER_UNIT[units]
    else:
        units, mm_per_unit = units_from_face(frame.scale, size) if frame else units_from_extent(mesh)
    rows = tuple(frame.matrix[:3].ravel().tolist()) if frame else None
    return replace(info, units=units, mm_per_unit=mm_per_unit, found_frame=rows)


def search_scan(scan: Scan) -> Search:
    """Searches a scan of a project, as it is trimmed now."""
    info, mesh = scan.info, scan.mesh
    return search(mesh.with_vertices(mesh.vertices / info.mm_per_unit), info.units if info.sized else "")


def portraits(scan: Scan, found: Search) -> list[bytes]:
    """A small PNG of each face, in the order of the row."""
    to_file = Transform(scale=1 / scan.info.mm_per_unit)
    return [thumbnail(scan.mesh, scan.appearance, face.frame @ to_file) for face in found.in_a_row]


def choose_face(study: Study, scan_id: int, face: FoundFace) -> list[str]:
    """Makes a face that `search_scan` found the scan's own. Proposals on another one go. Returns notes for the user."""
    scan = study.scan(scan_id)
    old, centre = scan.info, face.landmarks.mean(axis=0)
    if old.found and np.linalg.norm(old.found(centre) - face.frame(centre)) < _SAME_FACE_MM:
        return []
    new = framed(old, scan.mesh, face, old.units if old.sized else "")
    with study.project.transaction():
        study.project.update_scan(scan_id, units=new.units, mm_per_unit=new.mm_per_unit, found_frame=new.found_frame)
        for landmarks in study.project.landmark_sets(scan_id):
            study.project.save_landmarks(scan_id, landmarks.settled(), use=False)
    return ["Points that were placed or imported stay where they are. Clear any on the other face."] * bool(old.settled)


def find_face_again(study: Study, scan_id: int) -> list[str]:
    """Searches a scan as it is trimmed now, and stores what is found. Returns notes for the user."""
    old, mesh = study.project.info(scan_id), study.scan(scan_id).mesh
    mesh, units = mesh.with_vertices(mesh.vertices / old.mm_per_unit), old.units if old.sized else ""
    if (face := search(mesh, units).best) is None and units and old.frame is None:  # they may have been a guess
        face, units = search(mesh, "").best, ""
    if face is None:
        study.project.update_scan(scan_id, found_frame=None)
        return ["No face is found in what is left."] if old.frame else []
    new = framed(old, mesh, face, units)
    study.project.update_scan(scan_id, units=new.units, mm_per_unit=new.mm_per_unit, found_frame=new.found_frame)
    return ["A face is now found in it." + f" From its size, its units are {new.units}." * (new.units != old.units)]
