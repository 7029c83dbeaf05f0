"""The Anderson-Rubin set, against a least-squares test at each value of the coefficient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import perpend
from support.instrumented import table

COVARIANCES = [
    "classical",
    "HC1",
    perpend.Cluster("firm"),
    perpend.HAC(2, time="year", unit="firm"),
]


def p_value(data, value, instruments, cov):
    formula = f"rest ~ x + {' + '.join(instruments)} | year"
    fit = perpend.ols(formula, data.assign(rest=data.y - value * data.d1), weights="w", cov=cov)
    return fit.test(", ".join(f"{name} = 0" for name in instruments)).p


def limits(data, instruments, cov, level=0.95):
    formula = f"y ~ x + [d1 ~ {' + '.join(instruments)}] | year"
    found = perpend.iv(formula, data, weights="w", cov=cov).anderson_rubin(level)
    return np.column_stack([found["ci_lower"], found["ci_upper"]])


@pytest.mark.parametrize("cov", COVARIANCES)
def test_the_set_holds_the_values_that_the_test_accepts(cov):
    shapes = set()
    for seed in range(16):
        data = table(120, seed, strength=(2, 0.3, 0, 0)[seed % 4])
        data["y"] += data.d2 + 3 * data.z3 * (seed == 4)
        instruments, level = ["z1", "z2", "z3"][: 1 + (seed + 1) % 3], (0.95, 0.7)[seed >= 8]
        found = limits(data, instruments, cov, level)
        shapes.add((len(found), int(np.isinf(found).sum())))
        for end in found[np.isfinite(found)]:
            assert_allclose(p_value(data, end, instruments, cov), 1 - level, 1e-9)
        for value in 2 + np.tan(np.linspace(-1.57, 1.57, 14)):
            inside = ((found[:, 0] <= value) & (value <= found[:, 1])).any()
            assert inside == (p_value(data, value, instruments, cov) >= 1 - level)
    # Nothing, an interval, the whole line, and two rays.
    assert shapes >= {(0, 0), (1, 0), (1, 2), (2, 2)}


@pytest.mark.parametrize("noise", [1e-6, 1e-12, 0])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_first_stage_with_almost_no_noise(noise, cov):
    data = table(120)
    data["d1"] = data.z1 + data.z2 + noise * data.u
    data["y"] = 2 * data.d1 + data.u
    (found,) = limits(data, ["z1", "z2"], cov)
    assert_allclose([p_value(data, end, ["z1", "z2"], cov) for end in found], 0.05, 1e-9)


@pytest.mark.parametrize("strength", [1, 0.2])
def test_the_set_follows_the_units(strength):
    data = table(120, strength=strength)
    scaled = data.assign(y=data.y * 1e-100 + 1e-97, d1=data.d1 * 1e100, z1=data.z1 * 1e50)
    expected = limits(data, ["z1"], "HC1") * 1e-200
    assert_allclose(limits(scaled, ["z1"], "HC1"), expected, 1e-10)


def test_the_summary_shows_the_set_only_for_weak_instruments():
    strong, weak = (perpend.iv("y ~ x + [d1 ~ z1]", table(strength=s)) for s in (1, 0.3))
    for fit in (strong, weak):
        assert f"F(1, 87) = {fit.first_stage['d1']['z1'].t ** 2:.6g}" in fit.summary()
    assert "Anderson-Rubin" not in strong.summary()
    assert "weak for 'd1'" in weak.summary()
    assert f"{weak.anderson_rubin(0.5)['ci_upper'][0]:.6g}]" in weak.summary(0.5)


def test_requests_without_a_set_are_errors():
    data = table()
    with pytest.raises(perpend.InputError, match="for one endogenous column"):
        perpend.iv("y ~ [d1 + d2 ~ z1 + z3]", data).anderson_rubin()
    with pytest.raises(perpend.InputError, match="level must lie"):
        perpend.iv("y ~ [d1 ~ z1]", data).anderson_rubin(95)
    few = perpend.iv("y ~ [d1 ~ z1 + z2 + z3]", data, cov=perpend.Cluster("g"))
    with pytest.raises(perpend.InputError, match="can support only 2 of the 3"):
        few.anderson_rubin()
