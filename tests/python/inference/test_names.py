"""Names as people type them: any spacing, whole terms and baseline levels."""

import numpy as np
import pytest

import perpend
from perpend._inference.parsing.names import names_of


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(size=120) for name in ("y", "x", "x1", "income", "meduc")}
    labels = {"g": ["a", "b", "c"], "h": ["New York", "(1, 2]", "z"], "year": [2019.0, 2020, 2021]}
    return numbers | {name: rng.choice(levels, 120) for name, levels in labels.items()}


@pytest.fixture(scope="module")
def fit(data):
    return perpend.ols("y ~ g * x + I(x**2) + C(year) + h + x1 + income + meduc", data)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("I(x**2)", "I(x ** 2)"),
        (" I( x  **2 ) ", "I(x ** 2)"),
        ("`I(x**2)`", "I(x ** 2)"),
        ("x : g[T.c]", "g[T.c]:x"),
        ("g[b]", "g[T.b]"),
        ("C(g)[T.b]", "g[T.b]"),
        ("year[T.2020]", "C(year)[T.2020.0]"),
        ("h[T.New  York]", "h[T.New York]"),
    ],
)
def test_a_coefficient_has_many_spellings(fit, typed, name):
    assert typed in fit
    assert fit[typed] == fit[name]
    assert fit.contrast(f"2*{typed}-1")["estimate"][0] == pytest.approx(2 * fit[name].estimate - 1)
    assert fit.contrast({typed: 1})["se"][0] == pytest.approx(fit[name].se)


@pytest.mark.parametrize(
    "formula",
    ["y ~ g * h * x", "y ~ 0 + g:h + g:bs(x, df=4)", "y ~ x + g:h | year", "y ~ C(g, Sum) * h"],
)
def test_every_coefficient_is_found_by_its_parts(data, formula):
    fit = perpend.ols(formula, data)
    names = names_of(fit._estimate.rows.encoding)
    for position, name in enumerate(fit.names):
        typed = " : ".join(reversed(name.split(":"))) + " "
        assert names.resolve(typed, "keep") == ("coefficient", name, (position,))


def test_a_baseline_level_counts_as_zero(fit, data):
    table = fit.contrast("g[T.b] - g[T.a], g[T.c]:x - g[a]:x, h[T.z] - h[T.(1,2]]")
    expected = [fit[name] for name in ("g[T.b]", "g[T.c]:x", "h[T.z]")]
    np.testing.assert_allclose(table["estimate"], [row.estimate for row in expected])
    np.testing.assert_allclose(table["se"], [row.se for row in expected])
    assert fit["g[T.a]"][:2] == (0, 0)
    assert "g[T.a]" not in fit
    other = perpend.ols("y ~ C(g, Treatment('b'))", data)
    typed = 'C(g,Treatment("b"))[T.c] - g[T.b]'
    assert other.contrast(typed)["estimate"][0] == pytest.approx(other.coef[2])


def test_a_category_without_a_baseline_has_none_to_name(data):
    for formula in ("y ~ 0 + g", "y ~ C(g, Sum)"):
        with pytest.raises(perpend.InputError, match="no coefficient"):
            perpend.ols(formula, data).contrast("g[T.a]")


def test_a_whole_term_is_tested_jointly(fit):
    expected = fit.test("C(year)[T.2020.0], C(year)[T.2021.0]")
    for typed in ("C(year)", "C( year ) = 0", "year", ["C(year)"]):
        assert fit.test(typed) == expected
    assert fit.test("x:g, x1").df[0] == 3
    assert fit.contrast("2 * g").index == ("2 * g[T.b]", "2 * g[T.c]")
    with pytest.raises(perpend.InputError, match="combines a whole term"):
        fit.test("g + x")
    with pytest.raises(KeyError, match="is a term"):
        fit["g"]


def test_constraints_take_the_same_names(data):
    fit = perpend.ols("y ~ g + I(x**2)", data, constraints="g = 0, I(x**2) = 1")
    np.testing.assert_allclose(fit.coef[1:], [0, 0, 1], atol=1e-15)


@pytest.mark.parametrize(
    "typed", ["g[T.d]", "g[T.d]:x", "I(x**3)", "x2", "feduc", "C(year)[T.2022]", "h:x", "log(x)"]
)
def test_no_other_level_or_term_is_suggested(fit, typed):
    with pytest.raises(perpend.InputError, match="no coefficient") as caught:
        fit.contrast(f"{typed} - x")
    assert repr(typed) in str(caught.value)
    assert "did you mean" not in str(caught.value)


@pytest.mark.parametrize(
    ("typed", "name"), [("incmoe", "income"), ("X1", "x1"), ("C(yaer)", "C(year)")]
)
def test_a_slip_is_corrected(fit, typed, name):
    with pytest.raises(perpend.InputError) as caught:
        fit.test(typed)
    assert f"did you mean {name!r}" in str(caught.value)


def test_free_spacing_changes_no_exact_reading():
    rng = np.random.default_rng(1)
    names = ["a", "b", "a-b", "2*a", "a b", "ab"]
    fit = perpend.ols(rng.normal(size=(30, 6)), rng.normal(size=30), names=names)
    _, a, b, joined, _, spaced, _ = fit.coef
    found = fit.contrast("a - b, a-b, 2 * a, a  b")["estimate"]
    np.testing.assert_allclose(found, [a - b, joined, 2 * a, spaced])


@pytest.mark.parametrize("inner", ["np.clip(t, -2, 2)", "np.where(`a, b` == ')', 0, t // 2)"])
def test_a_computed_category_goes_by_its_argument(inner):
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=70), "t": np.arange(70) % 7 - 3, "a, b": ["(", ")"] * 35}
    fit = perpend.ols(f"y ~ C({inner}, Treatment(-1))", data)
    term = fit.names[1].partition("[")[0]
    for name in inner, f"C({inner.replace(', -', ',-')})":
        assert fit.test(name).statistic == pytest.approx(fit.f_test.statistic)
        assert fit[f"{name}[1]"] == fit[fit.names[-1 - inner.startswith("np.clip")]]
        assert fit.means(name)["estimate"].tolist() == fit.means(term)["estimate"].tolist()
