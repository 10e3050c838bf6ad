"""The scheme that a project is annotated with. The project holds its text, so it travels with the project."""

from functools import lru_cache
from pathlib import Path

from facelab.core.errors import BadFileError
from facelab.core.formats.reading import read_text, reading
from facelab.core.jobs.outputs import AnyPath, output_file
from facelab.core.landmarks.schemes import BUILT_IN, Scheme, built_in_scheme, parse_scheme
from facelab.core.project.store import Project

SCHEME_SETTING = "scheme"
LARGEST_SCHEME_FILE = 1_000_000  # bytes


def project_scheme(project: Project) -> Scheme:
    text = project.setting(SCHEME_SETTING)
    return built_in_scheme() if text is None else _stored_scheme(text)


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


def set_scheme(project: Project, source: AnyPath) -> Scheme:
    """Makes a scheme the project's click order. Points that it does not list are kept."""
    scheme = read_scheme(source)
    project.save_setting(SCHEME_SETTING, scheme.text)
    return scheme


def save_scheme(project: Project, path: AnyPath) -> None:
    """Writes the project's scheme, to edit or to share."""
    with output_file(path) as target:
        target.write_text(project_scheme(project).text, "utf-8")


@lru_cache(maxsize=4)
def _stored_scheme(text: str) -> Scheme:
    return parse_scheme(text, "Custom")
