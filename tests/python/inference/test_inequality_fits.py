"""A fit within inequalities has the members of the fit on its active set, on every route."""

import json
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal

import perpend
from perpend import InputError
from perpend._cli.main import main
from perpend.sklearn import LinearRegression
from support.chunked_data import assert_same_fit, table
from support.members import walk

INF = np.inf
DATA = table()
X, Y = DATA[["x", "z", "time"]].to_numpy(), DATA.y.to_numpy()
NUMBERS = (
    *("rank", "df_model", "df_resid", "sigma", "rss", "ess", "tss", "r2", "adj_r2", "loglik"),
    *("aic", "press", "fitted", "residuals", "leverage", "predict", "score"),
)


def kernel(n=70, p=40):
    """Columns so smooth that the rank rule drops half of them."""
    design = np.exp(-50 * (np.linspace(0, 1, n)[:, None] - np.linspace(0, 1, p)) ** 2)
    noise = 0.05 * np.random.default_rng(0).normal(size=n)
    return design, 3 + design[:, [5, 20, 33]] @ [1, 2, 1.5] + noise


@pytest.mark.parametrize("cov", ["classical", "HC3"])
@pytest.mark.parametrize(("design", "y"), [(X, Y), kernel()])
def test_every_member_is_that_of_the_free_columns(design, y, cov):
    fit = perpend.ols(design, y, bounds=(0, INF), cov=cov)
    free = fit.coef != 0
    alone = perpend.ols(design[:, free[1:]], y, cov=cov)
    skip = ("plot", "report", "contrast", "test", "bootstrap")
    values, refusals = walk(fit, design, y, skip)
    expected, _ = walk(alone, design[:, free[1:]], y, skip)
    assert "anova" in refusals and not refusals.keys() & {*NUMBERS, "diagnose", "influence"}
    for name in NUMBERS:
        assert_allclose(values[name], expected[name], rtol=1e-8, atol=1e-10, err_msg=name)
    for name in ("coef", "se", "p", "conf_int"):
        assert_allclose(values[name][free], expected[name], rtol=1e-8, err_msg=name)
    assert_allclose(fit.f_test.statistic, alone.f_test.statistic, rtol=1e-8)
    for name, column in (("influence", "cooks_distance"), ("predict_interval", "pi_upper")):
        assert_allclose(values[name][column], expected[name][column], rtol=1e-7, err_msg=name)
    assert not fit.se[~free].any() and np.isnan(fit.p[~free]).all()
    assert fit.active == tuple(f"{name} >= 0" for name in np.array(fit.names)[~free])
    assert values["to_dict"]["active"] == list(fit.active)
    for copy in (values["save"], pickle.loads(pickle.dumps(fit))):
        assert str(copy.summary()) == str(fit.summary())
        assert_array_equal(copy.coef, fit.coef)
        assert_allclose(copy.se, fit.se, rtol=1e-13)
        assert_allclose(copy.predict(design), fit.fitted, rtol=1e-13)


def test_a_row_of_high_leverage_is_refitted_on_the_free_columns():
    design, y = kernel()
    weights = np.where(np.arange(len(y)) == 30, 1e7, 1)
    fit = perpend.ols(design, y, weights=weights, bounds=(0, INF), cov="HC3")
    alone = perpend.ols(design[:, fit.coef[1:] != 0], y, weights=weights, cov="HC3")
    assert_allclose(fit.se[fit.coef != 0], alone.se, rtol=1e-7)


@pytest.mark.parametrize("kind", ["CR1", "CR2", "CR3"])
def test_clustered_errors_keep_the_active_set(kind):
    cov = perpend.Cluster("firm", kind=kind)
    fit = perpend.ols("y ~ x + z", DATA, constraints="z >= -1, x >= 0", cov=cov)
    same = perpend.ols("y ~ x + z", DATA, constraints="z = -1", cov=cov)
    assert fit.active == ("z >= -1",)
    assert_allclose(fit.se, same.se, rtol=1e-12)
    assert fit.bootstrap("x = 1", draws=99).p == same.bootstrap("x = 1", draws=99).p


