"""Large linear least squares, one after another, where each is much like the last.

Forming and factorising the normal equations is most of the work. So that is done only now and then, and conjugate
gradients, with the last factor as preconditioner, solve the problems in between. `rows` (k, n + 1) are the equations
with their right-hand sides last, and `diagonal` (n,) is added to the normal matrix. All is float32.
"""

import numpy as np

from facelab.core.compiled import compiled

_MOST_STEPS = 60


def factorise(rows: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """(n, n): the lower Cholesky factor of the normal matrix."""
    return _cholesky(rows.T @ rows, diagonal)


@compiled
def _cholesky(products: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """Compiled, as NumPy's would work in float64 and SciPy's would hold the GIL."""
    for row in range(len(diagonal)):
        products[row, row] += diagonal[row] + 1e-5 * products[row, row]  # the small share outweighs rounding
    return np.linalg.cholesky(products[:-1, :-1])


@compiled(fastmath=True)
def conjugate_gradients(
    rows: np.ndarray, diagonal: np.ndarray, pull: np.ndarray, factor: np.ndarray, tolerance: float
) -> np.ndarray:
    """(n,): the solution, with `pull` (n,) added to the right-hand side of the normal equations.

    It stops when the sum of squares could fall by only about `tolerance` more.
    """
    count = len(diagonal)
    solution, direction = np.zeros(count, np.float32), np.zeros(count, np.float32)
    downhill, bent, gain = pull.copy(), np.empty(count, np.float32), np.float32(1)
    for row in range(len(rows)):
        _add(downhill, rows[row, count], rows[row], count)
    for _ in range(_MOST_STEPS):
        guess = _substitute(factor, downhill)
        before, gain = gain, _dot(guess, downhill, count)
        if not gain > tolerance:
            break
        for index in range(count):
            direction[index] = guess[index] + gain / before * direction[index]
            bent[index] = diagonal[index] * direction[index]
        for row in range(len(rows)):
            _add(bent, _dot(rows[row], direction, count), rows[row], count)
        length = gain / _dot(direction, bent, count)
        _add(solution, length, direction, count)
        _add(downhill, -length, bent, count)
    return solution


@compiled(fastmath=True, error_model="numpy")
def _substitute(factor: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solves `factor @ factor.T @ x = vector`."""
    x = vector.copy()
    for row in range(len(x)):
        x[row] = (x[row] - _dot(factor[row], x, row)) / factor[row, row]
    for row in range(len(x) - 1, -1, -1):
        x[row] /= factor[row, row]
        _add(x, -x[row], factor[row], row)
    return x


@compiled(fastmath=True, forceinline=True)
def _dot(a: np.ndarray, b: np.ndarray, count: int) -> np.float32:
    total = np.float32(0)
    for index in range(count):
        total += a[index] * b[index]
    return total


@compiled(fastmath=True, forceinline=True)
def _add(target: np.ndarray, times: float, source: np.ndarray, count: int) -> None:
    for index in range(count):
        target[index] += times * source[index]
