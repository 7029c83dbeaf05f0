import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import perpend
from perpend._report.plot import prepare
from perpend._report.plot_data import PlotData
from support.pages import HOSTILE, Page
from support.small_data import mixed_table, x, y

KINDS = ["residuals", "qq", "scale_location", "leverage"]
KINDS += ["added_variable", "coefficients", "fit", "projection"]
DATA = mixed_table()


def chart(fit, kind, column=None):
    return prepare(PlotData(fit._estimate, fit._covariance), kind, column)


def drawn(fit, kind, column=None):
    """Draw all the way to a file, and give the axes and the text that the file holds."""
    ax = Figure(layout="constrained").add_subplot()
    assert fit.plot(kind, column=column, ax=ax) is ax
    file = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return ax, Page(file.getvalue()).text


def test_residuals_are_weighted_and_leave_out_rows_that_do_not_count():
    data = DATA | {"w": DATA["w"] * (np.arange(60) != 3), "a": DATA["a"].copy()}
    data["a"][7] = np.nan
    frame = pd.DataFrame(data, index=[f"r{i}" for i in range(60)])
    fit = perpend.ols("y ~ a + b", frame, weights="w", missing="drop")
    expected = np.c_[fit.fitted, fit.residuals * np.sqrt(data["w"])]
    ax, text = drawn(fit, "residuals")
    assert_allclose(ax.collections[0].get_offsets(), np.delete(expected, [3, 7], axis=0))
    worst = np.argsort(-np.abs(expected[:, 1]))[:3]
    assert [mark.label for mark in chart(fit, "residuals").cloud.marks] == [f"r{i}" for i in worst]
    assert f"r{worst[0]}" in text


