"""How values are laid out as HDF5 datasets.

Every dataset carries a checksum, so damage is reported rather than read as data. Text is fixed-length UTF-8:
damaged variable-length strings can hang the HDF5 library.
"""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import h5py
import numpy as np
from xxhash import xxh3_128_digest

from facelab.core.geometry.mesh import Appearance, Mesh
from facelab.core.landmarks.sets import Landmark, LandmarkSet, Source

_CHUNK_BYTES = 1 << 22
_TEXT_BLOCK = 2048
_APPEARANCE_ARRAYS = ("vertex_colours", "corner_uv", "face_texture")
_SCALAR = h5py.h5s.create(h5py.h5s.SCALAR)
_IN_ONE_PIECE = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
_IN_ONE_PIECE.set_obj_track_times(False)
_CHUNKED = _IN_ONE_PIECE.copy()
_CHUNKED.set_fletcher32()
_CHUNKED.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
_LINKS = h5py.h5p.create(h5py.h5p.LINK_CREATE)
_LINKS.set_create_intermediate_group(True)
_LINKS.set_char_encoding(h5py.h5t.CSET_UTF8)


def write_array(group: h5py.Group, name: str, array: np.ndarray) -> h5py.h5d.DatasetID:
    """Below h5py's Dataset class, like `read_array`. Missing groups on the way to `name` are made."""
    array = np.asarray(array, order="C")
    if array.dtype.kind == "U":
        array = np.char.encode(array, "utf-8")
    if array.size == 0 or array.ndim == 0:
        group.pop(name, None)
        return group.create_dataset(name, data=array).id
    return _write(group, name, array, *_layout(array.dtype, array.shape))


def _write(group: h5py.Group, name: str, array: np.ndarray, *layout: Any) -> h5py.h5d.DatasetID:
    try:  # asking first whether the name is taken would add a third
        dataset = h5py.h5d.create(group.id, name.encode(), *layout, lcpl=_LINKS)
    except ValueError:
        del group[name]
        dataset = h5py.h5d.create(group.id, name.encode(), *layout, lcpl=_LINKS)
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, array, layout[0])
    return dataset


@lru_cache(maxsize=64)
def _layout(dtype: np.dtype, shape: tuple[int, ...]) -> tuple[h5py.h5t.TypeID, h5py.h5s.SpaceID, h5py.h5p.PropDCID]:
    layout = _CHUNKED.copy()
    # Equal chunks, since the last one takes up a whole chunk's space however little it holds.
    chunks = math.ceil(math.prod(shape) * dtype.itemsize / _CHUNK_BYTES)
    layout.set_chunk((math.ceil(shape[0] / chunks), *shape[1:]))
    return _kind(dtype), h5py.h5s.create_simple(shape), layout


@lru_cache(maxsize=64)
def _kind(dtype: np.dtype) -> h5py.h5t.TypeID:
    return h5py.h5t.py_create(dtype, logical=True)


def read_array(group: h5py.Group, name: str) -> np.ndarray:
    """Below h5py's Dataset class, which takes longer to set up than a scan takes to read."""
    dataset = h5py.h5d.open(group.id, name.encode())
    kind = dataset.get_type()
    array = np.empty(dataset.shape, kind.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array, kind)
    return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array


def write_arrays(group: h5py.Group, name: str, arrays: Mapping[str, np.ndarray]) -> h5py.Group:
    if name in group:
        del group[name]
    inner = group.create_group(name)
    for key, array in arrays.items():
        write_array(inner, key, array)
    return inner


def read_arrays(group: h5py.Group) -> dict[str, np.ndarray]:
    return {name: read_array(group, name) for name in group}


def pack_arrays(key: str, arrays: Mapping[str, np.ndarray]) -> bytes:
    """A key and some arrays as one run of bytes, because each dataset costs more to write and read than its bytes."""
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    header = json.dumps([key, [(name, array.dtype.str, array.shape) for name, array in arrays.items()]]).encode()
    parts = [header + b"\n", *(array.tobytes() for array in arrays.values())]
    return b"".join(part.ljust(_aligned(len(part)), b"\0") for part in parts)


def unpack_arrays(key: str, packed: bytes) -> dict[str, np.ndarray] | None:
    """What `pack_arrays` was given, if it was given this key."""
    end = packed.index(b"\n")
    stored_key, layout = json.loads(packed[:end])
    if stored_key != key:
        return None
    arrays, at, data = {}, _aligned(end + 1), bytearray(packed)  # writable, as compiled loops expect
    for name, dtype, shape in layout:
        arrays[name] = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape)
        at += _aligned(arrays[name].nbytes)
    return arrays


