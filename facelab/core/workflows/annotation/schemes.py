"""Choosing the scheme that a project is annotated with, and saving it to a file."""

from pathlib import Path

from facelab.core.errors import BadFileError
from facelab.core.formats.reading import read_text, reading
from facelab.core.landmarks.schemes import BUILT_IN, Scheme, built_in_scheme, parse_scheme
from facelab.core.study.outputs import AnyPath, fingerprints
from facelab.core.study.study import SCHEME_SETTING, Study

LARGEST_SCHEME_FILE = 1_000_000  # bytes


def read_scheme(source: AnyPath) -> Scheme:
    """A built-in scheme by its name, or a scheme file."""
    if source in BUILT_IN:
        return built_in_scheme(str(source))
    path = Path(source)
    if not path.is_file():
        raise BadFileError(f"There is no scheme {path}. Give a scheme file, or one of: {', '.join(BUILT_IN)}.")
    if path.stat().st_size > LARGEST_SCHEME_FILE:
        raise BadFileError(f"{path.name} is too large to be a landmark scheme: the limit is 1 MB.")
    with reading(path):
        text = read_text(path)
    return parse_scheme(text, path.name)


def set_scheme(study: Study, source: AnyPath) -> Scheme:
    """Makes a scheme the project's click order. Points that it does not list are kept."""
    scheme = read_scheme(source)
    with study.project.transaction():
        study.project.save_setting(SCHEME_SETTING, scheme.text)
        study.outputs.protect(() if source in BUILT_IN else fingerprints(Path(source)))
    return scheme


def save_scheme(study: Study, path: AnyPath) -> None:
    """Writes the project's scheme, to edit or to share."""
    with study.outputs.file(path) as target:
        target.write_text(study.scheme.text, "utf-8")
