"""The table of methods, and making one from a name and settings as a person types them."""

import runpy
from collections.abc import Mapping
from dataclasses import Field, dataclass, fields, replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from facelab.core.errors import FaceLabError
from facelab.core.matching.protocol import Method

DEFAULT_METHOD = "robust"
MethodSpec = str | Method | type[Method]


@dataclass(frozen=True, slots=True)
class Entry:
    """`source` is module:class within this package, imported when first used."""

    source: str
    summary: str


METHODS = {
    "robust": Entry("robust:Robust", "Fits pose and expression together and compares the detail that is left"),
    "lu-jain": Entry("lu_jain:LuJain", "Lu & Jain: one deformable model for each expression"),
    "lu-jain-generic": Entry("lu_jain:LuJainGeneric", "Lu & Jain: one deformable model for all expressions"),
    "warp": Entry("warp:Warp", "Erdogmus & Dugelay: the weights that warp a generic face onto the scan"),
    "rigid": Entry("rigid:Rigid", "Baseline: ICP on the eyes, nose and upper cheeks"),
    "nose": Entry("rigid:Nose", "Baseline: ICP on the nose alone"),
    "pca": Entry("pca:Pca", "Baseline: principal components of range and intensity images"),
}

_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def make_method(method: MethodSpec, settings: Mapping[str, Any] | None = None) -> Method:
    """`method` is a name in `METHODS`, `file.py:Class`, a subclass of `Method` or an instance of one."""
    if isinstance(method, str):
        method = _method_class(method)
    made = method if isinstance(method, Method) else method()
    known = {setting.name: setting for setting in fields(made)}
    changes = {name.replace("-", "_"): value for name, value in (settings or {}).items()}
    if unknown := sorted(changes.keys() - known.keys()):
        offered = f"Its settings are: {', '.join(known)}." if known else "It has none."
        raise FaceLabError(f"The method {method_name(made)} has no setting '{unknown[0]}'. {offered}")
    wanted = made.settings | changes
    return replace(made, **{name: _checked(known[name], getattr(made, name), wanted[name]) for name in known})


def method_name(method: Method) -> str:
    """The name that runs are stored under: the table's, or `plugin:Class` for a researcher's own."""
    kind = type(method)
    source = f"{kind.__module__.removeprefix(f'{__package__}.')}:{kind.__name__}"
    return next((name for name, entry in METHODS.items() if entry.source == source), f"plugin:{kind.__name__}")


def _method_class(name: str) -> type[Method]:
    if entry := METHODS.get(name.strip().lower()):
        module, kind = entry.source.split(":")
        return getattr(import_module(f"{__package__}.{module}"), kind)
    file, _, kind = name.rpartition(":")
    if not file.endswith(".py"):
        raise FaceLabError(f"There is no method '{name}'. Choose {', '.join(METHODS)}, or your own as file.py:Class.")
    path = Path(file).resolve()
    if not path.is_file():
        raise FaceLabError(f"The method's file {file} does not exist.")
    found = _run_plugin(path, path.stat().st_mtime_ns).get(kind)
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise FaceLabError(f"{file} has no class {kind} that derives from facelab.Method.")
    return found


@lru_cache
def _run_plugin(path: Path, modified: int) -> dict[str, Any]:
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        raise FaceLabError(f"{path.name} could not be loaded: {type(error).__name__}: {error}") from error


def _checked(setting: Field, current: Any, value: Any) -> Any:
    """`value` as the type of the setting, which it may be given as text."""
    choices, limits = setting.metadata.get("choices"), setting.metadata.get("limits")
    text = str(value).strip().lower()
    if isinstance(current, bool):
        if text not in _SWITCHES:
            raise FaceLabError(f"The setting {setting.name} must be true or false, not '{value}'.")
        return _SWITCHES[text]
    if choices:
        if text not in choices:
            raise FaceLabError(f"The setting {setting.name} must be one of {', '.join(choices)}, not '{value}'.")
        return text
    if isinstance(current, int | float):
        try:
            value = type(current)(text)
        except ValueError:
            wanted = "a whole number" if isinstance(current, int) else "a number"
            raise FaceLabError(f"The setting {setting.name} must be {wanted}, not '{value}'.") from None
        if limits and not limits[0] <= value <= limits[1]:
            raise FaceLabError(f"The setting {setting.name} must be from {limits[0]} to {limits[1]}, not {value}.")
    return value
