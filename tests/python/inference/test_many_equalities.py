"""Many equalities are refined without the search, and get the coefficients that it would give."""

from unittest import mock

import numpy as np
import pytest
from scipy import sparse

import perpend
from perpend._inference.constraints import equalities
from support.exact import digits

ROWS, COLUMNS, COUNT = 300, 60, 30


def problem(case):
    """The arguments of a fit, with a coefficient held at 0 and another at 1 / 3."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(ROWS, COLUMNS)), rng.normal(size=ROWS)
    C, d = rng.normal(size=(COUNT, COLUMNS + 1)), rng.normal(size=COUNT)
    C[:2], d[:2] = 3 * np.eye(2, COLUMNS + 1, 4), [0, 1]
    units = 10 ** rng.uniform(-30, 30, COLUMNS)
    changes = {
        "plain": {},
        "weights": {"weights": 1e20 * rng.lognormal(0, 2, ROWS)},
        "offsets": {"X": X + 100, "y": y + 1e3},
        "units": {"X": X * units, "constraints": (C * np.append(1, units), d)},
        "effects": {"absorb": list(rng.integers(8, size=(2, ROWS))), "constraints": (C[:, 1:], d)},
        "sparse": {"X": sparse.csr_array(X * (rng.random(X.shape) < 0.1))},
    }
    return {"X": X, "y": y, "constraints": (C, d)} | changes[case]


def searched(arguments):
    with mock.patch.object(equalities, "_QUICK_SEARCH", np.inf):
        return perpend.ols(**arguments).coef


@pytest.mark.parametrize("case", ["plain", "weights", "offsets", "units", "effects", "sparse"])
def test_steps_alone_give_the_coefficients_of_the_search(case):
    arguments = problem(case)
    with mock.patch.object(equalities, "solve_bounded", side_effect=AssertionError("searched")):
        fit = perpend.ols(**arguments)
    assert digits(fit.coef, searched(arguments)) >= 15


def test_coefficients_that_are_only_rounding_are_left_to_the_search():
    arguments = problem("plain")
    C, truth = arguments["constraints"][0], np.arange(COLUMNS + 1) % 3 / 7
    arguments |= {"y": arguments["X"] @ truth[1:], "constraints": (C, C @ truth)}
    assert np.array_equal(perpend.ols(**arguments).coef, searched(arguments))
