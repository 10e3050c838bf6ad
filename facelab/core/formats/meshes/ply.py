"""Stanford PLY, binary or text: meshes, strips and point clouds, with colours or textures."""

import re
import struct
from array import array
from dataclasses import dataclass, field, replace

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import parse_numbers
from facelab.core.formats.meshes.raw import RawScan, indices, runs, split_at_negatives, take, triangles, triangulate
from facelab.core.formats.reading import MAX_TRIANGLES, MAX_VERTICES, cut_short, within_limit
from facelab.core.geometry.mesh import Appearance, Mesh

_TYPES = {
    "char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f", "double": "d",
    "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q", "uint64": "Q",
    "float32": "f", "float64": "d", "half": "e", "float16": "e",
}  # fmt: skip
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_HEADER_BYTES = 1 << 16
_HEADER_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r*\n|\r)", re.IGNORECASE)


@dataclass
class _Element:
    """`properties` gives each name's type and, for a list, the type of its size. Reading fills in the rest."""

    count: int
    properties: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    values: dict[str, np.ndarray] = field(default_factory=dict)
    sizes: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, name: str, kind: str, size_kind: str | None = None) -> None:
        """Adds a property. One whose name is taken still fills its bytes of each record."""
        self.properties[f"{name} {len(self.properties)}" if name in self.properties else name] = kind, size_kind

    def columns(self, *choices: str) -> np.ndarray | None:
        """The first of several groups of properties, such as "x y z", that the element has."""
        for names in map(str.split, choices):
            if all(name in self.values and name not in self.sizes for name in names):
                return np.array([self.values[name] for name in names]).T
        return None