def test_the_output_says_what_was_fitted(tmp_path):
    fit = perpend.ols("y ~ x + z + time", DATA, bounds=(0, INF), constraints="x + z <= 9")
    text = " ".join(str(fit.summary()).split())
    assert "'x + z <= 9', 'every slope >= 0'" in text
    assert "Active 'z >= 0'" in text.replace(":", "")
    assert "treats the active inequalities as equalities" in text
    assert "treated as equalities: 'z >= 0'" in " ".join(str(perpend.side_by_side([fit])).split())
    fit.report(tmp_path / "fit.html")
    assert "x + z &lt;= 9" in (tmp_path / "fit.html").read_text(encoding="utf-8")


def test_inequalities_that_do_not_bind_change_nothing():
    fit, plain = perpend.ols(X, Y, bounds=(-9, 9)), perpend.ols(X, Y)
    assert fit.active == plain.active == ()
    assert_same_fit(fit, plain)
    assert_allclose(fit.anova()["ss"], plain.anova()["ss"])


def test_a_whole_term_can_be_bounded():
    fit = perpend.ols("y ~ x + g", DATA, constraints="g >= 0.5")
    assert (fit.coef[[name.startswith("g") for name in fit.names]] >= 0.5).all()
    assert fit.active and all(label.startswith("g[") for label in fit.active)


def test_a_function_of_coefficients_at_zero_is_exactly_zero():
    fit = perpend.ols("y ~ x + z + g", DATA, bounds=(0, INF))
    assert_array_equal(fit.contrast("z - g[T.m], z + 2")["estimate"], [0, 2])


def test_each_fold_finds_its_own_active_set():
    design, y = np.random.default_rng(1).normal(size=(25, 4)), Y[:25]
    others = [np.arange(25) != row for row in range(25)]
    fits = [perpend.ols(design[rows], y[rows], bounds=(0, INF)) for rows in others]
    assert len({each.active for each in fits}) > 1
    errors = y - [each.predict(design[[row]])[0] for row, each in enumerate(fits)]
    score = perpend.ols(design, y, bounds=(0, INF)).cross_validate(25)
    assert_allclose(score.rmse, np.sqrt(np.mean(errors**2)), rtol=1e-12)


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
@pytest.mark.parametrize("slopes", ["x + z + time", "x + z + twice"])
def test_absorbed_effects_give_the_fit_with_dummies(slopes):
    options = {"constraints": "z >= -1, x + z <= -0.5, x <= 0.2", "weights": "w"}
    fit = perpend.ols(f"y ~ {slopes} | firm + year", DATA, **options)
    dummies = perpend.ols(f"y ~ {slopes} + firm + C(year)", DATA, **options)
    assert fit.active == dummies.active != ()
    for name in fit.names:
        assert_allclose(fit[name][:2], dummies[name][:2], rtol=1e-11)
    assert_allclose(fit.fitted[20:], dummies.fitted[20:], rtol=1e-9)


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
@pytest.mark.parametrize("formula", ["y ~ x + z + time", "y ~ x + z | firm", "y ~ x + z + twice"])
def test_chunks_and_dask_give_the_fit_in_memory(formula, tmp_path):
    options = {"bounds": (-1, 0.3), "weights": "w", "cov": "HC1"}
    expected = perpend.ols(formula, DATA, **options)
    DATA.to_parquet(path := tmp_path / "data.parquet")
    chunked = perpend.ols(formula, path, chunk_rows=70, **options)
    for fit in (chunked, perpend.ols(formula, dd.from_pandas(DATA, npartitions=2), **options)):
        assert fit.active == expected.active != ()
        assert_allclose(fit.coef, expected.coef, rtol=1e-14)
        assert_allclose(fit.se, expected.se, rtol=1e-10)


