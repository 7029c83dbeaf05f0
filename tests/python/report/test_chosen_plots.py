import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import perpend
from perpend._report.plot import prepare
from perpend._report.plot_data import PlotData
from support.event_panel import event_panel

DATA = event_panel()


def chart(fit, kind, **options):
    return prepare(PlotData(fit._estimate, fit._covariance), kind, **options)


def drawn(fit, kind, size=(6, 4.5), **options):
    ax = fit.plot(kind, ax=Figure(size, layout="constrained").add_subplot(), **options)
    FigureCanvasAgg(ax.figure).draw()
    return ax


@pytest.mark.parametrize(
    "term",
    [
        "C(rel, contr.treatment(base=-1))",
        "C(rel, levels=[-1, 3, 2, 1, 0, -2, -3])",
        "C(text, contr.treatment(base='-1'))",
    ],
)
def test_an_event_study_runs_in_level_order_through_its_baseline(term):
    data = DATA.assign(text=pd.Categorical(DATA["rel"].astype(str)))
    fit = perpend.ols(f"y ~ x + {term} | state + year", data, cov=perpend.Cluster("state"))
    shown = chart(fit, "coefficients", keep=term)
    assert (shown.names, shown.baselines) == ([str(k) for k in range(-3, 4)], (2,))
    table = np.c_[fit.coef, fit.conf_int()]
    by_level = {name.split("[T.")[-1][:-1]: row for name, row in zip(fit.names, table, strict=True)}
    expected = [by_level.get(level, np.zeros(3)) for level in shown.names]
    assert_allclose(np.c_[shown.estimates, shown.lower, shown.upper], expected)
    ax = drawn(fit, "coefficients", drop="x")
    assert [tick.get_text() for tick in ax.get_xticklabels()][:4] == ["−3", "−2", "−1", "0"]


def test_levels_with_an_underscore_are_no_numbers():
    months = ["2020_9", "2020_10", "2021_1"]
    data = DATA.assign(month=pd.Categorical(np.resize(months, len(DATA)), months))
    shown = chart(perpend.ols("y ~ month", data), "coefficients")
    assert [
        name.removesuffix("]").split("[")[-1].removeprefix("T.") for name in shown.names
    ] == months


def test_an_interaction_with_the_treated_has_its_baseline_too():
    data = DATA.assign(treated=DATA["region"] == "west")
    fit = perpend.ols("y ~ C(treated) * C(date)", data)
    shown = chart(fit, "coefficients", keep="C(date):C(treated)")
    assert (shown.along, shown.names[:2]) == ("date", ["2000-03-01", "2001-03-01"])
    assert_allclose(shown.estimates, [0, *fit.coef[-11:]])


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
def test_an_event_study_of_one_date_survives_aliased_main_effects():
    data = DATA.assign(treated=(DATA["region"] == "west") * 1)
    fit = perpend.ols("y ~ treated * C(year, contr.treatment(base=2009)) | state + year", data)
    shown = chart(fit, "coefficients", keep="treated:year")
    means = data.pivot_table("y", "year", "treated")
    gaps = means[1] - means[0]
    assert_allclose(shown.estimates, gaps - gaps[2009], atol=1e-12)


def test_keep_takes_coefficients_and_baselines_in_its_own_order():
    fit = perpend.ols("y ~ region + I(x**2) + law", DATA)
    shown = chart(fit, "coefficients", keep=["I(x**2)", "region[T.north]", "Intercept"])
    assert shown.names == ["I(x ** 2)", "region[T.north]", "Intercept"]
    assert_allclose(shown.estimates, [fit.coef[fit.names.index("I(x ** 2)")], 0, fit.coef[0]])


def test_terms_of_interest_come_before_many_dummies():
    fit = perpend.ols("y ~ C(year) + law + x + C(state)", DATA)
    shown = chart(fit, "coefficients")
    assert shown.names == ["law", "x"]
    assert shown.notes[0] == "Not shown: C(year), C(state)."
    assert len(chart(fit, "coefficients", keep="state").names) == 36
    few = chart(perpend.ols("y ~ region + x", DATA), "coefficients")
    assert few.names == ["x", "region[T.north]", "region[T.south]", "region[T.west]"]


