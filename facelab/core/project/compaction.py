"""Copying a project's live content to a new file. HDF5 never erases what is deleted; only this does."""

from collections.abc import Iterator

import h5py

from facelab.core.progress import Progress
from facelab.core.project import catalog
from facelab.core.project.file import GROUPS
from facelab.core.project.records import ScanInfo


def copy_project(
    old: h5py.File, new: h5py.File, scans: dict[int, ScanInfo], run_ids: list[int], progress: Progress
) -> Iterator[None]:
    """Only the given scans and runs, and no derived data: any of that may have been learned from a scan left out."""
    new.attrs.update(old.attrs)
    for name in GROUPS:
        new.create_group(name)
    for page in {catalog.page_of(scan_id) for scan_id in scans}:
        catalog.write_page(new["catalog"], page, scans)
    paths = [f"settings/{name}" for name in old["settings"]]
    paths += [f"scans/{scan_id}" for scan_id in scans] + [f"runs/{run_id}" for run_id in run_ids]
    for done, path in enumerate(paths):
        progress("Writing the project", done, len(paths))
        old.copy(path, new, path)
        yield
