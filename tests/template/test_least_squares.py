import numpy as np
import pytest

from facelab.core.template.least_squares import conjugate_gradients, factorise


@pytest.mark.parametrize("factored_rows", [300, 60])
def test_a_problem_is_solved_with_its_own_factor_or_that_of_a_part(factored_rows):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(300, 41)) * np.geomspace(30, 0.1, 41)).astype(np.float32)
    diagonal, pull = np.full(40, 0.5, np.float32), rng.normal(size=40).astype(np.float32)
    found = conjugate_gradients(rows, diagonal, pull, factorise(rows[:factored_rows], diagonal), 1e-8)
    left, right = rows[:, :-1].astype(float), rows[:, -1]
    exact = np.linalg.solve(left.T @ left + np.diag(diagonal), left.T @ right + pull)
    np.testing.assert_allclose(found, exact, atol=1e-4)
