"""One small surface in every scan format, written by other libraries where one can."""

import gzip
import struct

import numpy as np
from PIL import Image

from facelab.core.formats.scans import read_scan

ROWS, COLUMNS = 6, 7
_row, _column = np.indices((ROWS, COLUMNS))
GRID = np.dstack([_column * 1.5 - 4, 10 - _row * 1.25, (_row * _column) / 16 - 900])  # top row first
VERTICES = GRID.reshape(-1, 3)
_index = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)
QUADS = np.dstack([_index[:-1, :-1], _index[1:, :-1], _index[1:, 1:], _index[:-1, 1:]]).reshape(-1, 4)
FACES = QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
UV = np.dstack([_column / 8, 1 - _row / 8]).reshape(-1, 2)
COLOURS = np.dstack([_row * 40, _column * 40, _row * _column + 9]).reshape(-1, 3).astype(np.uint8)


def lines(pattern, rows):
    return "".join(pattern.format(*row) + "\n" for row in np.asarray(rows).tolist())


def original_indices(mesh):
    gaps = np.linalg.norm(mesh.vertices[:, None] - VERTICES, axis=2)
    assert gaps.min(axis=1).max() < 1e-3
    return gaps.argmin(axis=1)


def wound(faces):
    return sorted(tuple(np.roll(face, -face.argmin())) for face in faces)


def is_the_sample(mesh):
    return len(mesh.vertices) == len(VERTICES) and wound(original_indices(mesh)[mesh.faces]) == wound(FACES)


def read_text(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return read_scan(folder / name)


def picture(path, colour="red"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (4, 4), colour).save(path)
    return path.read_bytes()


def abs_text(grid=GRID, valid=None):
    valid = np.ones(grid.shape[:2], bool) if valid is None else valid
    planes = [valid.astype(int), *np.where(valid, np.moveaxis(grid, -1, 0), -999999.0)]
    header = f"{len(grid)} rows\n{grid.shape[1]} columns\npixels (flag X Y Z):\n"
    return header + "".join(" ".join(map(str, plane.ravel())) + "\n" for plane in planes)


def bnt_bytes(valid=True):
    cells = np.where(np.atleast_3d(valid), np.dstack([GRID, UV.reshape(ROWS, COLUMNS, 2) * [1, -1] + [0, 1]]), -1e9)
    planes = np.moveaxis(cells[::-1], -1, 0)
    return struct.pack("<HHdH5sI", ROWS, COLUMNS, -1e9, 5, b"a.png", planes.size) + planes.astype("<f8").tobytes()


def mixed_ply(order):
    """Quads and triangles, with a property after the list, so that records differ in length."""
    polygons = [*QUADS[:-1].tolist(), *FACES[-2:].tolist()]
    header = (
        f"ply\nformat binary_{'big' if order == '>' else 'little'}_endian 1.0\nelement vertex {len(VERTICES)}\n"
        f"property double x\nproperty double y\nproperty double z\nelement face {len(polygons)}\n"
        "property list uchar ushort vertex_index\nproperty float quality\nend_header\n"
    )
    records = b"".join(struct.pack(f"{order}B{len(each)}Hf", len(each), *each, 0.5) for each in polygons)
    return header.encode() + VERTICES.astype(f"{order}f8").tobytes() + records


_UNMOVED = (VERTICES[:, [1, 0, 2]] * [1, -1, 1] + [0, 0, 900]) / 2
VRML = f"""#VRML V2.0 utf8
# a comment with a [ bracket
DEF Scan Transform {{ translation 0 0 -900 rotation 0 0 1 {np.pi / 2} scale 2 2 2 children [
  Shape {{ appearance Appearance {{ material Material {{ diffuseColor 1 1 1 }}
    texture ImageTexture {{ url "skin.png" }} }}
    geometry IndexedFaceSet {{ solid FALSE
      coord DEF Points Coordinate {{ point [ {lines("{} {} {},", _UNMOVED)} ] }}
      texCoord TextureCoordinate {{ point [ {lines("{} {},", UV[::-1])} ] }}
      texCoordIndex [ {lines("{}, {}, {}, {}, -1,", len(UV) - 1 - QUADS)} ]
      coordIndex [ {lines("{}, {}, {}, {}, -1,", QUADS)} ] }} }} ] }}
"""
OBJ = lines("v {} {} {}", VERTICES) + lines("vt {} {}", UV) + lines("f {0}/{0} {1}/{1} {2}/{2} {3}/{3}", QUADS + 1)


def write_all(folder):
    """Names say what else a file holds: colours, or a texture."""
    import pyvista
    import trimesh
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    picture(folder / "skin.png")
    coloured = trimesh.Trimesh(VERTICES, FACES, vertex_colors=COLOURS, process=False)
    for name in ("colours.ply", "colours.obj", "colours.glb", "binary.stl", "plain.off"):
        coloured.export(folder / name)
    coloured.export(folder / "colours_text.ply", encoding="ascii")
    coloured.export(folder / "text.stl", file_type="stl_ascii")
    visual = trimesh.visual.TextureVisuals(UV, image=Image.open(folder / "skin.png"))
    scene, turn = trimesh.Scene(), trimesh.transformations.euler_matrix(0.3, 0.2, 1) @ np.diag([2, 2, 2, 1])
    turned = trimesh.transform_points(VERTICES, np.linalg.inv(turn))
    scene.add_geometry(trimesh.Trimesh(turned, FACES, visual=visual, process=False), transform=turn)
    scene.export(folder / "texture.glb")
    scene.export(folder / "texture_webp.glb", extension_webp=True)
    for name, content in trimesh.exchange.gltf.export_gltf(scene).items():
        (folder / name.replace("model", "texture")).write_bytes(content)

    surface = pyvista.PolyData.from_regular_faces(VERTICES, QUADS)
    surface.point_data["depth"], surface.point_data["RGB"] = VERTICES[:, 2], COLOURS
    surface.active_texture_coordinates = UV.astype(np.float32)
    writers = {}
    for version in (42, 51):
        for binary in (False, True):
            writer = writers[f"texture_colours_{version}_{binary}.vtk"] = vtkPolyDataWriter(file_version=version)
            writer.SetFileType(1 + binary)
    for mode, encoded, compressor in ((0, 0, 0), (1, 0, 0), (1, 0, 1), (2, 0, 0), (2, 0, 1), (2, 1, 0), (2, 1, 1)):
        writer = writers[f"texture_colours_{mode}{encoded}{compressor}.vtp"] = vtkXMLPolyDataWriter(data_mode=mode)
        writer.SetEncodeAppendedData(encoded)
        writer.SetCompressorType(compressor)
        writer.SetBlockSize(256)
    for name, writer in writers.items():
        writer.SetInputData(surface)
        writer.SetFileName(str(folder / name))
        writer.Write()
        picture((folder / name).with_suffix(".png"))

    own = {
        "texture.obj": OBJ.encode(),
        "texture.wrl": VRML.encode(),
        "texture.bnt": bnt_bytes(),
        "plain.abs": abs_text().encode(),
        "plain.abs.gz": gzip.compress(abs_text().encode(), mtime=0),
        "big.ply": mixed_ply(">"),
        "little.ply": mixed_ply("<"),
        "cloud_colours.xyz": lines("{} {} {} {:.0f} {:.0f} {:.0f}", np.hstack([VERTICES, COLOURS])).encode(),
    }
    for name, content in own.items():
        (folder / name).write_bytes(content)
    picture(folder / "texture.png")
