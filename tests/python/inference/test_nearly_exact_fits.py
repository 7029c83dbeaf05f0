"""However small the residuals are, a robust error has 10 digits or is NaN with its reason."""

import numpy as np
import pytest

import perpend
from support.exact import digits
from support.instrumented import ExactIV

N = 80
REASON = "rounding swamps its robust errors"
FORMULAS = {"plain": "y ~ x + d", "absorbed": "y ~ x + d | g", "iv": "y ~ x + [d ~ z]"}


def table(size):
    """The slopes are 1/3 and 1/7, which no floats hold. Only rows with x = d = 0 have noise."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 20, (2, N)).astype(float)
    a[:12] = b[:12] = 0
    y = a + b
    y[:12] = size * rng.normal(size=12)
    rows = np.arange(N)
    labels = {"g": rows % 3, "cluster": rows % 13, "t": rows}
    return {"y": y, "x": 3 * a, "d": 7 * b, "z": b + rng.normal(size=N), **labels}


def fit_of(kind, data, cov):
    return (perpend.iv if kind == "iv" else perpend.ols)(FORMULAS[kind], data, cov=cov)


@pytest.mark.parametrize("kind", FORMULAS)
def test_errors_keep_their_digits_for_as_long_as_they_are_given(kind):
    given = []
    for power in range(12, 28):
        data = table(10.0**-power)
        constants = np.eye(3)[data["g"]] if kind == "absorbed" else np.ones(N)
        exogenous, d = np.column_stack([constants, data["x"]]), data["d"][:, None]
        exact = ExactIV(exogenous, d, data["z"][:, None] if kind == "iv" else d, data["y"], None)
        errors = fit_of(kind, data, "HC0").se[-2:]
        if not np.isnan(errors).all():
            assert digits(errors, exact.errors(np.eye(N))[-2:]) >= 10
            given.append(power)
    assert given == list(range(12, 20))


COVARIANCES = {
    "HC1": "HC1",
    "HC3": "HC3",
    "CR1": perpend.Cluster("cluster"),
    "CR2": perpend.Cluster("cluster", kind="CR2"),
    "HAC": perpend.HAC(2, time="t"),
    "DK": perpend.DriscollKraay("t"),
}


@pytest.mark.parametrize(
    ("kind", "name"),
    [(k, n) for k in FORMULAS for n in COVARIANCES if k != "iv" or n in ("HC1", "CR1", "HAC")],
)
def test_every_result_without_digits_is_nan_with_the_reason(kind, name, tmp_path):
    data, cov = table(1e-24), COVARIANCES[name]
    fit = fit_of(kind, data, cov)
    fit.save(tmp_path / "model.json")
    later = fit_of(kind, data, "classical").with_cov(cov)
    for each in fit, later, perpend.load(tmp_path / "model.json"):
        for values in each.se, each.vcov, each.conf_int(), each.contrast("x - d")["se"]:
            assert np.isnan(values).all()
        assert REASON in each.test("x = 0").reason
        assert REASON in " ".join(str(each.summary()).split())
        with pytest.raises(perpend.InputError, match=REASON):
            each.simulate(3)


def test_many_fits_have_no_such_errors_either():
    data = table(1e-24)
    for fits in (
        perpend.ols_by("y ~ x + d", data, by="g", cov="HC1"),
        perpend.ols_many("y ~ x + d", data, cov="HC1"),
        perpend.ols_rolling("y ~ x + d", data, window=N, cov="HC1"),
    ):
        assert np.isnan(fits.se).all()
        assert fits.status[-1] == "perfect fit"


@pytest.mark.parametrize("name", COVARIANCES)
def test_without_residuals_every_error_is_zero(name):
    assert fit_of("plain", table(0), COVARIANCES[name]).se.tolist() == [0, 0, 0]