def test_qq_of_frequency_weights_is_that_of_the_repeated_rows():
    repeated = {name: np.repeat(values, DATA["k"]) for name, values in DATA.items()}
    whole = perpend.ols("y ~ a", repeated)
    counted = perpend.ols("y ~ a", DATA, weights="k", weight_kind="frequency")
    n = whole.nobs
    scores = stats.norm.ppf((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    for fit in (whole, counted):
        points, marks, _ = chart(fit, "qq").cloud
        assert_allclose(
            points[:2], [scores, np.sort(whole.influence()["standardized"])], atol=1e-12
        )
        assert abs(marks[0].x) == pytest.approx(scores[-1])


def test_cooks_contours_pass_through_rows_at_that_distance():
    fit = perpend.ols("y ~ a + b", DATA, weights="w")
    shown, distances = chart(fit, "leverage"), fit.influence()["cooks_distance"]
    contour = next(line for line in shown.lines if line.role == "contour")
    level = float(contour.label.split()[2])
    h, r = shown.cloud.points[:2]
    assert_allclose(level * (r / np.interp(h, contour.x, contour.y)) ** 2, distances, rtol=2e-3)
    assert shown.cloud.marks[0].label == str(distances.argmax())


def test_a_row_of_leverage_one_is_named_and_not_drawn():
    fit = perpend.ols(np.c_[x, x == 6], y)
    for kind in ("qq", "scale_location", "leverage"):
        assert len(chart(fit, kind).cloud.points.x) == 5
        assert "leverage of 1: row '5'" in drawn(fit, kind)[1]


@pytest.mark.parametrize("weights", [None, "w"])
def test_added_variable_matches_two_real_regressions(weights):
    fit = perpend.ols("y ~ a + b + C(g)", DATA, weights=weights)
    points = chart(fit, "added_variable", "b").cloud.points
    for values, response in zip(points[:2], "by", strict=True):
        rest = perpend.ols(f"{response} ~ a + C(g)", DATA, weights=weights)
        assert_allclose(values, rest.residuals, atol=1e-12)


@pytest.mark.parametrize(
    "terms", ["c", "log(c)", "c + I(c**2)", "poly(c, 3)", "bs(c, df=5)", "0 + sqrt(c) + I(1 / c)"]
)
@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_the_curve_and_its_bands_are_the_predictions(terms, cov):
    fit = perpend.ols(f"y ~ {terms}", DATA, cov=cov)
    shown = chart(fit, "fit")
    (line,), (outer, inner) = shown.lines, shown.bands
    expected = fit.predict_interval({"c": line.x})
    assert (shown.x_label, line.x[0], line.x[-1]) == ("c", DATA["c"].min(), DATA["c"].max())
    assert_allclose(shown.cloud.points[:2], [DATA["c"], DATA["y"]])
    found = [line.y, inner.lower, inner.upper, outer.lower, outer.upper]
    names = ["fit", "ci_lower", "ci_upper", "pi_lower", "pi_upper"]
    assert_allclose(found, [expected[name] for name in names], atol=1e-11)


def test_each_column_of_an_array_is_a_variable_of_its_own():
    fit = perpend.ols(np.vander(x, 3, increasing=True), y, intercept=False)
    shown = chart(fit, "fit")
    (line,) = shown.lines
    assert shown.x_label == fit.names[1]
    assert_allclose(line.y, fit.coef[0] + fit.coef[1] * line.x + fit.coef[2] * np.mean(x**2))


def test_other_columns_are_held_at_their_weighted_means():
    fit = perpend.ols("y ~ a + log(c) + b", DATA, weights="w")
    shown = chart(fit, "fit", "c")
    means = {name: np.average(DATA[name], weights=DATA["w"]) for name in "ab"}

    def at(c):
        new = {name: np.full(len(c), mean) for name, mean in means.items()} | {"c": c}
        return fit.predict_interval(new, weights=np.median(DATA["w"]))

    assert_allclose(shown.bands[0].upper, at(shown.lines[0].x)["pi_upper"])
    assert_allclose(shown.cloud.points.y, at(DATA["c"])["fit"] + fit.residuals)
    assert f"weight {np.median(DATA['w']):.3g}" in shown.bands[0].label
    assert_allclose(chart(fit, "fit", "log(c)").lines[0].y, shown.lines[0].y)


def test_a_lost_variable_gives_way_to_its_column_or_is_refused():
    def revived(formula):
        return pickle.loads(pickle.dumps(perpend.ols(formula, DATA)))

    assert chart(revived("y ~ log(c)"), "fit").x_label == "log(c)"
    assert chart(revived("y ~ c + log(c)"), "fit").x_label == "c"
    with pytest.raises(perpend.InputError, match="cannot recover"):
        chart(revived("y ~ poly(c, 2)"), "fit")


def test_the_projection_is_a_right_triangle_with_the_fits_sides():
    fit = perpend.ols("y ~ a + b", DATA, weights="w")
    shown = chart(fit, "projection")
    centred = fit.fitted - np.average(DATA["y"], weights=DATA["w"])
    sides = [centred + fit.residuals, centred, fit.residuals]
    assert_allclose(np.square(shown[3:6]), np.square(sides) @ DATA["w"])


def test_coefficients_use_the_fits_covariance_and_stay_legible():
    rng = np.random.default_rng(0)
    fit = perpend.ols(rng.normal(size=(300, 100)), rng.normal(size=300), cov="HC1")
    shown = chart(fit, "coefficients")
    rows = np.sort(1 + np.argsort(-np.abs(fit.t[1:]))[:30])
    assert shown.names == [fit.names[row] for row in rows]
    assert_allclose(np.c_[shown.lower, shown.upper], fit.conf_int()[rows])
    assert "30 of 100" in drawn(fit, "coefficients")[1]


def test_the_trend_follows_a_bend():
    a = np.linspace(-1, 1, 5000)
    trend = chart(perpend.ols(a, 5 * a + a**2), "residuals").lines[1]
    assert_allclose(trend.y, ((trend.x - 1 / 3) / 5) ** 2 - 1 / 3, atol=0.07)


@pytest.mark.parametrize("kind", ["residuals", "qq", "scale_location", "added_variable", "fit"])
def test_large_fits_draw_few_dots_and_name_the_outlier(kind):
    rng = np.random.default_rng(0)
    a, noise = rng.normal(size=(2, 50_000))
    a[12345], noise[12345] = 2, 30
    fit = perpend.ols(a, a + noise)
    ax, text = drawn(fit, kind)
    assert "12345" in text.split()
    assert len(ax.collections[-1].get_offsets()) <= 500
    assert kind == "qq" or ax.images[0].get_array().sum() == 50_000 - 50


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e160, 1e160), (1e-300, 1e-290), (1e300, 1)])
def test_extreme_units_still_spread_over_the_axes(kind, x_unit, y_unit):
    ax, text = drawn(perpend.ols(x * x_unit, y * y_unit), kind)
    assert "nan" not in text
    assert ax.dataLim.width > 0.3 * ax.viewLim.width


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_are_never_mathematics():
    rng = np.random.default_rng(0)
    index = [f"${i}^{{$" for i in range(30)]
    X = pd.DataFrame(rng.normal(size=(30, len(HOSTILE))), index, HOSTILE)
    fit = perpend.ols(X, pd.Series(rng.normal(size=30), index, name="$y_$"))
    assert all(name in drawn(fit, "coefficients")[1] for name in HOSTILE)
    for kind in ("added_variable", "fit"):
        assert all(part in drawn(fit, kind, "$\\x$")[1] for part in ("$\\x$", "$y_$", "^{$"))
    assert "Fitted $y_$" in drawn(fit, "residuals")[1]


