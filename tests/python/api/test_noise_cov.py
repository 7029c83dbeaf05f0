"""Generalised least squares, against exact arithmetic and the fit of whitened rows."""

import pickle
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import perpend
from support import hard_cases, members
from support.correlated import ExactGls, autoregressive, covariances, with_spectrum
from support.exact import digits

pytestmark = pytest.mark.filterwarnings("ignore:.*nearly dependent, so their separate")

N = 37
RNG = np.random.default_rng(0)
SPREADS = RNG.uniform(0.5, 2, N)
V = autoregressive(N, 0.8) * np.outer(SPREADS, SPREADS)
ROOT = np.linalg.cholesky(V)
X = RNG.standard_normal((N, 3)) + np.linspace(0, 3, N)[:, None]
Y = 1 + X @ [2, -1, 0.1] + ROOT @ RNG.standard_normal(N)
DESIGN = np.column_stack([np.ones(N), X])
TABLE = pd.DataFrame(X, columns=list("abc")).assign(y=Y, g=np.arange(N) % 3)
FORMULA = "y ~ a + b + c"


def fit_case(case, **options):
    design = case.X[:, 1:] if case.intercept else case.X
    return perpend.ols(design, case.y, intercept=case.intercept, **options)


def whitened(columns=DESIGN, **options):
    rows = np.linalg.solve(ROOT, np.column_stack([columns, Y]))
    return perpend.ols(rows[:, :-1], rows[:, -1], intercept=False, **options)


@pytest.mark.parametrize("family", hard_cases.FULL_RANK)
def test_hard_designs_keep_ten_digits(family):
    case = hard_cases.make(family, 0, 33)
    for matrix in covariances(np.random.default_rng(1), 33).values():
        if case.weights is not None:
            matrix = matrix / np.sqrt(np.outer(case.weights, case.weights))
        # Powers of two bring the truth's squares within range, and change no digit.
        unit = 2.0 ** -np.frexp(case.y.max())[1] if family.startswith("all_") else 1
        truth = ExactGls(case.X * unit, case.y * unit, matrix)
        fit = fit_case(case, noise_cov=matrix)
        assert digits(fit.coef, truth.coef) >= 10
        assert digits(fit.se, truth.se) >= 10
        assert digits(fit.sigma * unit, truth.sigma) >= 10
        error = np.abs(fit.residuals * unit - truth.residuals)
        assert (error <= 1e-10 * truth.sigma * np.sqrt(np.diag(matrix))).all()
        means = fit.contrast(case.X[:3])
        assert digits(means["se"], truth.errors(case.X[:3] * unit) / unit) >= 10


def test_a_coefficient_far_below_its_error_keeps_ten_digits(instruction_set):
    for matrix in covariances(np.random.default_rng(2), N).values():
        y = Y - X[:, 2] * ExactGls(DESIGN, Y, matrix).coef[3] * (1 - 1e-3)
        truth = ExactGls(DESIGN, y, matrix)
        assert digits(perpend.ols(X, y, noise_cov=matrix).coef, truth.coef) >= 10


