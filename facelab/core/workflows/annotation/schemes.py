"""Choosing the scheme that a project is annotated with, and saving it to a file."""

from collections.abc import Container
from dataclasses import replace
from itertools import count

from facelab.core.errors import BadFileError
from facelab.core.formats.reading import read_text, reading
from facelab.core.landmarks.schemes import BUILT_IN, Scheme, built_in_scheme, parse_scheme
from facelab.core.paths import AnyPath, expanded
from facelab.core.study.outputs import fingerprints
from facelab.core.study.study import SCHEME_SETTING, Study

LARGEST_SCHEME_FILE = 1_000_000  # bytes
OTHER_SCHEMES_SETTING = "other schemes"  # the texts of those that the project used before, the latest first


def read_scheme(source: AnyPath) -> Scheme:
    """Returns a built-in scheme by its name, or that of a file."""
    if source in BUILT_IN:
        return built_in_scheme(str(source))
    path = expanded(source)
    if not path.is_file():
        raise BadFileError(f"There is no scheme {path}. Give a scheme file, or one of: {', '.join(BUILT_IN)}.")
    if path.stat().st_size > LARGEST_SCHEME_FILE:
        raise BadFileError(f"{path.name} is too large to be a landmark scheme: the limit is 1 MB.")
    notes: list[str] = []
    with reading(path):
        text = read_text(path, notes)
    return replace(parse_scheme(text, path.name), notes=tuple(f"{path.name}: {note}" for note in notes))


def other_schemes(study: Study) -> dict[str, Scheme]:
    """The user's schemes that the project had before this one, the latest first, each under a name of its own."""
    named: dict[str, Scheme] = {}
    for text in study.project.setting(OTHER_SCHEMES_SETTING) or ():
        scheme = parse_scheme(text, "Custom")
        named[free_name(scheme.name, {*named, *BUILT_IN})] = scheme
    return named


def find_scheme(study: Study, source: AnyPath) -> Scheme:
    """As `read_scheme`, and also one of the `other_schemes` by its name."""
    others = {} if expanded(source).is_file() else other_schemes(study)
    return others.get(str(source)) or read_scheme(source)


def set_scheme(study: Study, source: AnyPath) -> Scheme:
    """Makes a scheme the project's click order, and returns it. The last one is kept, and so is every point."""
    scheme = find_scheme(study, source)
    left_out = {scheme.text, *(built_in_scheme(name).text for name in BUILT_IN)}
    texts = [study.scheme.text, *(study.project.setting(OTHER_SCHEMES_SETTING) or ())]
    with study.project.transaction():
        study.project.save_setting(
            OTHER_SCHEMES_SETTING, [text for text in dict.fromkeys(texts) if text not in left_out]
        )
        study.project.save_setting(SCHEME_SETTING, scheme.text)
        study.outputs.protect(() if source in BUILT_IN else fingerprints(expanded(source)))
    return scheme


def forget_other_schemes(study: Study) -> None:
    study.project.save_setting(OTHER_SCHEMES_SETTING, [])


def free_name(name: str, taken: Container[str], joint: str = " ") -> str:
    """The name itself, or else with the first number after it that is not taken."""
    numbered = (f"{name}{joint}{number}" for number in count(2))
    return name if name not in taken else next(each for each in numbered if each not in taken)


def save_scheme(study: Study, path: AnyPath) -> None:
    """Writes the project's scheme, to edit or to share."""
    with study.outputs.file(path) as target:
        target.write_text(study.scheme.text, "utf-8")
