"""A `cached_property` that threads can compute for different objects at once.

Before Python 3.12 the standard one has one lock for all objects of a class, so a batch took its scans one by one.
"""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        def __init__(self, function: object) -> None:
            super().__init__(function)
            self.lock = nullcontext()
