"""The matrix product of the networks and of registration, for use inside compiled loops.

On their small matrices it is as fast as BLAS. It can leave out half of a symmetric result, and spares each command the
loading of SciPy, through which numba would call BLAS.
"""

import numpy as np

from facelab.core.compiled import compiled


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
