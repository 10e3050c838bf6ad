"""Paths as users give them."""

import os
from pathlib import Path

AnyPath = str | os.PathLike[str]


def expanded(path: AnyPath) -> Path:
    """Scripts write ~ for the home folder, with no shell to expand it; taken as it stands, it would make a folder ~."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  (pathlib's raises on a name like ~old.csv)
