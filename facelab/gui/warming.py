"""Loading libraries and compiled code in the background, so that neither the start nor a first click waits for it."""

from importlib import import_module

from facelab.core.progress import Progress


def import_libraries(progress: Progress) -> None:
    for module in ("facelab.core.project.store", "pyvista.plotting"):
        progress("", 0, 0)
        import_module(module)


def warm_up(progress: Progress) -> None:
    pass
