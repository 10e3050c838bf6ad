"""Finding the face in a scan's file, and from its size the file's units."""

from dataclasses import replace
from typing import NamedTuple

from facelab.core.detection.face import FoundFace
from facelab.core.detection.search import find_faces
from facelab.core.errors import NoFaceError
from facelab.core.formats.units import MM_PER_UNIT, units_from_extent, units_from_face
from facelab.core.geometry.mesh import Mesh
from facelab.core.geometry.transform import Transform
from facelab.core.project.records import ScanInfo


class Search(NamedTuple):
    """The `faces` on a mesh in its file's coordinates, the clearest first, or else the likely `cause` of none."""

    faces: tuple[FoundFace, ...] = ()
    cause: str = ""

    @property
    def best(self) -> FoundFace | None:
        return self.faces[0] if self.faces else None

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