def read(data: bytes, companions: Companions) -> RawScan:
    if data[:64].lstrip()[:3].lower() != b"ply":
        raise BadFileError("it is not a PLY file, whatever its name says.")
    end = _HEADER_END.search(data, 0, _MAX_HEADER_BYTES)
    if end is None:
        raise cut_short("its header has no end")
    elements, is_text, images = _header(data[: end.start()])
    # Once parsed, a text body is a binary one in which every value is a double.
    body: bytes | np.ndarray = parse_numbers(data, end.end()).view(np.uint8) if is_text else data
    offset = 0 if is_text else end.end()
    for element in elements.values():
        offset = _read_element(element, body, offset)
    if is_text and offset < len(body):
        raise BadFileError("it holds more numbers than its header describes. Export it again.")

    vertex = elements.get("vertex", _Element(0))
    if (vertices := vertex.columns("x y z")) is None:
        raise BadFileError("it has no vertices with x, y and z.")
    scan = RawScan(
        vertices, colours=vertex.columns("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
    )
    face = next((elements[name] for name in ("face", "tristrips") if name in elements and elements[name].count), None)
    if face is None:
        return scan
    name = "vertex_indices" if "vertex_indices" in face.sizes else "vertex_index"
    strips = face is elements.get("tristrips")
    items, sizes = split_at_negatives(face.values[name]) if strips else (face.values[name], face.sizes[name])
    scan = replace(scan, faces=triangles(indices(items, len(vertices)), sizes, strips=strips))
    if "texcoord" in face.sizes and np.array_equal(face.sizes["texcoord"], 2 * sizes):
        corner_uv = face.values["texcoord"].reshape(-1, 2)[triangulate(sizes)[0]]
    elif (uv := vertex.columns("s t", "u v", "texture_u texture_v", "texture_s texture_t")) is not None:
        corner_uv = uv[scan.faces]
    else:
        return scan
    textures = tuple(companions.texture(companions.text(name)) for name in images) or (companions.namesake_texture(),)
    face_texture = face.values["texnumber"][triangulate(sizes)[1]] if "texnumber" in face.values else None
    return replace(scan, corner_uv=corner_uv, face_texture=face_texture, textures=textures)


def _header(text: bytes) -> tuple[dict[str, _Element], bool, list[bytes]]:
    """The elements, whether the body is text, and the names of the textures."""
    elements: dict[str, _Element] = {}
    encoding, images = "", []

    def stored(kind: str) -> str:
        return _BYTE_ORDERS[encoding] + ("d" if encoding == "ascii" else _TYPES[kind])

    for line in text.splitlines():
        match line.decode("latin-1").lower().split():  # the keywords are ASCII
            case ["format", encoding, *_]:
                pass
            case ["comment" | "obj_info", "texturefile" | "texturefile:", _, *_]:
                images.append(line.split(None, 2)[2].strip())
            case ["element", name, count]:
                limit = MAX_VERTICES if name == "vertex" else MAX_TRIANGLES
                element = elements[name] = _Element(within_limit(int(count), limit, f"{name[:20]} records"))
            case ["property", "list", size_kind, kind, *words] if elements:
                element.add(" ".join(words), stored(kind), stored(size_kind))
            case ["property", kind, *words] if elements:
                element.add(" ".join(words), stored(kind))
    return elements, encoding == "ascii", images


def _read_element(element: _Element, body: bytes | np.ndarray, offset: int) -> int:
    """Fills in the element's values, and returns where the next element starts."""
    if element.count == 0 or not element.properties:
        return offset
    # Nearly always every record is laid out like the first, and then one view reads them all.
    _, first_sizes, _ = _walk(element, body, offset, 1)
    fields: list[tuple] = []
    for (name, (kind, size_kind)), size in zip(element.properties.items(), first_sizes[0].tolist(), strict=True):
        fields += [(f"{name} size", size_kind), (name, kind, (size,))] if size_kind else [(name, kind)]
    layout = np.dtype(fields)
    lists = [name for name, (_, size_kind) in element.properties.items() if size_kind]
    if not lists or offset + element.count * layout.itemsize <= len(body):
        records = take(body, layout, element.count, offset)
        if all((records[f"{name} size"] == layout[name].shape[0]).all() for name in lists):
            element.values = {name: _flattened(records[name]) for name in element.properties}
            element.sizes = {name: np.broadcast_to(layout[name].shape[0], element.count) for name in lists}
            return offset + records.nbytes

    starts, sizes, offset = _walk(element, body, offset, element.count)
    for column, (name, (kind, size_kind)) in enumerate(element.properties.items()):
        width = np.dtype(kind).itemsize
        at_any_byte: np.ndarray = np.ndarray((len(body) - width + 1,), kind, body, strides=(1,))
        owner, step = runs(sizes[:, column])
        element.values[name] = at_any_byte[starts[owner, column] + step * width]
        if size_kind:
            element.sizes[name] = sizes[:, column]
    return offset


def _flattened(field: np.ndarray) -> np.ndarray:
    """A field of packed records as a flat array. Copying a list's bytes at once is much quicker than its values."""
    if field.ndim == 1 or field.size == 0:
        return field.reshape(-1)
    return field.view(f"V{field[0].nbytes}").copy().view(field.dtype).reshape(-1)


def _walk(element: _Element, body: bytes | np.ndarray, offset: int, count: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Where each property of `count` records starts and how many values it has, and where the last record ends."""
    steps = [
        (struct.calcsize(kind), struct.Struct(size) if size else None) for kind, size in element.properties.values()
    ]
    found, end = array("q"), len(body)
    if offset + count * sum(reader.size if reader else width for width, reader in steps) > end:
        raise cut_short()
    for _ in range(count):
        for width, reader in steps:
            size = 1
            if reader:
                if offset + reader.size > end:
                    raise cut_short()
                size = int(reader.unpack_from(body, offset)[0])  # type: ignore[arg-type]
                offset += reader.size
            if size < 0 or offset + size * width > end:
                raise cut_short()
            found.extend((offset, size))
            offset += size * width
    table = np.frombuffer(found, np.int64).reshape(count, len(steps), 2)
    return table[..., 0], table[..., 1], offset


def encode(mesh: Mesh, appearance: Appearance, space: str, stem: str) -> tuple[bytes, dict[str, bytes]]:
    """A binary PLY with vertex colours. Nothing goes beside it."""
    colours = appearance.vertex_colours
    vertices = np.empty(len(mesh.vertices), [("position", "<f4", 3), ("colour", "u1", (0 if colours is None else 3,))])
    vertices["position"] = mesh.vertices
    if colours is not None:
        vertices["colour"] = colours
    faces = np.empty(len(mesh.faces), [("size", "u1"), ("corners", "<i4", 3)])
    faces["size"], faces["corners"] = 3, mesh.faces
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *([f"comment SPACE={space}"] if space else []),
        f"element vertex {len(vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue") if colours is not None),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    return "\n".join(header).encode() + vertices.tobytes() + faces.tobytes(), {}
