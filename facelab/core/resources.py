"""Where the files of `resources/` are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def resource(*parts: str) -> Path:
    """A file that ships with FaceLab: beside the package in a checkout, inside it once installed."""
    checkout = _PACKAGE.parent
    root = checkout if (checkout / "pyproject.toml").is_file() and (checkout / "resources").is_dir() else _PACKAGE
    return root.joinpath("resources", *parts)