def test_correlated_noise_gives_the_fit_of_the_whitened_rows():
    noise_cov = 0.8 ** np.abs(np.subtract.outer(*[np.arange(len(Y))] * 2))
    fit = perpend.ols(X, Y, noise_cov=noise_cov, bounds=(0, [0.5, 1, 1]))
    columns = np.column_stack([np.ones(len(Y)), X - [0, 0, 1.7e9], Y])
    white = np.linalg.solve(np.linalg.cholesky(noise_cov), columns)
    bounds = [-INF, 0, 0, 0], [INF, 0.5, 1, 1]
    expected = perpend.ols(white[:, :-1], white[:, -1], intercept=False, bounds=bounds)
    assert len(fit.active) == len(expected.active) > 0
    assert_allclose(fit.coef[1:], expected.coef[1:], rtol=1e-10)
    assert_allclose([*fit.se[1:], fit.rss], [*expected.se[1:], expected.rss], rtol=1e-10)
    with pytest.raises(perpend.RankError, match="independent columns"):
        perpend.ols(X[:, [0, 0]], Y, noise_cov=noise_cov, bounds=(0, INF))


def test_solve_takes_every_kind_of_design():
    expected = perpend.solve(X, Y, bounds=(0, INF))
    for design in (da.from_array(X, chunks=(100, 3)), scipy.sparse.csr_array(X)):
        assert_allclose(perpend.solve(design, Y, bounds=(0, INF)).coef, expected.coef, rtol=1e-14)
    copy = pickle.loads(pickle.dumps(expected))
    assert_array_equal(copy.residuals, expected.residuals)
    assert not copy.coef.flags.writeable


@pytest.mark.parametrize(("design", "y"), [(X, Y), kernel()])
def test_an_accumulator_gives_the_fit_of_its_rows(design, y):
    accumulator = perpend.Accumulator()
    accumulator.update(design[:30], y[:30]).update(design[30:], y[30:])
    fit, expected = accumulator.fit(bounds=(0, INF)), perpend.ols(design, y, bounds=(0, INF))
    assert_allclose(fit.coef, expected.coef, rtol=1e-14)
    assert_allclose(fit.se, expected.se, rtol=1e-10)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("outputs", [0, slice(1), slice(3)])
def test_the_estimator_agrees_with_scikit_learn(fit_intercept, outputs):
    rng = np.random.default_rng(0)
    design, y, weights = rng.normal(size=(50, 6)), rng.normal(size=(50, 3))[:, outputs], Y[:50] ** 2
    ours, theirs = (
        kind(positive=True, fit_intercept=fit_intercept).fit(design, y, weights)
        for kind in (LinearRegression, sklearn.linear_model.LinearRegression)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-13, strict=True)
    assert_allclose(ours.predict(design), theirs.predict(design), atol=1e-13)
    for estimator in (ours, pickle.loads(pickle.dumps(ours))):
        fit = estimator.result_ if y.ndim == 1 else estimator.result_[-1]
        assert_array_equal(fit.coef[-6:], np.atleast_2d(ours.coef_)[-1])
        assert len(fit.active) == np.sum(fit.coef == 0) > 0


def test_the_command_line_takes_bounds(tmp_path, capfd):
    DATA.to_csv(path := tmp_path / "data.csv", index=False)
    words = ["--lower", "-1", "--upper", "5", "--constraints", "x <= 0.5", "--json"]
    assert main(["fit", str(path), "y ~ x + z", *words]) == 0
    assert json.loads(capfd.readouterr().out)["active"] == ["x <= 0.5", "z >= -1"]


def test_edited_rows_are_noticed():
    design = X.copy()
    solution = perpend.solve(design, Y, bounds=(0, INF))
    design[0, 0] += 1
    with pytest.raises(InputError, match="changed"):
        _ = solution.residuals


@pytest.mark.parametrize("fit", [perpend.ols, perpend.solve])
def test_a_list_with_the_limits_of_each_column_is_not_taken_for_lower_and_upper(fit):
    X = np.random.default_rng(0).normal(size=(20, 2))
    with pytest.raises(InputError, match="lower limits and then the upper"):
        fit(X, X @ [1, 2], bounds=[(0, None), (0, None)])
    for bounds in ([0, 0], [None, None]), ((0, 0), (None, None)), [[0, 0], [None, None]]:
        assert_allclose(fit(X, X @ [1, 2], bounds=bounds).coef[-2:], [1, 2])
