"""Small pieces of linear algebra for use inside compiled loops.

On small matrices they are as fast as BLAS and LAPACK, and they spare each command the loading of SciPy, through which
numba would call those.
"""

import numpy as np

from facelab.core.compiled import compiled


@compiled
def aligned(size: int) -> np.ndarray:
    """An empty float32 array that starts on a cache line, from which wide vectors load a fifth faster."""
    room = np.empty(size + 16, np.float32)
    return room[-np.intp(room.ctypes.data) % 64 // 4 :][:size]


@compiled(fastmath=True)
def inner_products(left: np.ndarray, right: np.ndarray, out: np.ndarray, lower: bool) -> None:
    """Puts `left @ right.T` in `out`, all float32. With `lower`, only its lower triangle is sure to be written."""
    last_row, last_column = len(left) - 1, len(right) - 1
    # Three rows by four columns, whose twelve sums fit the vector registers. At an edge the last one is done twice.
    for i in range(0, len(left), 3):
        j, k = min(i + 1, last_row), min(i + 2, last_row)
        for p in range(0, k + 1 if lower else len(right), 4):
            q, r, s = min(p + 1, last_column), min(p + 2, last_column), min(p + 3, last_column)
            ip = iq = ir = is_ = jp = jq = jr = js = kp = kq = kr = ks = np.float32(0)
            for at in range(left.shape[1]):
                a, b, c = left[i, at], left[j, at], left[k, at]
                w, x, y, z = right[p, at], right[q, at], right[r, at], right[s, at]
                ip, iq, ir, is_ = ip + a * w, iq + a * x, ir + a * y, is_ + a * z
                jp, jq, jr, js = jp + b * w, jq + b * x, jr + b * y, js + b * z
                kp, kq, kr, ks = kp + c * w, kq + c * x, kr + c * y, ks + c * z
            out[i, p], out[i, q], out[i, r], out[i, s] = ip, iq, ir, is_
            out[j, p], out[j, q], out[j, r], out[j, s] = jp, jq, jr, js
            out[k, p], out[k, q], out[k, r], out[k, s] = kp, kq, kr, ks


@compiled(fastmath=True, error_model="numpy")
def solve_positive(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """X (n, k) such that `matrix @ X = right`, for a positive definite matrix, which needs no pivoting."""
    size, width = len(matrix), len(matrix) + right.shape[1]
    rows, pivot = np.empty((size, width), right.dtype), np.empty(width, right.dtype)
    for row in range(size):
        for column in range(size):
            rows[row, column] = matrix[row, column]
        for column in range(right.shape[1]):
            rows[row, size + column] = right[row, column]
    for step in range(size):  # Gauss and Jordan's elimination
        for column in range(width):
            pivot[column] = rows[step, column] / rows[step, step]
        for row in range(size):
            share = rows[row, step]
            for column in range(np.uintp(step - step % 8), np.uintp(width)):
                rows[row, column] -= share * pivot[column]
        for column in range(width):
            rows[step, column] = pivot[column]
    return rows[:, size:].copy()


@compiled
def ranked(values: np.ndarray, rank: int) -> float:
    """What `sorted(values)[rank]` would be, for contiguous float32 values that are not negative."""
    bits, found = values.view(np.int32), np.int32(0)  # which are in the same order as integers
    for bit in range(30, -1, -1):
        trial, below = np.int32(found | 1 << bit), np.int32(0)
        for at in range(len(bits)):
            below = np.int32(below + (bits[at] < trial))
        found = trial if below <= rank else found
    return float(np.int32(found).view(np.float32))


@compiled
def quantile(values: np.ndarray, share: float) -> float:
    """As numpy's, for the values that `ranked` takes; 0 if there are none."""
    if not len(values):
        return 0.0
    place = share * (len(values) - 1)
    low, high = ranked(values, int(place)), ranked(values, int(np.ceil(place)))
    return low + (high - low) * (place - int(place))
