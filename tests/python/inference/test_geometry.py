"""The hat operator, rank deficiency, constraints, and the Gauss-Markov theorem."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import perpend
from support import hard_cases
from support.exact import digits
from support.rational import RationalFit, rational, rounded
from support.small_data import mixed_table

DATA = mixed_table()
A, B, C, Y, W = (DATA[name] for name in "abcyw")
ONES = np.ones(len(Y))
DUMMIES = {level: (DATA["g"] == level) * 1.0 for level in "pqr"}


@pytest.mark.parametrize("weights", [None, W, DATA["k"]])
@pytest.mark.parametrize("columns", [[A, B], [A, B, A + B]])
def test_hat_is_the_projection_on_the_columns(weights, columns):
    fit = perpend.ols(np.transpose(columns), Y, weights=weights, collinear="min_norm")
    X, w = np.c_[ONES, A, B], ONES if weights is None else weights
    dense = X @ np.linalg.solve(X.T * w @ X, X.T * w)
    hat, close = fit.hat, {"atol": 1e-13}
    assert_allclose(hat.toarray(), dense, **close)
    assert_allclose(hat @ Y, fit.fitted, **close)
    assert_allclose(hat @ np.c_[Y, C], dense @ np.c_[Y, C], **close)
    assert_allclose(np.array([Y, C]) @ hat, np.array([Y, C]) @ dense, **close)
    assert_allclose(hat.residual(Y), fit.residuals, **close)
    assert_allclose(hat.diagonal, np.diag(dense), **close)
    assert hat.trace == pytest.approx(3)
    assert_allclose(np.sort(np.linalg.eigvals(hat.toarray()).real), [0] * 57 + [1] * 3, **close)


def test_hat_ignores_dropped_rows():
    response = np.r_[np.nan, Y[1:]]
    fit = perpend.ols(A, response, missing="drop")
    assert_allclose(fit.hat @ response, fit.fitted)
    assert fit.hat.trace == pytest.approx(2)
    with pytest.raises(perpend.InputError, match="row 1"):
        fit.hat @ np.roll(response, 1)


def test_hat_works_where_its_matrix_is_refused():
    column = np.linspace(0, 1, 300_000)
    fit = perpend.ols(column, column**2)
    assert_allclose(fit.hat @ column**2, fit.fitted, atol=1e-13)
    with pytest.raises(perpend.InputError, match="10,000 rows"):
        fit.hat.toarray()


@pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")
@pytest.mark.parametrize("family", hard_cases.FULL_RANK | hard_cases.DEFICIENT)
def test_the_identities_hold_on_hard_problems(family):
    case = hard_cases.make(family, 0, 400)
    X = case.X[:, 1:] if case.intercept else case.X
    table = perpend.ols(X, case.y, intercept=case.intercept, weights=case.weights).verify()
    assert table["applies"].sum() == (8 if case.intercept else 6)
    assert (table["error"][table["applies"]] < 1e-10).all()


def test_verify_says_what_needs_an_intercept():
    table = perpend.ols("y ~ 0 + a", DATA).verify()
    assert table["status"][-2:].tolist() == ["does not apply without an intercept"] * 2
    assert perpend.ols("y ~ 0 + g", DATA).verify()["applies"].all()


def test_verify_notices_a_wrong_fit():
    fit = perpend.ols(A, Y)
    model = fit._estimate.model
    fit._estimate.system.model = model.moved(np.array([1e-6, 0]) * model.response_unit)
    status = dict(zip(fit.verify().index, fit.verify()["status"], strict=True))
    assert status["X'We = 0"] == status["Σwe = 0"] == status["He = 0"] == "FAILS"


def test_r2_is_centred_exactly_when_the_columns_span_a_constant():
    coded, plain = perpend.ols("y ~ 0 + a + g", DATA), perpend.ols("y ~ a + g", DATA)
    assert_allclose([coded.r2, coded.f_test.p, coded.tss], [plain.r2, plain.f_test.p, plain.tss])
    origin = perpend.ols("y ~ 0 + a", DATA)
    assert origin.tss == pytest.approx(Y @ Y)
    assert "uncentred" in origin.summary()
    assert "uncentred" not in coded.summary()


def test_another_column_never_lowers_r2():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(len(Y), 25))
    assert (np.diff([perpend.ols(X[:, :k], Y).r2 for k in range(26)]) >= 0).all()


def test_condition_number_is_that_of_unit_columns():
    X = np.c_[ONES, A, C] * np.sqrt(W)[:, None]
    expected = np.linalg.cond(X / np.linalg.norm(X, axis=0))
    assert perpend.ols(np.c_[A * 1e9, C], Y, weights=W).condition_number == pytest.approx(expected)


def test_condition_number_of_many_columns_has_its_closed_form():
    p = 1100
    y = np.random.default_rng(0).normal(size=p + 1)
    with_total = np.r_[np.eye(p), np.ones((1, p))]
    # The largest singular values of a chain crowd together, and those of its inverse do not.
    chain = np.eye(p + 1, p) - np.eye(p + 1, p, k=-1)
    for X, expected in (with_total, np.sqrt(p + 1)), (chain, 1 / np.tan(np.pi / (2 * p + 2))):
        fit = perpend.ols(X, y, intercept=False)
        assert fit.condition_number == pytest.approx(expected, rel=1e-10)


def test_three_ways_with_dependent_columns_give_one_fit():
    formula, data = "y ~ a + p + q + r", DATA | DUMMIES
    with pytest.warns(perpend.CollinearityWarning, match="r = 1 - p - q"):
        dropped = perpend.ols(formula, data)
    shortest = perpend.ols(formula, data, collinear="min_norm")
    summed = perpend.ols(formula, data, constraints="p + q + r = 0")
    X = np.c_[ONES, A, *DUMMIES.values()]
    assert_allclose(shortest.coef, np.linalg.pinv(X) @ Y)
    assert np.isfinite(shortest.se).tolist() == [False, True, False, False, False]
    assert_allclose(np.abs(shortest.null_space[:, 0]), [0.5, 0, 0.5, 0.5, 0.5])
    assert (summed.aliased, summed.null_space.shape) == ((), (5, 0))
    sum_coded = perpend.ols("y ~ a + C(g, Sum)", DATA)
    assert_allclose([summed.coef[:4], summed.se[:4]], [sum_coded.coef, sum_coded.se])
    assert summed.predict({"a": 0, "p": 0, "q": 0, "r": 0}) == pytest.approx(summed.coef[0])
    for fit in (dropped, shortest, summed):
        assert_allclose(fit.fitted, sum_coded.fitted)
        assert (fit.df_resid, fit.f_test.p) == pytest.approx((56, sum_coded.f_test.p))
        assert fit.contrast("p - q")["se"] == pytest.approx(dropped.contrast("p - q")["se"])
    for fit in (dropped, shortest):
        for call in (fit.contrast, fit.test):
            with pytest.raises(perpend.RankError, match="'p' is not estimable"):
                call("p")


@pytest.mark.parametrize("cov", ["classical", "HC3", perpend.Cluster("firm")], ids=str)
def test_constraints_equal_substitution(cov):
    options = {"weights": "w", "cov": cov}
    fit = perpend.ols("y ~ a + b + c + h", DATA, constraints="a + b = 1, c = 0", **options)
    plain = perpend.ols("I(y - b) ~ I(a - b) + h", DATA, **options)
    assert_allclose(fit.coef, [*plain.coef[:2], 1 - plain.coef[1], 0, plain.coef[2]], rtol=1e-13)
    assert_allclose(fit.se, [*plain.se[:2], plain.se[1], 0, plain.se[2]], rtol=1e-12)
    for member in ("rank", "df_resid", "rss", "aic", "press", "residuals", "leverage"):
        assert_allclose(getattr(fit, member), getattr(plain, member), rtol=1e-12)
    assert np.isnan(fit["c"].p)
    assert fit.test("a = 0, b = 1").p == pytest.approx(plain.p[1])
    assert "constraints rule out" in fit.f_test.reason
    assert "FAILS" not in fit.verify()["status"]
    assert_allclose(
        fit.predict_interval(DATA, weights=1)["se_fit"],
        plain.predict_interval(DATA, weights=1)["se_fit"],
    )
    free = perpend.ols("y ~ a + b + c + h", DATA, **options)
    assert perpend.compare(fit, free).p == pytest.approx(free.test("a + b = 1, c = 0").p)


@pytest.mark.parametrize(
    ("constraints", "formula"), [("a = b", "y ~ I(a + b)"), ("Intercept = 0", "y ~ 0 + a + b")]
)
def test_homogeneous_constraints_keep_the_overall_test(constraints, formula):
    fit, plain = perpend.ols("y ~ a + b", DATA, constraints=constraints), perpend.ols(formula, DATA)
    assert_allclose([fit.r2, fit.adj_r2, fit.f_test.p], [plain.r2, plain.adj_r2, plain.f_test.p])
    assert fit.df_model == plain.df_model


def test_constraints_can_identify_restrict_and_leave_freedom_at_once():
    data = DATA | DUMMIES | {"twice": 2 * C}
    formula, constraints = "y ~ a + b + p + q + r + c + twice", "p = 3, a = b"
    with pytest.warns(perpend.CollinearityWarning, match=r"twice = 2 \* c"):
        fit = perpend.ols(formula, data, constraints=constraints)
    plain = perpend.ols("I(y - 3 * p) ~ I(a + b) + q + r + c", data)
    assert fit.aliased == ("twice",)
    assert_allclose(fit.coef[[0, 1, 4, 5, 6]], plain.coef)
    assert_allclose(fit.se[[0, 1, 4, 5, 6]], plain.se)
    shortest = perpend.ols(formula, data, constraints=constraints, collinear="min_norm")
    assert_allclose(shortest.coef[6:], plain.coef[4] * np.array([0.2, 0.4]))


def test_a_dependency_beside_a_timestamp_has_no_stray_terms():
    a, b, seconds = np.random.default_rng(0).integers(0, 50, (3, len(Y)))
    with pytest.warns(perpend.CollinearityWarning):
        fit = perpend.ols(np.c_[a, b, 2**30 + seconds, 2 * a], Y)
    assert_allclose(fit.null_space[:, 0] / fit.null_space[4], [0, -2, 0, 0, 1], atol=1e-15)


def test_constraints_as_a_matrix():
    by_text = perpend.ols(np.c_[A, B], Y, constraints="x0 + x1 = 1, 2 * x0 + 2 * x1 = 2")
    by_matrix = perpend.ols(np.c_[A, B], Y, constraints=([0, 1, 1], 1))
    assert_allclose(by_matrix.vcov, by_text.vcov)
    assert by_text.df_resid == 58


def test_constraints_that_fix_everything():
    fit = perpend.ols(A, Y, constraints="Intercept = 1, x0 = 2")
    assert (fit.coef.tolist(), fit.rank) == ([1, 2], 0)
    assert fit.rss == pytest.approx(((Y - 1 - 2 * A) ** 2).sum())
    assert "constraints fix" in fit.with_cov("HC1").summary()


@pytest.mark.parametrize("constraints", ["a = 1, a = 2", "a + b = 1, a = 0, b = 0", "0 = 1"])
def test_inconsistent_constraints_are_an_error(constraints):
    with pytest.raises(perpend.InputError, match="inconsistent"):
        perpend.ols("y ~ a + b", DATA, constraints=constraints)


YEARS = np.column_stack([(1990.0 + np.arange(len(Y)) % 31) ** k for k in range(1, 6)])


@pytest.mark.filterwarnings("ignore:.*nearly dependent")
@pytest.mark.parametrize(
    ("X", "matrix", "targets"),
    [
        (np.c_[1.7e9 + A, B], [[1, 0, 0]], [0]),
        (np.c_[1.7e9 + A, 1.7e9 + B], [[0, 1, 1]], [1]),
        (YEARS, np.eye(6)[2:], np.zeros(4)),
        (YEARS, np.vander([2000.0, 2001.0], 6, increasing=True), [1, 2]),
        (np.c_[A * 1e-9, B * 1e9, C], [[0, 1, 1, 0]], [1]),
        (np.c_[A * 1e-100, B * 1e100], [[0, 0.3, -1]], [0]),
    ],
)
def test_constraints_keep_their_digits(X, matrix, targets):
    free, rows = RationalFit(np.c_[ONES, X], Y), rational(matrix)
    gaps, pull = rows * free.coef - rational(targets), free.bread * rows.transpose()
    precision = (rows * pull).inv()
    rss = free.rss + (gaps.transpose() * precision * gaps)[0, 0]
    fit = perpend.ols(X, Y, constraints=(matrix, targets))
    vcov = (free.bread - pull * precision * pull.transpose()) * (rss / fit.df_resid)
    assert digits(fit.coef, rounded(free.coef - pull * precision * gaps)[:, 0]) >= 12
    assert digits(fit.se, np.sqrt(rounded(vcov).diagonal())) >= 11


def test_constraints_that_identify_and_restrict_keep_their_digits():
    time = 1.7e9 + A
    fit = perpend.ols(np.c_[time, B, 2 * ONES], Y, constraints="Intercept = x2, x0 = x1")
    # The constant of the model without x2 is 3 Intercept.
    free, row = RationalFit(np.c_[ONES, time, B], Y), rational([[0, 1, -1]])
    pull = free.bread * row.transpose()
    bread = rounded(free.bread - pull * (row * pull).inv() * pull.transpose())
    expected = fit.sigma * np.sqrt(bread.diagonal())[[0, 1, 2, 0]] / [3, 1, 1, 3]
    assert digits(fit.se, expected) >= 11
    through_zero = perpend.ols(np.c_[time, 2 * ONES], Y, constraints="Intercept = x1, x1 = 0")
    assert digits(through_zero.se[1], perpend.ols(time, Y, intercept=False).se[0]) >= 11


@pytest.mark.parametrize("constraints", [None, "x0 = x20"])
def test_the_null_space_of_a_wide_design(constraints):
    X = np.random.default_rng(0).normal(size=(5, 30))
    options = {"intercept": False, "collinear": "min_norm", "constraints": constraints}
    directions = perpend.ols(X, Y[:5], **options).null_space
    fixed = X if constraints is None else np.vstack([X, np.eye(30)[0] - np.eye(30)[20]])
    assert_allclose(directions.T @ directions, np.eye(30 - len(fixed)), atol=1e-14)
    assert_allclose(fixed @ directions, 0, atol=1e-13)


def test_a_dependency_among_nearly_dependent_columns_is_spelled_out():
    with pytest.warns(perpend.CollinearityWarning) as caught:
        perpend.ols(np.c_[YEARS, YEARS[:, 2] ** 2], Y)
    assert "x5 = " in str(caught[0].message) and "* x4" in str(caught[0].message)


@pytest.mark.parametrize("unit", [1, 1e-170, 1e160])
def test_gauss_markov_in_any_units(unit):
    X, units = np.c_[ONES, A], np.array([1, unit])
    best = np.linalg.pinv(X)
    wasteful = best + 1e7 * perpend.ols(A, Y).residuals
    for estimator, unbiased in ((best, True), (wasteful, True), (0.99 * best, False)):
        result = perpend.gauss_markov(X * units, estimator / units[:, None])
        assert result.unbiased == result.ols_is_best == unbiased


def test_gauss_markov():
    X = np.c_[ONES, A, C]
    best = perpend.gauss_markov(X, np.linalg.pinv(X))
    assert best.unbiased and best.ols_is_best
    assert_allclose(best.excess_cov, 0, atol=1e-25)
    weighted = np.linalg.solve(X.T * W @ X, X.T * W)
    ridge = np.linalg.solve(X.T @ X + 5 * np.eye(3), X.T)
    for estimator, unbiased in ((weighted, True), (ridge, False)):
        result = perpend.gauss_markov(X, estimator)
        assert result.unbiased == result.ols_is_best == unbiased
        assert_allclose(result.excess_cov, estimator @ estimator.T - np.linalg.inv(X.T @ X))
    with pytest.raises(perpend.RankError):
        perpend.gauss_markov(np.c_[A, A], np.zeros((2, len(A))))
