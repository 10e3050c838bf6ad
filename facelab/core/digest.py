"""Keys for derived data, made from what the data was derived from."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """A short hash of arrays, bytes and anything JSON can hold."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            state.update(part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode())
    return state.hexdigest()[:24]
