"""The list of scans: read whole at opening, and stored in pages so that an edit rewrites only one."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import h5py

from facelab.core.project.encoding import read_json, write_json
from facelab.core.project.records import Role, RunInfo, ScanInfo

_PAGE_SCANS = 16


def page_of(scan_id: int) -> int:
    return scan_id // _PAGE_SCANS


def read_catalog(group: h5py.Group) -> dict[int, ScanInfo]:
    scans = [ScanInfo(**_as_fields(row | {"role": Role(row["role"])})) for row in _rows(group)]
    return {scan.id: scan for scan in sorted(scans, key=lambda scan: scan.id)}


def write_page(group: h5py.Group, page: int, scans: dict[int, ScanInfo]) -> None:
    ids = range(page * _PAGE_SCANS, (page + 1) * _PAGE_SCANS)
    write_json(group, str(page), [as_row(scans[scan_id]) for scan_id in ids if scan_id in scans])


def read_run_info(group: h5py.Group) -> RunInfo:
    return RunInfo(**_as_fields(read_json(group, "info")))


def as_row(record: ScanInfo | RunInfo) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _rows(group: h5py.Group) -> Iterator[dict[str, Any]]:
    for page in group:
        yield from read_json(group, page)


def _as_fields(row: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in row.items()}