@pytest.mark.parametrize("seed", range(12))
def test_random_problems_in_any_units(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(6, 30), rng.integers(1, 5)
    spreads = 10 ** rng.uniform(-4, 4, n) * 10 ** rng.uniform(-60, 60)
    matrix = with_spectrum(rng, np.geomspace(1, 1e-4, n)) * np.outer(spreads, spreads)
    design = rng.standard_normal((n, p)) * 10 ** rng.uniform(-40, 40, p)
    y = spreads * rng.standard_normal(n)
    fit = perpend.ols(design, y, intercept=False, noise_cov=matrix, sigma=1)
    truth = ExactGls(design, y, matrix)
    assert digits(fit.coef, truth.coef) >= 10
    assert digits(fit.se, truth.se / truth.sigma) >= 10
    assert digits(fit.goodness_of_fit.statistic, truth.rss) >= 10


@pytest.mark.parametrize("family", hard_cases.DEFICIENT)
def test_the_rank_decision_is_that_of_the_design(family):
    case = hard_cases.make(family, 0, 33)
    n = len(case.y)
    matrix = with_spectrum(np.random.default_rng(3), np.geomspace(1, 1e-4, n))
    with pytest.warns(perpend.CollinearityWarning):
        fit, plain = fit_case(case, noise_cov=matrix), fit_case(case)
    assert (fit.rank, fit.aliased) == (case.rank, plain.aliased)
    kept = ~np.isnan(fit.coef)
    if case.rank < n:
        assert digits(fit.coef[kept], ExactGls(case.X[:, kept], case.y, matrix).coef) >= 10
    assert_allclose(fit.predict(case.X[:, int(case.intercept) :]), fit.fitted, 1e-9, 1e-9)


def test_least_norm_and_constraints():
    wider = np.column_stack([DESIGN, 2 * X[:, 0]])
    fit = perpend.ols(wider[:, 1:], Y, noise_cov=V, collinear="min_norm")
    assert_allclose(fit.coef, whitened(wider, collinear="min_norm").coef, 1e-10)
    equations = ([[0, 1, 1, 0]], [1.5])
    fit = perpend.ols(X, Y, noise_cov=V, constraints=equations)
    peer = whitened(constraints=equations)
    assert_allclose([*fit.coef, *fit.se, fit.rss], [*peer.coef, *peer.se, peer.rss], 1e-10)
    assert_allclose(fit.residuals, Y - DESIGN @ fit.coef, atol=1e-13)
    assert "Generalised least squares" in fit.summary()
    assert set(members.walk(fit, X, Y, ["report"])[1]) >= REFUSED


REFUSED = {
    *("press", "leverage", "hat", "verify", "cross_validate", "influence", "dfbetas"),
    *("with_cov", "predict_interval", "bootstrap"),
}


def test_every_member_is_right_or_refused():
    fit, peer = perpend.ols(X, Y, noise_cov=V), whitened()
    values, refusals = members.walk(fit, X, Y)
    assert set(refusals) == REFUSED
    assert all("noise_cov" in refusals[name] for name in REFUSED)
    for name in ("coef", "se", "t", "p", "vcov", "sigma", "sigma_mle", "rss", "condition_number"):
        assert_allclose(values[name], getattr(peer, name), 1e-11, err_msg=name)
    assert_allclose(values["conf_int"], peer.conf_int(), 1e-11)
    assert_allclose(values["test"].p, peer.test([[0, 0, 0, 1]]).p, 1e-11)
    assert_allclose(values["anova"]["f"][:3], peer.t[1:] ** 2, 1e-11)
    assert_allclose(values["fitted"], DESIGN @ peer.coef, 1e-11)
    assert_allclose(values["predict"], values["fitted"], 1e-14)
    assert_allclose(values["residuals"], Y - DESIGN @ peer.coef, atol=1e-12)
    assert_allclose(values["score"].rmse, np.sqrt(np.mean(fit.residuals**2)), 1e-12)
    indices = peer.condition_indices()["condition_index"]
    assert_allclose(values["condition_indices"]["condition_index"], indices, 1e-11)
    # The inflation of a slope is the diagonal of the inverse of the slopes' correlations.
    correlations = fit.vcov[1:, 1:] / np.outer(fit.se[1:], fit.se[1:])
    assert_allclose(values["vif"]["gvif"], np.diag(np.linalg.inv(correlations)), 1e-11)
    assert_allclose(np.cov(fit.simulate(40_000, seed=0).T), fit.vcov, atol=0.03 * fit.vcov.max())
    assert values["diagnose"].skipped and "serial_correlation" not in values["diagnose"].checked
    page = values["report"]
    assert "Generalised least squares" in page and "treats the rows as independent" in page
    assert "Durbin-Watson" not in page and "Most influential" not in page
    assert values["to_dict"]["summary"]["errors"].startswith("correlated")
    for test in (getattr(perpend.diagnostics, name) for name in ("durbin_watson", "reset")):
        with pytest.raises(perpend.InputError, match="noise_cov"):
            test(fit)
    for kind in ("qq", "scale_location", "leverage"):
        with pytest.raises(perpend.InputError, match="noise_cov"):
            fit.plot(kind, ax=Figure().subplots())


@pytest.mark.parametrize("own_constant", [False, True])
def test_r_squared_compares_with_the_generalised_mean(own_constant):
    design = DESIGN[:, ::-1] if own_constant else X
    fit = perpend.ols(design, Y + 1e9, intercept=not own_constant, noise_cov=V)
    total, rss = (ExactGls(DESIGN[:, :k], Y + 1e9, V).rss for k in (1, 4))
    assert_allclose([fit.tss, fit.ess, fit.r2], [total, total - rss, 1 - rss / total], 1e-11)
    assert_allclose(fit.f_test.statistic, (total - rss) / 3 / (rss / (N - 4)), 1e-11)


def test_sequential_sums_of_squares():
    rss = [ExactGls(DESIGN[:, :k], Y, V).rss for k in range(1, 5)]
    assert_allclose(perpend.ols(X, Y, noise_cov=V).anova(1)["ss"][:3], -np.diff(rss), 1e-10)


@pytest.mark.parametrize("sigma", [None, 1, 0.5])
def test_likelihood_is_the_normal_density(sigma):
    fit = perpend.ols(X, Y, noise_cov=V, sigma=sigma)
    density = stats.multivariate_normal(fit.fitted, (sigma or fit.sigma_mle) ** 2 * V).logpdf(Y)
    assert_allclose([fit.loglik, fit.aic], [density, 2 * (4 + (sigma is None) - density)], 1e-12)


def test_prediction_intervals_are_for_an_independent_row():
    fit, truth = perpend.ols(X, Y, noise_cov=V, sigma=1), ExactGls(DESIGN, Y, V)
    table = fit.predict_interval(np.vstack([X, [[9, 9, 9]]]), sigma=0.3)
    errors = truth.errors(DESIGN) / truth.sigma
    assert_allclose(table["se_fit"][:N], errors, 1e-11)
    upper = truth.values(DESIGN) + stats.norm.ppf(0.975) * np.hypot(errors, 0.3)
    assert_allclose(table["pi_upper"][:N], upper, 1e-11)
    assert table["extrapolated"].tolist() == [False] * N + [True]
    assert "independent of the fitted rows" in table.notes[0]


def test_means_slopes_and_the_delta_method():
    fit = perpend.ols("y ~ a + I(a**2) + C(g)", TABLE, noise_cov=V)
    a, dummies = X[:, 0], np.eye(3)[:, 1:]
    columns = {"Intercept": np.ones(N), "a": a, "I(a ** 2)": a * a}
    assert fit.names[:3] == tuple(columns)
    truth = ExactGls(np.column_stack([*columns.values(), dummies[TABLE["g"]]]), Y, V)
    at_mean = np.column_stack([np.tile([1, a.mean(), a.mean() ** 2], (3, 1)), dummies])
    for table, functions in (
        (fit.means("g"), at_mean),
        (fit.pairwise("g"), at_mean[[1, 2, 2]] - at_mean[[0, 0, 1]]),
        (fit.slopes("a"), [[0, 1, 2 * a.mean(), 0, 0]]),
    ):
        assert_allclose(table["estimate"], truth.values(functions), 1e-10)
        assert_allclose(table["se"], truth.errors(functions), 1e-10)
    gradient = [[0, 2 * truth.coef[1], 0, 0, 0]]
    assert_allclose(fit.delta("a * a")["se"], truth.errors(gradient), 1e-10)


def test_compare():
    def fit(formula, matrix=V):
        return perpend.ols(formula, TABLE, noise_cov=matrix)

    larger = fit(FORMULA)
    for formula, hypothesis in {"y ~ a": "b = 0, c = 0", "y ~ I(a + b) + c": "a = b"}.items():
        found = perpend.compare(fit(formula), larger)
        assert_allclose(found.statistic, larger.test(hypothesis).statistic, 1e-9)
    with pytest.raises(perpend.InputError, match="not nested"):
        perpend.compare(fit("y ~ I(a * b)"), larger)
    signs = (-1.0) ** np.arange(N)
    others = [fit("y ~ a", m) for m in (2 * V, V * np.outer(signs, signs))]
    for smaller in (*others, perpend.ols("y ~ a", TABLE, weights=1 / np.diag(V))):
        with pytest.raises(perpend.InputError, match="noise covariances differ"):
            perpend.compare(smaller, larger)


@pytest.mark.parametrize("options", [{}, {"sigma": 1}, {"constraints": "a + b = 1"}])
def test_saved_and_pickled_fits(options, tmp_path):
    fit = perpend.ols(FORMULA, TABLE, noise_cov=V, **options)
    fit.save(tmp_path / "fit.json")
    pickled = pickle.dumps(fit)
    assert len(pickled) < V.nbytes
    for again in (perpend.load(tmp_path / "fit.json"), pickle.loads(pickled)):
        assert again.to_dict() == fit.to_dict()
        intervals = (each.predict_interval(TABLE, weights=2)["pi_upper"] for each in (again, fit))
        assert_array_equal(*intervals)
        with pytest.raises(perpend.InputError, match="noise_cov"):
            _ = again.press


def test_missing_rows_take_their_rows_and_columns():
    table, matrix = TABLE.copy(), V.copy()
    table.loc[3, "a"], table.loc[20, "y"] = np.nan, np.nan
    matrix[3, 5], matrix[20, 20] = np.inf, -1
    matrix[9, :] = matrix[:, 9] = np.nan
    kept = np.setdiff1d(np.arange(N), [3, 9, 20])
    fit = perpend.ols(FORMULA, table, noise_cov=matrix, missing="drop")
    alone = perpend.ols(FORMULA, TABLE.iloc[kept], noise_cov=V[np.ix_(kept, kept)])
    assert_allclose([*fit.coef, *fit.se, fit.loglik], [*alone.coef, *alone.se, alone.loglik], 1e-13)
    assert (
        fit.dropped_rows.tolist() == np.flatnonzero(np.isnan(fit.residuals)).tolist() == [3, 9, 20]
    )


def test_every_source_and_layout_gives_the_same_fit(tmp_path):
    TABLE.to_parquet(path := tmp_path / "rows.parquet")
    expected = perpend.ols(X, Y, noise_cov=V).coef
    for data in (TABLE, path, pl.from_pandas(TABLE).lazy(), dd.from_pandas(TABLE, npartitions=3)):
        assert_array_equal(perpend.ols(FORMULA, data, noise_cov=V).coef, expected)
    assert_array_equal(
        perpend.ols(da.from_array(X, 9), da.from_array(Y, 9), noise_cov=V).coef, expected
    )
    strided = np.repeat(V, 2, axis=1)[:, ::2]
    tables = pd.DataFrame(V), pl.DataFrame(V)
    for matrix in (V.T, V.tolist(), strided, sparse.csr_array(V), da.from_array(V), *tables):
        assert_array_equal(perpend.ols(X, Y, noise_cov=matrix).coef, expected)
    with pytest.raises(perpend.InputError, match="index"):
        perpend.ols(FORMULA, TABLE, noise_cov=pd.DataFrame(V).iloc[::-1, ::-1])
    with pytest.raises(perpend.InputError, match="different orders"):
        perpend.ols(FORMULA, TABLE, noise_cov=pd.DataFrame(V).iloc[:, ::-1])


def test_a_large_fit_is_right_and_the_same_on_any_threads(instruction_set):
    n, rho, rng = 901, 0.9, np.random.default_rng(4)
    rows = rng.standard_normal((n, 4))
    matrix = autoregressive(n, rho)
    one, two = (perpend.ols(rows[:, 1:], rows[:, 0], noise_cov=matrix, threads=k) for k in (1, 2))
    assert_array_equal([one.coef, one.se], [two.coef, two.se])
    # Prais and Winsten's transform whitens autoregressive noise.
    rows = np.insert(rows, 1, 1, axis=1)
    rows[1:] = (rows[1:] - rho * rows[:-1]) / np.sqrt(1 - rho**2)
    peer = perpend.ols(rows[:, 1:], rows[:, 0], intercept=False)
    assert_allclose([one.coef, one.se], [peer.coef, peer.se], 1e-10)


def test_degenerate_fits():
    exact = perpend.ols(np.arange(N), 3 + 2 * np.arange(N), noise_cov=V)
    assert (exact.coef.tolist(), exact.rss) == ([3, 2], 0)
    assert "fit is perfect" in perpend.ols(X, DESIGN @ [0.1, 0.2, 0.3, 0.4], noise_cov=V).summary()
    assert np.isnan(perpend.ols(X, np.full(N, 0.1), noise_cov=V).r2)
    square = perpend.ols(X[:4], Y[:4], noise_cov=V[:4, :4], sigma=1)
    inverse = np.linalg.inv(DESIGN[:4])
    assert_allclose(square.vcov, inverse @ V[:4, :4] @ inverse.T, 1e-10)
    assert "no residual degrees" in square.goodness_of_fit.reason
    with pytest.warns(perpend.CollinearityWarning):
        empty = perpend.ols(np.zeros(N), Y, intercept=False, noise_cov=V)
    assert_allclose(empty.rss, Y @ np.linalg.solve(V, Y), 1e-12)


def edited(row, column, value):
    matrix = V.copy()
    matrix[row, column] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.triu(V), "not symmetric between rows 0 and 1"),
        (edited(35, 2, V[35, 2] + 1e-7) * 1e-100, "not symmetric between rows 2 and 35"),
        (edited(4, 7, np.nan), "missing or infinite between rows 4 and 7"),
        (edited(4, 4, np.nan), "noise_cov is missing .* row 4"),
        (edited(4, 4, 0), "noise_cov is 0 in row 4.*positive definite"),
        (edited(4, 4, -2), "noise_cov is -2 in row 4"),
        (edited(6, 6, V[6, 6] / 10), "not positive definite.* row 6"),
        (np.ones((N, N)), "not positive definite.* row 1"),
        (np.eye(N) - 1 / N, "not positive definite"),
        (V[:-1, :-1], "noise_cov has 36 rows, but the other data have 37"),
        (V[:-1], r"n × n matrix, but has shape \(36, 37\)"),
        (SPREADS, "standard deviations as sigma"),
        (V * 1j, "complex"),
    ],
)
def test_a_matrix_that_is_no_covariance_is_refused(matrix, message):
    with pytest.raises((perpend.InputError, TypeError), match=message):
        perpend.ols(X, Y, noise_cov=matrix)


