"""Writing a file that the user asked for, without harming any that they need."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from facelab.core.errors import FaceLabError
from facelab.core.project.file import is_hdf5

AnyPath = str | PathLike[str]


def expanded(path: AnyPath) -> Path:
    """Scripts write ~ for the home folder, with no shell to expand it; taken as it stands, it would make a folder ~."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  (pathlib's raises on a name like ~old.csv)


def check_output(path: AnyPath, inputs: Iterable[AnyPath] = ()) -> Path:
    """Refuses a folder, a project or one of the job's inputs. Call it before long work, to fail early."""
    path = expanded(path)
    if path.is_dir():
        raise FaceLabError(f"{path} is a folder. Give the name of a file to write.")
    if is_hdf5(path):
        raise FaceLabError(f"{path} is a project, and will not be overwritten. Choose another name.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in map(expanded, inputs)):
        raise FaceLabError(f"{path} is one of the inputs, and will not be overwritten. Choose another name.")
    return path


@contextmanager
def output_file(path: AnyPath, inputs: Iterable[AnyPath] = ()) -> Iterator[Path]:
    """Gives a path of the same name in a scratch folder. If the block succeeds, all it wrote there is moved into place.

    So a failure leaves no half-written file, and companions such as an OBJ's texture arrive with it.
    """
    inputs = list(inputs)
    path = check_output(path, inputs)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
            yield path
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".facelab-", dir=path.parent) as scratch:
            yield Path(scratch, path.name)
            moves = [(each, check_output(path.with_name(each.name), inputs)) for each in Path(scratch).iterdir()]
            for written, target in moves:
                written.replace(target)
    except OSError as error:
        raise FaceLabError(f"Could not write {path}: {error.strerror or error}.") from error
