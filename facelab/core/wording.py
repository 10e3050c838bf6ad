"""Pieces of messages."""

from collections.abc import Collection
from itertools import islice


def first_few(names: Collection[str], most: int = 5) -> str:
    """Such as "a, b and 3 more"."""
    return ", ".join(islice(names, most)) + (f" and {len(names) - most:,} more" if len(names) > most else "")
