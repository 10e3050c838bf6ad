"""FaceLab: landmark, animate, match and evaluate 3D face scans. The names here are those of `facelab.api`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from facelab.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `facelab --help` does not wait for numpy.
    if name == "__version__":
        return import_module("importlib.metadata").version("facelab")
    if name in ("api", "cli", "core", "gui") or (name.startswith("_") and name != "__all__"):
        raise AttributeError(name)
    if name not in (names := import_module("facelab.api").__all__) and name != "__all__":
        raise AttributeError(f"facelab has no {name!r}; it has {', '.join(names)}")
    return getattr(import_module("facelab.api"), name)


def __dir__() -> list[str]:
    return __getattr__("__all__")
