"""Copying a project's live content to a new file. HDF5 never erases what is deleted; only this does."""

from collections.abc import Iterator, Mapping

import h5py

from facelab.core.progress import Progress
from facelab.core.project import catalog
from facelab.core.project.encoding import write_json
from facelab.core.project.file import GROUPS, VERSION
from facelab.core.project.records import ScanInfo


def copy_project(
    old: h5py.File,
    new: h5py.File,
    scans: dict[int, ScanInfo],
    run_ids: list[int],
    settings: Mapping[str, object],
    progress: Progress,
) -> Iterator[None]:
    """Copies the given scans and runs, with `settings` in place of those of the same names.

    The cache is left out: any of it may have been learned from a scan that is.
    """
    new.attrs.update({**old.attrs, "version": VERSION})
    for name in GROUPS:
        new.create_group(name)
    for page in {catalog.page_of(scan_id) for scan_id in scans}:
        catalog.write_page(new["catalog"], page, scans)
    for name, value in settings.items():
        write_json(new["settings"], name, value)
    paths = [f"settings/{name}" for name in old["settings"] if name not in settings]
    paths += [f"scans/{scan_id}" for scan_id in scans] + [f"runs/{run_id}" for run_id in run_ids]
    for done, path in enumerate(paths):
        progress("Writing the project", done, len(paths))
        old.copy(path, new, path)
        yield