def _aligned(size: int) -> int:
    return -(-size // 16) * 16


def write_bytes(group: h5py.Group, name: str, data: bytes) -> None:
    write_array(group, name, np.frombuffer(data, np.uint8))


def read_bytes(group: h5py.Group, name: str) -> bytes:
    return read_array(group, name).tobytes()


def write_cached(group: h5py.Group, name: str, data: bytes) -> None:
    """With a checksum of its own before it. HDF5's needs chunks, which take twice as long to write."""
    array = np.frombuffer(xxh3_128_digest(data) + data, np.uint8)
    _write(group, name, array, h5py.h5t.NATIVE_UINT8, h5py.h5s.create_simple(array.shape), _IN_ONE_PIECE)


def read_cached(group: h5py.Group, name: str) -> bytes:
    """What `write_cached` was given; empty if it is not there, or damaged."""
    try:
        dataset = h5py.h5d.open(group.id, name.encode())
    except KeyError:
        return b""
    array = np.empty(dataset.shape, np.uint8)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array, h5py.h5t.NATIVE_UINT8)
    return array[16:].tobytes() if xxh3_128_digest(array[16:].data) == array[:16].tobytes() else b""


def take_number(group: h5py.Group, counter: str) -> int:
    """An attribute's value, which is then raised by one."""
    attribute, number = h5py.h5a.open(group.id, counter.encode()), np.zeros((), np.int64)
    attribute.read(number, h5py.h5t.NATIVE_INT64)
    attribute.write(np.array(number + 1), h5py.h5t.NATIVE_INT64)
    return int(number)


def write_json(group: h5py.Group, name: str, value: object) -> None:
    """Padded with spaces, so that most edits overwrite the dataset where it lies and the file does not grow."""
    text = json.dumps(value, separators=(",", ":")).encode()
    padded = np.frombuffer(text.ljust(-(-len(text) // _TEXT_BLOCK) * _TEXT_BLOCK), np.uint8)
    if (old := group.get(name)) is not None and len(old) == len(padded):
        old[:] = padded
    else:
        write_array(group, name, padded)


def read_json(group: h5py.Group, name: str) -> Any:
    return json.loads(read_bytes(group, name))


def write_text(node: h5py.h5g.GroupID | h5py.h5d.DatasetID, name: str, text: str) -> None:
    """Gives a group or dataset an attribute that it does not have yet."""
    value = np.array(text.encode())
    kind = _kind(value.dtype)
    h5py.h5a.create(node, name.encode(), kind, _SCALAR).write(value, kind)


def read_text(node: h5py.HLObject, name: str) -> str:
    return bytes(node.attrs[name]).decode()


def write_scan(group: h5py.Group, name: str, mesh: Mesh, appearance: Appearance) -> None:
    """As a new group, in the narrowest types that lose nothing."""
    single = mesh.vertices.astype(np.float32)
    write_array(group, f"{name}/vertices", single if np.array_equal(single, mesh.vertices) else mesh.vertices)
    write_array(group, f"{name}/faces", mesh.faces.astype(np.uint16) if len(mesh.vertices) <= 1 << 16 else mesh.faces)
    for part in _APPEARANCE_ARRAYS:
        if (array := getattr(appearance, part)) is not None:
            write_array(group, f"{name}/{part}", array)
    for number, image in enumerate(appearance.textures):
        write_bytes(group, f"{name}/textures/{number}", image)


def read_appearance(group: h5py.Group) -> Appearance:
    textures = tuple(read_bytes(group, f"textures/{number}") for number in range(len(group.get("textures", ()))))
    return Appearance(
        **{name: read_array(group, name) for name in _APPEARANCE_ARRAYS if name in group}, textures=textures
    )


def write_landmarks(group: h5py.Group, name: str, landmarks: LandmarkSet) -> None:
    labels = [label.encode() for label in landmarks.points]
    columns = [("label", f"S{max(map(len, labels), default=0) or 1}"), ("position", "f8", 3), ("source", "S9")]
    table = np.empty(len(labels), [*columns, ("locked", "u1"), ("uncertainty", "f8")])
    points = landmarks.points.values()
    table["label"], table["position"] = labels, landmarks.positions(landmarks.points)
    table["source"], table["locked"] = [str(point.source) for point in points], [point.locked for point in points]
    table["uncertainty"] = [np.nan if point.uncertainty is None else point.uncertainty for point in points]
    dataset = write_array(group, name, table)
    write_text(dataset, "observer", landmarks.observer)
    write_text(dataset, "sitting", landmarks.sitting)


def read_landmarks(group: h5py.Group, name: str) -> LandmarkSet:
    dataset = group[name]
    return LandmarkSet(read_points(group, name), read_text(dataset, "observer"), read_text(dataset, "sitting"))


def read_points(group: h5py.Group, name: str) -> dict[str, Landmark]:
    if name.encode() not in group.id:
        return {}
    return {
        label.decode(): Landmark(
            None if math.isnan(position[0]) else tuple(position.tolist()),
            Source(source.decode()),
            bool(locked),
            None if math.isnan(uncertainty) else uncertainty,
        )
        for label, position, source, locked, uncertainty in read_array(group, name).tolist()
    }