def test_singular_matrices_are_refused_and_nearly_singular_ones_warn():
    rng = np.random.default_rng(5)
    for _ in range(40):
        with pytest.raises(perpend.InputError, match="not positive definite"):
            perpend.ols(X, Y, noise_cov=np.cov(rng.standard_normal((N, N))))
    with pytest.warns(perpend.AccuracyWarning, match="nearly singular"):
        perpend.ols(X, Y, noise_cov=with_spectrum(rng, np.geomspace(1, 1e-12, N)))


def test_asymmetry_from_rounding_is_averaged():
    matrix = np.linalg.inv(np.linalg.inv(V))
    assert (matrix != matrix.T).any()
    coefs = (perpend.ols(X, Y, noise_cov=m).coef for m in (matrix, (matrix + matrix.T) / 2))
    assert_array_equal(*coefs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": SPREADS}, "only one"),
        ({"sigma": SPREADS}, "only one"),
        ({"cov": "HC1"}, "only one"),
        ({"cov": perpend.HAC(2)}, "only one"),
        ({"weight_kind": "frequency"}, "frequency"),
        ({"absorb": "g"}, r"C\(column\)"),
        ({"chunk_rows": 10}, "chunk_rows"),
    ],
)
def test_options_that_contradict_it_are_refused(options, message):
    with pytest.raises(perpend.InputError, match=message):
        perpend.ols(FORMULA, TABLE, noise_cov=V, **options)


def test_too_many_rows_are_refused_before_any_copy():
    n = 10_001
    huge = np.broadcast_to(np.float16(1), (n, n)), sparse.eye_array(n), [[1.0] * n] * n
    tracemalloc.start()
    for matrix in huge:
        with pytest.raises(perpend.InputError, match="limit is 10,000"):
            perpend.ols(np.arange(n), np.arange(n), noise_cov=matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * n
