"""Small inputs that are easy to get wrong: units, rank, weights, and undefined statistics."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import perpend
from support.small_data import w, x, y, z


def about(value):
    return pytest.approx(value, rel=5e-5)


@pytest.mark.parametrize(
    ("column", "response"),
    [(x, y), (x + 1.7e9, y), (x * 1e-8, y), (x * 1e160, y), (x, y * 1e-170), (x * 1e-300, y)],
)
@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_units_change_no_test(column, response, cov):
    fit, plain = perpend.ols(column, response, cov=cov), perpend.ols(x, y, cov=cov)
    assert fit.rank == 2
    assert fit.p[1] == pytest.approx(0.018845 if cov == "classical" else 0.0103, rel=5e-3)
    assert_allclose(
        [fit.t[1], fit.r2, fit.f_test.p, fit.test("x0").p, fit.anova()["p"][0]],
        [plain.t[1], plain.r2, *[plain.p[1]] * 3],
        rtol=1e-13,
    )


def test_a_column_in_large_units_leaves_the_others_alone():
    assert perpend.ols(np.c_[x * 1e6, z], y).coef[2] == about(0.71154)


def test_raw_cubic_in_years():
    years = np.arange(2000.0, 2012)
    fit = perpend.ols(np.c_[years, years**2, years**3], [1, 3, 2, 5, 4, 6, 9, 7, 12, 11, 15, 20])
    assert fit.rank == 4
    assert fit.coef[3] == about(0.019296)


def test_a_doubled_column_is_named_and_limits_prediction():
    with pytest.warns(perpend.CollinearityWarning, match=r"twice = 2 \* x\b"):
        fit = perpend.ols(np.c_[x, 2 * x], y, names=["x", "twice"])
    assert fit.aliased == ("twice",)
    assert np.isnan(fit["twice"]).all()
    assert fit["x"] == about((31 / 35, 0.23212, 3.8158, 0.018845))
    with pytest.warns(perpend.EstimabilityWarning, match="row 0"):
        assert_allclose(fit.predict([[1, 0], [1, 2]]), [np.nan, 0.4 + 31 / 35])


def test_collinear_raise_names_the_dependency():
    with pytest.raises(perpend.RankError, match=r"total = a \+ b"):
        perpend.ols(np.c_[x, z, x + z], y, names=["a", "b", "total"], collinear="raise")


def test_a_constant_column_is_aliased_with_the_intercept():
    with pytest.warns(perpend.CollinearityWarning, match="x1 = 0.1.*intercept=False"):
        fit = perpend.ols(np.c_[np.arange(7), np.full(7, 0.1)], [*y, 9])
    assert fit.aliased == ("x1",)


def test_a_small_difference_of_large_columns_is_aliased():
    a, b = 1000 + np.random.default_rng(0).normal(size=(2, 6))
    with pytest.warns(perpend.CollinearityWarning, match=r"d = a - b\."):
        assert perpend.ols(np.c_[a, b, a - b], y, names=["a", "b", "d"]).aliased == ("d",)


@pytest.mark.parametrize("mean", [0, 100])
def test_dependence_rounded_to_float32_is_named(mean):
    a, b, c, response = np.random.default_rng(1).normal(mean, 1, (4, 500))
    X = np.c_[a, c, b, 0.3 * a + b].astype(np.float32)
    with pytest.warns(perpend.CollinearityWarning, match="'x0', 'x2', 'x3' are nearly dependent"):
        assert perpend.ols(X, response).rank == 5


def test_rank_tol_widens_what_counts_as_dependent():
    X = np.c_[x, x + 1e-9 * z]
    assert perpend.solve(X, y).rank == 2
    assert perpend.solve(X, y, rank_tol=1e-7).rank == 1


@pytest.mark.parametrize("heavy", [1e16, 1e32, 1e64, 1e200])
@pytest.mark.parametrize("offset", [0, 0.1])
def test_one_huge_weight_never_drops_a_column(heavy, offset):
    for fit in (
        lambda weights: perpend.ols(x + offset, y, weights=weights),
        lambda weights: perpend.solve(np.c_[np.ones(6), x + offset], y, weights=weights),
    ):
        try:
            outcome = fit([1, 1, 1, 1, 1, heavy]).coef[1]
        except perpend.RankError as error:
            outcome = str(error)
        assert outcome == pytest.approx(53 / 55, rel=1e-13) or "weights run from" in str(outcome)


def test_rows_of_weight_zero_are_no_observations():
    fit = perpend.ols(x, y, weights=[1, 1, 1, 1, 0, 0])
    assert (fit.nobs, fit.df_resid) == (4, 2)
    assert (fit.p[1], fit.loglik) == about((0.16848, -4.88967))
    assert_allclose(fit.fitted[4:] + fit.residuals[4:], y[4:])
    assert fit.leverage[4:].tolist() == [0, 0]


def test_a_huge_value_in_a_row_of_weight_zero_changes_nothing():
    column = np.r_[x * 1e-20, np.finfo(float).max]
    fit = perpend.ols(column, [*y, 1e300], weights=[*w, 0], cov="HC3")
    assert_allclose(fit.t, perpend.ols(x, y, weights=w, cov="HC3").t, rtol=1e-13)


def test_a_dummy_seen_only_at_weight_zero_is_aliased():
    with pytest.warns(perpend.CollinearityWarning, match="x1 = 0"):
        fit = perpend.ols(np.c_[x, x == 6], y, weights=[1, 1, 1, 1, 1, 0])
    assert fit.aliased == ("x1",)


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_a_bad_weight_is_an_error_naming_its_row(bad):
    with pytest.raises(perpend.InputError, match=r"weights.*row 3"):
        perpend.ols(x, y, weights=[1, 1, 1, bad, 1, 1])


def test_all_weights_zero_is_an_error():
    with pytest.raises(perpend.InputError, match="no row with a positive weight"):
        perpend.ols(x, y, weights=np.zeros(6))


def test_weighted_statistics():
    fit = perpend.ols(x, y, weights=w)
    assert (fit.coef[0], fit.r2) == about((0.87569, 0.74626))
    assert perpend.ols(x, y + 100, weights=w).r2 == pytest.approx(fit.r2, rel=1e-14)


@pytest.mark.parametrize("unit", [1e-12, 1e-300, 1e300])
def test_the_unit_of_the_weights_changes_no_inference(unit):
    fit, plain = perpend.ols(x, y, weights=w * unit), perpend.ols(x, y, weights=w)
    for member in ("coef", "se", "p", "r2", "loglik", "leverage"):
        assert_allclose(getattr(fit, member), getattr(plain, member), rtol=1e-12)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("method", ["auto", "qr"])
def test_the_first_bad_cell_is_named(bad, order, method):
    X = np.ones((70_000, 11), order=order)
    X[60_000, 0] = X[41_234, 9] = X[41_234, 7] = bad
    weights = np.arange(70_000) % 2
    with pytest.raises(perpend.InputError, match=r"'x7'.* row 41234"):
        perpend.ols(X, np.ones(70_000), weights=weights, method=method)
    with pytest.raises(perpend.InputError, match=r"'y'.* row 2"):
        perpend.solve(np.c_[x, z], np.where(x == 3, bad, y), method=method)


def test_infinity_at_prediction_is_an_error():
    with pytest.raises(perpend.InputError, match="infinite in row 1"):
        perpend.ols(x, y).predict(np.array([[1], [np.inf]]))


def test_a_result_out_of_range_is_an_error():
    with pytest.raises(perpend.InputError, match="range of float64"):
        perpend.ols(x * 1e-200, y * 1e200)
    with pytest.raises(perpend.InputError, match="range of float64"):
        perpend.ols(x * 1e-320, y * 1e-320)


def negate(values):
    values *= -1


def swap_rows(values):
    values[[1, 65]] = values[[65, 1]]


def nudge(values):
    values[-1] = np.nextafter(values[-1], np.inf)


@pytest.mark.parametrize("edit", [negate, swap_rows, nudge])
@pytest.mark.parametrize("edited", [0, 1, 2])
def test_editing_the_data_never_gives_a_wrong_number(edit, edited):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(131, 9)), rng.normal(size=131), rng.uniform(1, 2, 131)]
    fit = perpend.ols(*arrays[:2], weights=arrays[2])
    solution = perpend.solve(*arrays[:2], weights=arrays[2])
    summary = str(perpend.ols(*arrays[:2], weights=arrays[2]).summary())
    edit(arrays[edited])
    assert str(fit.summary()) == summary
    for read in (
        lambda: solution.residuals,
        lambda: fit.residuals,
        lambda: fit.fitted,
        lambda: fit.leverage,
        lambda: fit.press,
        lambda: fit.with_cov("HC1"),
        lambda: fit.hat @ np.ones(131),
        lambda: pickle.loads(pickle.dumps(fit)).residuals,
        fit.cross_validate,
        fit.verify,
    ):
        with pytest.raises(perpend.InputError, match="data changed"):
            read()


def test_a_constant_response_has_no_r2_or_tests():
    fit = perpend.ols(x, np.full(6, 0.1))
    assert fit.coef.tolist() == [0.1, 0]
    assert np.isnan([fit.r2, fit.adj_r2, *fit.t, *fit.p, fit.f_test.statistic, fit.loglik]).all()
    assert "does not vary" in fit.summary()


@pytest.mark.parametrize("response", [1 + 2 * x, 0.1 + 0.3 * x, 1e9 + x / 3])
@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_a_perfect_fit_has_no_p_values(response, cov):
    fit = perpend.ols(np.c_[x, z], response, cov=cov)
    assert fit.r2 == pytest.approx(1, abs=1e-12)
    assert np.isnan([*fit.p, fit.f_test.p, fit.test("x1").p, *fit.anova()["p"]]).all()
    assert "perfect" in fit.summary()


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
def test_two_points_give_coefficients_and_no_inference(cov):
    fit = perpend.ols([1, 2], [1, 3], cov=cov)
    assert fit.coef.tolist() == [-1, 2]
    assert np.isnan([*fit.se, *fit.p, *fit.conf_int().ravel(), fit.sigma, fit.adj_r2]).all()
    assert "no residual degrees of freedom" in fit.summary()


def test_leverage_one_spoils_only_the_errors_that_rest_on_it():
    fit = perpend.ols(np.c_[x, x == 6], y, names=["x", "last"], cov="HC3")
    assert fit["x"].se == about(0.41527)
    assert np.isnan([fit["last"].se, fit.press, fit.f_test.p]).all()
    assert "leverage 1" in fit.summary()


def test_two_clusters_cannot_test_two_restrictions():
    fit = perpend.ols(np.c_[x, z], y, cov=perpend.Cluster([0, 0, 0, 1, 1, 1]))
    for test in (fit.f_test, fit.test("x0 = 0, x1 = 0")):
        assert np.isnan([test.statistic, test.p]).all()
        assert "only 1 of the 2" in test.reason


def test_one_cluster_is_an_error():
    with pytest.raises(perpend.InputError, match="at least 2 clusters"):
        perpend.ols(x, y, weights=[1, 1, 1, 0, 0, 0], cov=perpend.Cluster([0, 0, 0, 1, 1, 1]))


def test_a_negative_two_way_variance_is_not_available():
    rows, columns = np.divmod(np.arange(16), 4)
    chequered = (-1.0) ** (rows + columns) + 0.01 * rows
    fit = perpend.ols(np.empty((16, 0)), chequered, cov=perpend.Cluster(rows, columns))
    assert np.isnan(fit.se).all()
    assert "not positive" in fit.summary()
    assert "not positive definite" in fit.test("Intercept = 1").reason


def test_type_one_anova_follows_the_written_order():
    table = perpend.ols("y ~ x + g", {"x": x, "y": y, "g": list("aabbcc")}).anova(type=1)
    assert table.index == ("x", "g", "Residuals")
    assert table["ss"][0] == about(13.72857)
