"""Slopes and the delta method, against derivatives in closed form."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import perpend
from perpend._formula.transforms import ATTRIBUTES

RNG = np.random.default_rng(5)
DATA = pd.DataFrame({"x": RNG.uniform(0.1, 0.9, 80), "z": RNG.uniform(1, 2, 80)})
DATA["g"], DATA["k"] = RNG.choice(list("abc"), 80), RNG.integers(0, 9, 80)
DATA["y"] = 4 * DATA.x - 3 * DATA.x**2 + DATA.z + 0.1 * RNG.normal(size=80)
NOT_FUNCTIONS_OF_ONE = "e pi inf nan where clip logical_and logical_or"
BINARY = "arctan2 fmax fmin hypot maximum minimum mod power"
FLAT = "ceil floor isfinite isnan logical_not rint round sign trunc"


def differenced(fit, data, name="x", step=1e-6):
    above, below = (fit.predict(data.assign(**{name: data[name] + h})) for h in (step, -step))
    return (above - below) / (2 * step)


def test_a_quadratic_has_its_slope_in_closed_form():
    fit = perpend.ols("y ~ g * x + I(x**2) + x:z", DATA, cov="HC3")
    rows = DATA[DATA.g == "b"]
    text = f"x + g[T.b]:x + {2 * rows.x.mean():.17g} * I(x**2) + {rows.z.mean():.17g} * x:z"
    found, expected = fit.slopes("x", by="g"), fit.contrast(text)
    assert found.index == ("a", "b", "c")
    for name in expected.columns:
        assert found[name][1] == pytest.approx(expected[name][0], rel=1e-12)
    fixed = fit.slopes("x", at={"g": "a", "z": 2, "x": [0, 1]})
    assert_allclose(fixed["se"], fit.contrast("x + 2 * x:z, x + 2 * x:z + 2 * I(x**2)")["se"])


@pytest.mark.parametrize("basis", ["poly(x, 3)", "poly(x, 3, raw=True)", "bs(x, df=3)"])
def test_slopes_do_not_depend_on_the_basis(basis):
    expected = perpend.ols("y ~ g * (x + I(x**2) + I(x**3))", DATA).slopes("x", by="g")
    found = perpend.ols(f"y ~ g * {basis}", DATA).slopes("x", by="g")
    assert_allclose(found["estimate"], expected["estimate"], 1e-12)
    assert_allclose(found["se"], expected["se"], 1e-12)


def soft(values):
    return np.maximum(values - 0.5, 0) + np.exp(values)


@pytest.mark.parametrize(
    "terms",
    [
        *("g * bs(x, df=5)", "bs(log(x), df=4, degree=1):z", "cr(x, df=4)", "cc(3 * x, df=4)"),
        "cr(x, knots=[0.5], lower_bound=0.3, upper_bound=0.7)",
        "cc(x, knots=[0.4, 0.5], lower_bound=0.3, upper_bound=0.7)",
        "bs(x, knots=[0.5], lower_bound=0.3, upper_bound=0.7, extrapolation='clip')",
        *("scale(x):log(x):g", "center(x) * standardize(k)", "I(scale(x)**2 - 1 / x)", "I(2**-x)"),
        *("I((g == 'a') * x**z)", "x * C(x > 0.5)", "I(x % 0.3 + x // 0.2)", "abs(x - 0.5)"),
        *("np.where(x > 0.5, x, -x * x)", "np.clip(x, 0.3, 0.6)", "sqrt(np.maximum(x - 0.5, 0))"),
        *("exp10(x)", "soft(x):g", "x.clip(0.3, 0.6)"),
    ],
)
def test_slopes_are_the_mean_derivatives_of_the_predictions(terms):
    fit = perpend.ols(f"y ~ {terms} + z + g", DATA)
    inner = DATA.assign(x=0.45)
    assert fit.slopes("x", at={"x": 0.45})["estimate"] == pytest.approx(
        differenced(fit, inner).mean(), abs=1e-7
    )
    # A B-spline has no value beyond its ends, so those rows move inwards.
    least, most = DATA.x.min() + 1e-7, DATA.x.max() - 1e-7
    slopes = differenced(fit, DATA.assign(x=DATA.x.clip(least, most)), step=5e-8)
    assert_allclose(
        fit.slopes("x", "g")["estimate"], pd.Series(slopes).groupby(DATA.g).mean(), atol=2e-6
    )


@pytest.mark.parametrize("name", sorted(ATTRIBUTES["np"] - {*NOT_FUNCTIONS_OF_ONE.split()}))
def test_every_known_function_has_its_derivative(name):
    argument = "x, z * x * x" if name in BINARY.split() else "x + 1" if name == "arccosh" else "x"
    call = f"np.{name}({argument})"
    fit = perpend.ols(f"y ~ I({call} + x)" if name in FLAT.split() else f"y ~ {call}", DATA)
    assert fit.slopes("x")["estimate"] == pytest.approx(differenced(fit, DATA).mean(), rel=1e-7)


def test_a_step_adds_nothing_and_a_kink_counts_from_the_right():
    fit = perpend.ols("y ~ k + I(k > 4) + np.maximum(k - 4, 0)", DATA)
    expected = fit.coef[1] + fit.coef[3] * (DATA.k >= 4).mean()
    assert fit.slopes("k")["estimate"] == pytest.approx(expected, rel=1e-13)
    with pytest.raises(perpend.InputError, match="no derivative at k = 0"):
        perpend.ols("y ~ sqrt(k)", DATA).slopes("k")
    with pytest.raises(perpend.InputError, match="no fixed meaning"):
        perpend.ols("y ~ I(x - x.mean())", DATA).slopes("x")


def test_a_cell_without_rows_has_no_mean_slope():
    data = DATA.assign(high=(DATA.z > 1.5) & (DATA.g != "c"))
    table = perpend.ols("y ~ g + high + I(x**2)", data).slopes("x", by=["g", "high"])
    assert np.isnan(table["estimate"]).tolist() == [False] * 5 + [True]
    assert "no row" in table.notes[-1]


def test_the_delta_method_takes_the_exact_gradient():
    fit = perpend.ols("y ~ x + I(x**2) + z + log(z)", DATA, cov=perpend.Cluster("k", kind="CR2"))
    _, a, b, c, d = fit.coef
    table = fit.delta("-x / (2 * I(x**2)), exp(x) * z^2 - log(z), np.log((x)) = 1, -2**-x")
    values = [-a / (2 * b), np.exp(a) * c**2 - d, np.log(a) - 1, -(2**-a)]
    gradients = [
        [0, -1 / (2 * b), a / (2 * b * b), 0, 0],
        [0, np.exp(a) * c**2, 0, 2 * c * np.exp(a), -1],
        [0, 1 / a, 0, 0, 0],
        [0, np.log(2) * 2**-a, 0, 0, 0],
    ]
    assert_allclose(table["estimate"], values, 1e-14)
    for name in ("se", "df"):
        assert_allclose(table[name], fit.contrast(gradients)[name], 1e-12)


def test_a_coefficient_may_share_a_function_s_name():
    fit = perpend.ols("y ~ exp", DATA.assign(exp=DATA.x))
    assert fit.delta("exp(exp)")["estimate"][0] == pytest.approx(np.exp(fit.coef[1]))


def test_functions_that_the_fit_does_not_determine_are_nan():
    with pytest.warns(perpend.CollinearityWarning):
        fit = perpend.ols("y ~ x + u + z", DATA.assign(u=2 * DATA.x))
    table = fit.delta(["(x + 2 * u) / z", "x / z", "u**2", "log(-z)", "1 / (z - z)"])
    assert table["se"][0] == pytest.approx(perpend.ols("y ~ x + z", DATA).delta("x / z")["se"][0])
    assert np.isnan([table["estimate"][1:], table["se"][1:]]).all()
    assert len(table.notes) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("print(x)", "no coefficient"),
        ("x.real", "no coefficient"),
        ("x z", "needs an operator"),
        ("exp(x", "closing bracket"),
        ("exp(g)", "whole term"),
        ("", "is missing"),
        ("(" * 60 + "x" + ")" * 60, "nested more than"),
        ("x" + "**x" * 60, "nested more than"),
        ("x" + "+x" * 60_000, "operations"),
        ("x" + " " * 1_000_000, "longer than"),
    ],
    ids=lambda value: value[:12],
)
def test_text_that_is_no_function_is_refused(text, message):
    with pytest.raises(perpend.InputError, match=message):
        perpend.ols("y ~ x + z + g", DATA).delta(text)


def test_intervals_for_a_peak_and_for_a_slope_cover():
    rng, draws = np.random.default_rng(1), 400
    x = DATA.x.to_numpy()
    responses = {f"y{k}": 4 * x - 3 * x**2 + 0.1 * rng.normal(size=80) for k in range(draws)}
    fits = perpend.ols_many(f"{' + '.join(responses)} ~ x + I(x**2)", responses | {"x": x})
    for truth, answer in (
        (2 / 3, lambda fit: fit.delta("-x / (2 * I(x**2))", level=0.8)),
        (4 - 6 * x.mean(), lambda fit: fit.slopes("x", level=0.8)),
    ):
        tables = [answer(fits[name]) for name in responses]
        covered = np.mean([t["ci_lower"][0] < truth < t["ci_upper"][0] for t in tables])
        assert abs(covered - 0.8) < 3 * np.sqrt(0.8 * 0.2 / draws)


def test_a_power_of_a_coefficient_that_is_zero_has_a_slope():
    fit = perpend.ols("y ~ x + z", DATA, constraints="z = 0")
    assert_allclose(fit.delta("x + z**0, x + z**(2 + x**2)")["se"], fit.se[1], 1e-12)