@pytest.mark.parametrize(
    ("terms", "by", "variable"),
    [
        ("x * region", None, "region"),
        ("0 + region + region:x", None, "region"),
        ("poly(x, 2) * C(region)", "C(region)", "region"),
        ("x + region", "region", "region"),
        ("x * law", "law", "law"),
    ],
)
def test_each_group_has_its_own_predictions_over_its_own_rows(terms, by, variable):
    data = DATA.assign(y=DATA["y"].mask(DATA.index == 5))
    fit = perpend.ols(f"y ~ {terms}", data, cov="HC3", missing="drop")
    shown, groups = chart(fit, "fit", by=by), data.dropna().groupby(variable)
    assert shown.groups == tuple(map(str, groups.groups))
    for (level, own), line, band in zip(groups, shown.lines, shown.bands, strict=True):
        expected = fit.predict_interval({"x": line.x, variable: level})
        assert (line.x[0], line.x[-1]) == (own["x"].min(), own["x"].max())
        assert_allclose([line.y, band.upper], [expected["fit"], expected["ci_upper"]], atol=1e-11)
    assert_allclose(shown.cloud.points.y, data["y"].dropna())
    assert (shown.cloud.points.groups == groups.ngroup()).all()


def test_the_labels_of_groups_stay_text():
    labels = {"north": "$a^{", "south": "_b", "west": "c"}
    ax = drawn(perpend.ols("y ~ x * region", DATA.replace({"region": labels})), "fit")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(labels.values())


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_a_trend_in_time_is_drawn_against_dates(zone):
    fit = perpend.ols("y ~ days(date)", DATA.assign(date=DATA["date"].dt.tz_localize(zone)))
    ax = drawn(fit, "fit")
    assert ax.get_xlabel() == "date"
    assert "2004" in [tick.get_text() for tick in ax.get_xticklabels()]
    line = chart(fit, "fit").lines[0]
    assert_allclose(line.y, fit.coef[0] + fit.coef[1] * line.x)


@pytest.mark.parametrize("kind", ["residuals", "qq", "leverage", "fit"])
@pytest.mark.parametrize(("seed", "size"), [(0, (5, 4)), (1, (9, 5))])
def test_names_cover_no_dot_and_no_other_name(kind, seed, size):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, 300))
    x[:3], y[:3] = 1 + rng.normal(0, 0.05, (2, 3)) + [[0], [3]]
    data = pd.DataFrame({"x": x, "y": y}, pd.date_range("2024-01-01", periods=300))
    ax = drawn(perpend.ols("y ~ x", data), kind, size)
    names = [text for text in ax.texts if text.get_text().startswith("2024")]
    assert [len(name.get_text()) for name in names] == [len("2024-01-01")] * 3
    dots = ax.transData.transform(ax.collections[-1].get_offsets())
    boxes = [Text.get_window_extent(name) for name in names]
    for box in boxes:
        assert box.padded(2).count_contains(dots) == 0
        assert box.count_overlaps(boxes) == 1
        assert ax.bbox.count_contains(box.get_points()) == 2


@pytest.mark.parametrize(
    ("terms", "kind", "options", "message"),
    [
        ("x", "coefficients", {"keep": "z"}, "keep names 'z'"),
        ("x", "coefficients", {"keep": "x", "drop": "x"}, "leave 0"),
        ("x", "qq", {"keep": "x"}, "keep is for 'coefficients'"),
        ("x", "fit", {"by": "region"}, "not in the model"),
        ("x | region", "fit", {"by": "region"}, "absorbed"),
        ("x * state", "fit", {}, "at most 20"),
        ("x * region * law", "fit", {"by": "region"}, "share a term"),
        ("x + region", "fit", {"column": "region", "by": "region"}, "category"),
    ],
)
def test_what_cannot_be_chosen_is_refused(terms, kind, options, message):
    with pytest.raises(perpend.InputError, match=message):
        chart(perpend.ols(f"y ~ {terms}", DATA), kind, **options)


def test_an_interrupted_trend_is_drawn_against_dates():
    fit = perpend.ols("y ~ days(date - '2009-01-01') * I(date >= '2009-01-01')", DATA)
    assert drawn(fit, "fit").get_xlabel() == "date"
    line = chart(fit, "fit").lines[0]
    since = line.x - np.datetime64("2009-01-01").astype(int)
    after = since >= 0
    assert_allclose(line.y, np.column_stack([since**0, since, after, since * after]) @ fit.coef)
