"""Wavefront OBJ, with its MTL materials."""

import re
from pathlib import Path

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import line_spans, parse_rows, starts_with
from facelab.core.formats.meshes.raw import RawScan, indices, runs, triangulate
from facelab.core.formats.reading import cut_short, read_text
from facelab.core.geometry.mesh import Appearance, Mesh

_MAP_OPTIONS = re.compile(r"^(?:-(?:imfchan|type)\s+\w+\s+|-[a-z]+(?:\s+(?:on|off|[-+]?[\d.]+)(?=\s))+\s+)+")
_REMARK = re.compile(r"\s#\s.*")
_MAX_LIBRARIES = 16


def read(data: bytes, companions: Companions) -> RawScan:
    if b"\\" in data:  # a line may go on in the next
        data = data.replace(b"\\\r\n", b" ").replace(b"\\\n", b" ")
    spans = line_spans(data)
    vertex_lines, uv_lines, face_lines = (starts_with(data, spans, word) for word in (b"v", b"vt", b"f"))
    vertex_rows = parse_rows(data, spans[vertex_lines] + [1, 0])
    vertices = vertex_rows.columns(0, 3)
    colours = vertex_rows.columns(3, 3) if len(vertices) and vertex_rows.numbers.min() >= 6 else None
    ends_cleanly = len(spans) == 0 or spans[-1, 1] < len(data)
    claimed = re.search(rb"^# Faces: (\d+)\s", data[:1024], re.MULTILINE)
    if claimed and int(claimed[1]) > len(face_lines):
        raise cut_short(f"it has {len(face_lines):,} of the {int(claimed[1]):,} faces that its header counts")
    if len(face_lines) == 0:
        if len(vertices) and (len(uv_lines) or not ends_cleanly):
            raise cut_short("it ends before its faces")
        return RawScan(vertices, colours=colours)

    values, numbers, sizes = parse_rows(data, spans[face_lines] + [1, 0])
    if sizes[-1] < 3 or sizes.min() < 1 or (numbers % sizes).any():
        raise BadFileError("a face is incomplete, so the file is damaged or cut short. Copy or export it again.")
    corners, polygon = triangulate(sizes)
    strides = numbers // sizes
    if (strides == strides[0]).all():
        words = values.reshape(-1, strides[0])
    else:  # some faces have texture coordinates or normals, and some do not
        owner, step = runs(sizes)
        places = (np.cumsum(numbers) - numbers)[owner] + step * strides[owner]
        words = np.column_stack([values[places], values.take(places + 1, mode="clip") * (strides[owner] > 1)])

    def resolve(named: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """OBJ counts from 1, or back from the line that it is on."""
        if named.min(initial=0) >= 0:
            return named - 1
        return np.where(named < 0, named + np.searchsorted(lines, face_lines)[polygon, None], named - 1)

    faces = indices(resolve(words[:, 0][corners], vertex_lines), len(vertices))
    # OBJ has no count or end mark. A last line that just stops, with vertices left over, is the sign of a cut.
    if not ends_cleanly and (np.bincount(faces.ravel(), minlength=len(vertices)) == 0).mean() > 0.01:
        raise cut_short("its last line is unfinished and many vertices belong to no face")
    if len(uv_lines) == 0 or words.shape[1] == 1:
        return RawScan(vertices, faces, colours)

    textures, line_texture = _textures(data, spans, face_lines, companions)
    named = words[:, 1][corners]
    mapped = (named != 0).all(axis=1)
    uv = parse_rows(data, spans[uv_lines] + [2, 0]).columns(0, 2).astype(np.float32)
    corner_uv = uv.take(indices(np.where(named != 0, resolve(named, uv_lines), 0), len(uv), "texture coordinates"), 0)
    return RawScan(vertices, faces, colours, corner_uv, np.where(mapped, line_texture[polygon], -1), textures)


def _textures(
    data: bytes, spans: np.ndarray, face_lines: np.ndarray, companions: Companions
) -> tuple[tuple[bytes | None, ...], np.ndarray]:
    """The images in use, and which of them each face's line has (-1 for none)."""

    def names(lines: np.ndarray) -> list[str]:
        listed = b"".join(data[start + 6 : stop] + b"\n" for start, stop in spans[lines].tolist())
        return [name.strip() for name in companions.text(listed).split("\n")[:-1]]

    libraries = list(dict.fromkeys(names(starts_with(data, spans, b"mtllib"))))[:_MAX_LIBRARIES]
    maps: dict[str, str] = {}
    missing = []
    for library in libraries:
        # One name with spaces, several names, or the library of a scan whose files were renamed together.
        choices = [[library], library.split()[:_MAX_LIBRARIES], [f"{companions.path.stem}.mtl"]]
        for choice in choices:
            if files := [file for name in choice if (file := companions.find(name, (".mtl",)))]:
                maps |= {
                    material: image
                    for file in files
                    for material, image in _diffuse_maps(file, companions.notes).items()
                }
                break
        else:
            missing.append(library)
    if not maps:
        texture = companions.namesake_texture()
        if missing and texture is None:
            companions.notes.append("Its material file (.mtl) is not in the scan's folder, so it has no texture.")
        return (texture,), np.zeros(len(face_lines), int)

    switches = starts_with(data, spans, b"usemtl")
    used = [maps.get(material) for material in names(switches)]
    if not any(used):  # no material is chosen, or none by a name that the library knows
        used = [next(iter(maps.values()))] * (len(switches) + 1)
    else:
        used.insert(0, None)
    images = {image: number for number, image in enumerate(dict.fromkeys(filter(None, used)))}
    numbers = np.array([images[image] if image else -1 for image in used])
    return tuple(map(companions.texture, images)), numbers[np.searchsorted(switches, face_lines)]


def _diffuse_maps(path: Path, notes: list[str]) -> dict[str, str]:
    """Each material's image: that of its diffuse colour, or else of its ambient one."""
    try:
        lines = read_text(path, notes).split("\n")
    except (OSError, BadFileError):
        return {}
    maps, material = {}, ""
    for line in lines:
        keyword, rest, *_ = [*line[:1000].split(None, 1), "", ""]
        if keyword.lower() == "newmtl":
            material = rest.strip()
        elif keyword.lower() == "map_kd" or (keyword.lower() == "map_ka" and material not in maps):
            maps[material] = _MAP_OPTIONS.sub("", _REMARK.sub("", rest).strip())
    return maps


def encode(mesh: Mesh, appearance: Appearance, space: str, stem: str) -> tuple[bytes, dict[str, bytes]]:
    """The OBJ file, and by name the material and texture files that belong beside it."""

    def lines(pattern: str, rows: np.ndarray) -> str:
        return (pattern + "\n") * len(rows) % tuple(rows.ravel().tolist())

    parts = [f"# SPACE={space}\n"] if space else []
    if appearance.vertex_colours is None:
        parts.append(lines("v %.9g %.9g %.9g", mesh.vertices))
    else:
        coloured = np.hstack([mesh.vertices, appearance.vertex_colours / 255])
        parts.append(lines("v %.9g %.9g %.9g %.4f %.4f %.4f", coloured))
    if appearance.corner_uv is None or appearance.face_texture is None or not appearance.textures:
        return "".join([*parts, lines("f %d %d %d", mesh.faces + 1)]).encode(), {}

    stem = "_".join(stem.split())  # most readers split these names at spaces
    uv, corner = np.unique(
        np.ascontiguousarray(appearance.corner_uv, np.float32).view(np.complex64), return_inverse=True
    )
    corners = np.stack([mesh.faces, corner.reshape(-1, 3)], axis=-1) + 1
    parts += [f"mtllib {stem}.mtl\n", lines("vt %.7g %.7g", uv.view(np.float32).reshape(-1, 2))]
    beside, materials = {}, ""
    for number in np.unique(appearance.face_texture).tolist():
        material = f"texture_{number}" if number >= 0 else "plain"
        materials += f"newmtl {material}\nKd 1 1 1\n"
        if number >= 0:
            image = appearance.textures[number]
            name = f"{stem}_{material}.{'png' if image[1:4] == b'PNG' else 'jpg'}"
            beside[name] = image
            materials += f"map_Kd {name}\n"
        parts += [f"usemtl {material}\n", lines("f %d/%d %d/%d %d/%d", corners[appearance.face_texture == number])]
    return "".join(parts).encode(), {**beside, f"{stem}.mtl": materials.encode()}
