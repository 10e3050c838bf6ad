"""The one guard on output paths: no output replaces a project, or a file that was imported."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from facelab.core.digest import content_key, digest
from facelab.core.errors import FaceLabError
from facelab.core.paths import AnyPath, expanded
from facelab.core.project.file import is_hdf5
from facelab.core.project.store import Project

_INPUTS_SETTING = "inputs"  # fingerprints of imported files that belong to no one scan, such as manifests


def origin(path: Path) -> str:
    """A hash of where a file is, which knows it again without giving its path away."""
    return digest(os.path.normcase(os.path.realpath(path)))


def content(path: Path) -> str:
    """A hash of a file's bytes, which knows it again after it was moved or renamed."""
    with path.open("rb") as file:
        return content_key(iter(lambda: file.read(1 << 20), b""))


def fingerprints(*paths: Path | None) -> tuple[str, ...]:
    """The `content` and `origin` of each file. Those that cannot be read are passed over."""
    found: list[str] = []
    for path in filter(None, paths):
        with suppress(OSError):
            found += (content(path), origin(path)) if path.is_file() else ()
    return tuple(found)


class Outputs:
    """Every file that a job writes goes through `check` or `file`."""

    def __init__(self, project: Project | None = None) -> None:
        self._project = project
        self._spared: set[str] = set()

    def spare(self, *paths: AnyPath | None) -> None:
        """Guards files that a job only reads, for as long as the study is open."""
        self._spared.update(origin(expanded(path)) for path in paths if path)

    def protect(self, found: Iterable[str], scan_id: int | None = None) -> None:
        """Guards imported files for good, by their `fingerprints`. Those of one scan are forgotten with it."""
        assert self._project is not None
        project = self._project
        known = project.setting(_INPUTS_SETTING, []) if scan_id is None else project.info(scan_id).inputs
        if new := [each for each in dict.fromkeys(found) if each not in known]:
            with project.transaction() as change:
                edits = list(change.edits)
                if scan_id is None:
                    project.save_setting(_INPUTS_SETTING, [*known, *new])
                else:
                    project.update_scan(scan_id, inputs=(*known, *new))
                change.edits = edits  # undoing an import must not lay its file open

    def check(self, path: AnyPath) -> Path:
        """Returns the path if it may be written. Call it before long work, to fail early."""
        return self.check_all([path])[0]

    def check_all(self, paths: Iterable[AnyPath | None]) -> list[Path]:
        """As `check`, for all the outputs of one job, which must also differ from each other."""
        files = [expanded(path) for path in paths if path]
        guarded = self._guarded() if any(path.is_file() for path in files) else set()
        for path in files:
            if path.is_dir():
                raise FaceLabError(f"{path} is a folder. Give the name of a file to write.")
            if is_hdf5(path):
                raise FaceLabError(f"{path} is a project, and will not be overwritten. Choose another name.")
            if not guarded.isdisjoint(fingerprints(path)):
                raise FaceLabError(f"{path} is one of the inputs, and will not be overwritten. Choose another name.")
        if len({origin(path) for path in files}) < len(files):
            raise FaceLabError("Two outputs have the same name. Give each a file of its own.")
        return files

    @contextmanager
    def file(self, path: AnyPath) -> Iterator[Path]:
        """Gives a path of the same name in a scratch folder; if the block succeeds, moves all there into place.

        So a failure leaves no half-written file, and companions such as an OBJ's texture arrive with it.
        """
        path = self.check(path)
        try:
            if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
                yield path
                return
            path = path.resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".facelab-", dir=path.parent) as scratch:
                yield Path(scratch, path.name)
                moves = {each: path.with_name(each.name) for each in Path(scratch).iterdir()}
                # A texture that goes out as it came in would otherwise block the second export to one name.
                moves = {new: old for new, old in moves.items() if not (old.is_file() and content(old) == content(new))}
                self.check_all(moves.values())
                for written, target in moves.items():
                    written.replace(target)
        except OSError as error:
            raise FaceLabError(f"Could not write {path}: {error.strerror or error}.") from error

    def _guarded(self) -> set[str]:
        if self._project is None:
            return self._spared
        theirs = (each for scan in self._project.scans for each in (scan.origin, *scan.inputs))
        return {*self._spared, *theirs, *self._project.setting(_INPUTS_SETTING, [])}
