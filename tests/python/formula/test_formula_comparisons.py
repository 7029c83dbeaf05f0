"""A comparison of labels means the same in the fit and later, and never guesses an order."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import perpend
from perpend._cli.main import main
from perpend._formula.saved import load as load_encoding
from support.formula_routes import ROUTES, check_term

ORDER = ["low", "mid", "high", "top"]
RANKS = np.array([2, 2, 2, 2, 2, 0, 1, 0, 1, 2, 0, 1])
WORDS = [ORDER[rank] for rank in RANKS]
RANKED = pd.DataFrame({"g": pd.Categorical(WORDS, ORDER, ordered=True)})
Y = np.random.default_rng(5).normal(size=12)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("term", "expected"), [("I(g >= 'mid')", RANKS >= 1), ("I('high' > g)", RANKS < 2)]
)
def test_the_declared_order_is_used_and_remembered(route, term, expected, tmp_path):
    fit = check_term(term, expected, RANKED, tmp_path, route)
    backwards = pd.Categorical(WORDS, ORDER[::-1], ordered=True)
    for model in (fit, perpend.load(tmp_path / "model.json")):
        for column in (WORDS, backwards):
            assert_allclose(model.predict({"g": column}), fit.coef[0] + fit.coef[1] * expected)
        assert model.predict({"g": "top"}) == model.predict({"g": "high"})
        with pytest.raises(perpend.InputError, match="'huge' is not among the declared"):
            model.predict({"g": "huge"})


def test_a_level_that_is_not_declared_is_refused():
    with pytest.raises(perpend.InputError, match="'mdi' is not among the declared"):
        perpend.ols("y ~ I(g >= 'mdi')", RANKED.assign(y=Y))


def test_two_columns_need_one_order(tmp_path):
    frame = RANKED.assign(h=RANKED.g.array[::-1], y=Y)
    check_term("I(g > h)", RANKS[::-1] < RANKS, frame, tmp_path)
    with pytest.raises(perpend.InputError, match="different orders"):
        perpend.ols("y ~ I(g > h)", frame.assign(h=frame.h.cat.reorder_categories(ORDER[::-1])))


def test_numbers_as_levels_follow_their_declared_order(tmp_path):
    for levels, term in (([2, 1, 0], "I(g <= 1)"), ([0, 1, 2], "I(g > 0.5)")):
        frame = pd.DataFrame({"g": pd.Categorical(RANKS, levels, ordered=True)})
        check_term(term, RANKS >= 1, frame, tmp_path)


def test_a_variable_can_hold_the_level_and_folds_keep_the_order():
    level = "mid"
    data = RANKED.assign(y=Y, x=np.arange(12.0), above=[level != "" and k >= 1 for k in RANKS])
    fit = perpend.ols("y ~ 0 + center(x * (g >= level))", data)
    plain = perpend.ols("y ~ 0 + center(x * above)", data)
    assert str(fit.cross_validate()) == str(plain.cross_validate())


@pytest.mark.parametrize(
    "column",
    [
        WORDS,
        pd.Categorical(WORDS),
        pl.Series(WORDS, dtype=pl.Categorical),
        pa.array(WORDS).dictionary_encode(),
    ],
)
@pytest.mark.parametrize("term", ["I(g >= 'mid')", "np.less(g, 'mid')", "I(I(g) < 'mid')"])
def test_words_without_an_order_are_not_ranked(column, term):
    with pytest.raises(perpend.InputError, match=r"no declared order.*C\(g, levels=\["):
        perpend.ols(f"y ~ {term}", {"y": Y, "g": column})


@pytest.mark.parametrize("route", ROUTES)
def test_the_advice_to_list_the_levels_works(route, tmp_path):
    term = "I(C(g, levels=['low', 'mid', 'high']) >= 'mid')"
    check_term(term, RANKS >= 1, pd.DataFrame({"g": WORDS}), tmp_path, route)


def test_a_model_saved_without_an_order_predicts_as_it_was_fitted(tmp_path):
    alphabetical = pd.Categorical(WORDS, sorted(ORDER), ordered=True)
    fit = perpend.ols("y ~ I(g >= 'low')", {"y": Y, "g": alphabetical})
    fit.save(path := tmp_path / "model.json")
    design = json.loads(path.read_text())["model"]["design"]
    encoding = load_encoding(design | {"states": [], "numeric": {"y": True}, "rules": "0.2"})
    assert encoding.encode({"g": WORDS}).column_groups[0].tolist() == (RANKS < 2).tolist()


@pytest.mark.parametrize("literal", ["1", "01", "1.0"])
@pytest.mark.parametrize("kind", [int, float])
def test_a_number_matches_any_of_its_spellings(literal, kind, tmp_path):
    frame = pd.DataFrame({"g": RANKS.astype(kind)})
    for route in ("pandas", "dask"):
        fit = check_term(f"I(g == '{literal}')", RANKS == 1, frame, tmp_path, route)
        for model in (fit, perpend.load(tmp_path / "model.json")):
            for value in (1, 1.0, "1", "1.0", "01"):
                assert_allclose(model.predict({"g": value}), fit.coef.sum())


def test_codes_in_text_stay_apart(tmp_path):
    frame = pd.DataFrame({"g": np.array(["01", "1", "1.50"])[RANKS]})
    fit = check_term("I(g == '1')", RANKS == 1, frame, tmp_path)
    assert_allclose(fit.predict({"g": [1, 1.0, "1.0"]}), fit.coef.sum())


@pytest.mark.parametrize("spelling", ["{}.0", "0{}"])
def test_the_command_line_predicts_the_fitted_values(spelling, tmp_path):
    rows, model, out = (str(tmp_path / name) for name in ("rows.csv", "model.json", "out.csv"))
    pd.DataFrame({"y": Y, "g": [spelling.format(k) for k in RANKS]}).to_csv(rows, index=False)
    perpend.ols("y ~ I(g == '1')", rows).save(model)
    assert not main(["predict", model, rows, "--output", out])
    means = np.where(RANKS == 1, Y[RANKS == 1].mean(), Y[RANKS != 1].mean())
    assert_allclose(pd.read_csv(out)["fit"], means)


STEPS = np.array([0, 1, 2] * 3)
OUTCOME = np.array([1, 5, 9, 2, 7, 8, 4, 4, 12])
DATES = np.array(["2024-03-04", "2024-03-05", "2024-03-06"])[STEPS]
PADDED = np.array(["01", "02", "03"])[STEPS]
TENTHS = (STEPS + 1) / 10


@pytest.mark.parametrize(
    ("term", "fitted", "new"),
    [
        ("np.isin(g, ['02', '03'])", PADDED, STEPS + 1),
        ("np.isin(g, {'02', '03'})", PADDED, STEPS + 1.0),
        ("np.isin(g, '01', invert=True)", PADDED, STEPS + 1),
        ("np.isin(g, ['1', '2'])", STEPS, STEPS.astype(str)),
        ("np.isin(g, range(1, 3))", pd.Categorical(STEPS.astype(str)), STEPS),
        ("np.isin(g, ['2024-03-05', '2024-03-06'])", DATES, DATES.astype("M8[D]")),
        ("np.isin(g, ['2024-03-05', '2024-03-06'])", DATES.astype("M8[D]"), DATES),
        (f"np.isin(g, [{2**60 + 1}, {2**60 + 2}])", STEPS + 2**60, STEPS + 2**60),
        ("np.isin(g, [0.2, 0.3])", TENTHS.astype("f4"), TENTHS),
        ("I(g > 0.1)", TENTHS.astype("f4"), TENTHS),
        ("I(0.1 != g)", TENTHS, TENTHS.astype("f4").astype(float)),
        ("I(g > 1.00000001)", STEPS + 1, STEPS + 1.0),
        ("I(g > 0.99999999)", STEPS * 1.0, STEPS),
    ],
)
def test_a_condition_picks_the_same_rows_in_every_type(term, fitted, new):
    fit = perpend.ols(f"y ~ {term}", {"y": OUTCOME, "g": fitted})
    means = np.where(STEPS > 0, OUTCOME[STEPS > 0].mean(), OUTCOME[STEPS == 0].mean())
    np.testing.assert_allclose(fit.fitted, means)
    np.testing.assert_allclose(fit.predict({"g": new}), means)


@pytest.mark.parametrize("route", ROUTES)
def test_codes_in_text_equal_the_numbers_that_they_spell(route, tmp_path):
    codes = np.array(["02134", "10001", "10002"])
    frame = pd.DataFrame({"g": codes[RANKS], "h": codes[1 + RANKS % 2]})
    frame.loc[:3, "h"] = "10002"
    check_term("I(g == h)", frame.g == frame.h, frame, tmp_path, route)
    check_term("I(h != g)", frame.g != frame.h, frame, tmp_path, route)


@pytest.mark.parametrize(
    ("column", "first"),
    [
        (STEPS.astype(str), np.int64(0)),
        (STEPS.astype(str), np.zeros(9)),
        (PADDED, pd.Series([1] * 9, dtype="category")),
        (PADDED, np.array([b"01"] * 9)),
        (PADDED, ["01"] * 9),
        (DATES, pd.Timestamp("2024-03-04")),
        (pd.to_datetime(DATES), datetime.date(2024, 3, 4)),
        (pd.to_datetime(DATES), np.datetime64("2024-03-04")),
        (pd.to_timedelta(STEPS, "D"), datetime.timedelta(0)),
        (pd.cut(STEPS, [-1.0, 0.0, 2.0]), pd.Interval(-1, 0)),
    ],
)
def test_a_category_equals_a_variable_of_any_type(column, first):
    fit = perpend.ols("y ~ I(g != first)", {"y": OUTCOME, "g": pd.Categorical(column)})
    assert_allclose(fit.coef[1], OUTCOME[STEPS > 0].mean() - OUTCOME[STEPS == 0].mean())