@pytest.mark.parametrize(
    ("formula", "options", "kind", "column", "message"),
    [
        ("y ~ a", {}, "resid", None, "kind must be"),
        ("y ~ a", {}, "qq", "a", "column is for"),
        ("y ~ a", {}, "fit", "aa", "did you mean"),
        ("y ~ a", {}, "added_variable", "aa", "did you mean"),
        ("y ~ 1", {}, "fit", None, "only an intercept"),
        ("y ~ 1", {}, "added_variable", None, "no estimable column"),
        ("y ~ a * b", {}, "fit", "a", "share a term"),
        ("y ~ C(g)", {}, "fit", None, "category"),
        ("I(2 * a) ~ a", {}, "qq", None, "perfect"),
        ("I(0 * a) ~ a", {}, "projection", None, "does not vary"),
        ("y ~ a + b", {"constraints": "a = 1"}, "projection", None, "constraints"),
        ("y ~ a + b", {"constraints": "a = b"}, "added_variable", None, "constraints"),
        ("y ~ a + b + I(a + b)", {"collinear": "min_norm"}, "added_variable", "a", "depends"),
    ],
)
def test_what_cannot_be_drawn_is_refused(formula, options, kind, column, message):
    with pytest.raises(perpend.InputError, match=message):
        drawn(perpend.ols(formula, DATA, **options), kind, column)


@pytest.mark.parametrize("kind", [*KINDS[:5], "fit"])
def test_edited_data_are_refused(kind):
    a = x.copy()
    fit = perpend.ols(a, y)
    a[0] = 9
    with pytest.raises(perpend.InputError, match="changed"):
        drawn(fit, kind)


def test_pyplot_serves_only_when_there_are_no_axes(tmp_path):
    script = """
import sys, matplotlib, perpend
from matplotlib.figure import Figure
matplotlib.use("agg")
fit = perpend.ols(range(9), [1, 3, 2, 5, 4, 6, 9, 7, 8])
fit.plot(ax=Figure().add_subplot())
fit.report("fit.html")
assert "matplotlib.pyplot" not in sys.modules
assert fit.plot("qq") is sys.modules["matplotlib.pyplot"].gca()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    with pytest.raises(TypeError, match="ax must be"):
        perpend.ols(x, y).plot(ax=Figure())
