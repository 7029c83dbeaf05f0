"""Constraints that identify aliased columns keep their digits beside any units and offsets."""

import numpy as np
import pytest

import perpend
from support.constrained_cases import ConstrainedCase, draw
from support.exact import digits

pytestmark = pytest.mark.filterwarnings("ignore:.*dependent:perpend.CollinearityWarning")


def fitted(case):
    constraints = case.matrix, case.targets
    return perpend.ols(case.X[:, 1:], case.y, weights=case.weights, constraints=constraints)


def test_random_constraints_against_exact_arithmetic():
    unsettled = 0
    for seed in range(200):
        case = draw(seed)
        fit, (coef, se) = fitted(case), case.exact()
        unsettled += bool(fit.aliased)
        if not fit.aliased:
            restricts = len(case.matrix) > case.n_identifying()
            assert digits(fit.coef, coef) >= (13 if restricts else 14), seed
            assert digits(fit.se, se) >= 11, seed
    assert unsettled <= 3


def test_a_saved_model_keeps_the_refined_dependencies(tmp_path):
    case = draw(35)
    fitted(case).save(tmp_path / "fit.json")
    assert digits(perpend.load(tmp_path / "fit.json").coef, case.exact()[0]) >= 14


def test_a_weight_that_one_float_cannot_hold_costs_no_digits(tmp_path):
    case = draw(2503)
    fitted(case).save(tmp_path / "fit.json")
    coef, se = case.exact()
    for fit in (fitted(case), perpend.load(tmp_path / "fit.json")):
        assert digits(fit.coef, coef) >= 14
        assert digits(fit.se, se) >= 11


@pytest.mark.parametrize("seed", range(5))
def test_a_total_that_was_rounded_needs_no_warning(seed):
    a, b, y = np.random.default_rng(seed).normal(size=(3, 50)) * [[1], [100], [1]]
    X = np.column_stack([np.ones(50), a, b, a + b])
    case = ConstrainedCase(X, y, None, np.array([[0.0, 1, 2, 0]]), np.ones(1))
    fit = fitted(case)
    assert digits(fit.coef, case.exact()[0]) >= 12
    np.testing.assert_allclose(fit.predict(X[:, 1:]), fit.fitted, atol=1e-12)


def test_a_weight_that_would_overflow_t_is_refused():
    data = dict(zip("yab", np.random.default_rng(0).normal(size=(3, 50)), strict=True))
    with pytest.raises(perpend.InputError, match="rescale"):
        perpend.ols("y ~ a + b", data, constraints="a + 1e-308 * b = 1")
    assert np.isfinite(perpend.ols("y ~ a + b", data, constraints="a + 1e-290 * b = 1").t).all()


@pytest.mark.parametrize("spread", [0, 30])
@pytest.mark.parametrize("step", [1, 0.1])
def test_a_coefficient_that_a_difference_of_equalities_fixes_has_no_error(step, spread):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = np.column_stack([np.ones(30), rng.normal(size=(30, 6))]), rng.normal(size=30)
        C, fixed = rng.integers(-9, 10, (4, 7)).astype(float), seed % 7
        C[1] = 3 * C[0] + step * np.eye(7)[fixed]
        units = 2.0 ** rng.integers(-spread, spread + 1, 4)
        C, d = C * units[:, None], rng.integers(-3, 4, 4) * units
        fit = perpend.ols(X[:, 1:], y, constraints=(C, d))
        coef, errors = ConstrainedCase(X, y, None, C, d).exact()
        assert fit.se[fixed] == errors[fixed] == 0
        assert digits(fit.coef, coef) >= 14
        assert digits(fit.se, errors) >= 10
