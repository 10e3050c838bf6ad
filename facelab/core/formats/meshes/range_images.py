"""The range images of two research databases: FRGC's .abs and Bosphorus's .bnt."""

import re
import struct

import numpy as np

from facelab.core.errors import BadFileError
from facelab.core.formats.meshes.companions import Companions
from facelab.core.formats.meshes.numbers import parse_numbers
from facelab.core.formats.meshes.raw import RawScan, from_grid, grid_uv, take
from facelab.core.formats.reading import MAX_VERTICES, cut_short, unzipped, within_limit

_ABS_HEADER = re.compile(rb"\s*(\d+)\s+rows\s+(\d+)\s+columns\s+pixels[^:]*:", re.IGNORECASE)
_ABS_INVALID = -999_999


def read_abs(data: bytes, companions: Companions) -> RawScan:
    data = unzipped(data)
    if (header := _ABS_HEADER.match(data[:256])) is None:
        raise BadFileError("it is not an FRGC range image: it does not start with its rows and columns.")
    rows, columns = int(header[1]), int(header[2])
    count = within_limit(rows * columns, MAX_VERTICES, "points")
    values = parse_numbers(data, header.end())
    if len(values) < 4 * count:
        raise cut_short()
    planes = values.reshape(4, rows, columns)
    points = np.moveaxis(planes[1:], 0, -1)
    faces = from_grid(points, (planes[0] == 1) & (planes[3] != _ABS_INVALID))
    # The photograph is on the same grid, and numbered one higher than the scan.
    name = re.match(r"(\d{5}d)(\d+)\.", companions.path.name)
    texture = companions.namesake_texture(f"{name[1]}{int(name[2]) + 1:0{len(name[2])}d}") if name else None
    return RawScan(points.reshape(-1, 3), faces, corner_uv=grid_uv((rows, columns))[faces], textures=(texture,))


def read_bnt(data: bytes, companions: Companions) -> RawScan:
    rows, columns, background, name_length = struct.unpack_from("<HHdH", data)
    count = int(take(data, "<u4", 1, 14 + name_length)[0])
    if count != 5 * within_limit(rows * columns, MAX_VERTICES, "points"):
        raise BadFileError("it is not a Bosphorus range image: its count of values does not fit its rows and columns.")
    cells = np.moveaxis(take(data, "<f8", count, 18 + name_length).reshape(5, rows, columns), 0, -1)[::-1]
    valid = cells[..., 2] != background
    faces = from_grid(cells[..., :3], valid)
    flat = cells.reshape(-1, 5)
    uv = flat[:, 3:].copy()
    # The photograph is upright, so v must rise with y, whichever way the file counts it.
    height, v = flat[valid.ravel(), 1], uv[valid.ravel(), 1]
    if np.nansum((height - np.nanmean(height)) * v) < 0:
        uv[:, 1] = 1 - uv[:, 1]
    return RawScan(flat[:, :3], faces, corner_uv=uv[faces], textures=(companions.namesake_texture(),))
