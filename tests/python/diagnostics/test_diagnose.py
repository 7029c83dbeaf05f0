"""diagnose finds planted faults, names each once, and is quiet on clean data."""

import dataclasses
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import perpend
from perpend._engine.absent_rows import AbsentRows
from perpend._inference.covariance.classical import Covariance
from perpend._inference.ordinary import OrdinaryEstimate
from perpend._table.display import display_width

pytestmark = pytest.mark.filterwarnings("ignore::perpend.CollinearityWarning")

SLOPES = np.array([1, -1, 0.5])


def clean_fit(design, n, seed):
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(n, 3)), rng.normal(size=n)
    if design == "dummies":
        X = np.c_[X, rng.permutation(n)[:, None] % 5 == np.arange(4)]
    if design == "skewed":
        X = np.exp(X)
    weights = rng.lognormal(size=n) if design == "weights" else None
    response = X[:, :3] @ SLOPES + (noise if weights is None else noise / np.sqrt(weights))
    return perpend.ols(X, response, weights=weights, intercept=design != "no intercept")


@pytest.mark.parametrize("design", ["plain", "dummies", "weights", "skewed", "no intercept"])
@pytest.mark.parametrize(("n", "sets"), [(50, 200), (100_000, 20)])
def test_clean_data_raise_no_alarm(design, n, sets):
    quiet = sum(not clean_fit(design, n, seed).diagnose() for seed in range(sets))
    assert quiet >= 0.9 * sets


def faulty(fault, n, seed=0):
    rng = np.random.default_rng(seed)
    X, noise, row = rng.normal(size=(n, 3)), rng.normal(size=n), np.arange(n) == 7
    if fault == "leverage":
        X[7, 0] = 5 * n**0.5
    if fault == "collinearity":
        X[:, 2] = X[:, 0] + 0.05 * X[:, 2]
    if fault == "drift":
        X[:, 0] = np.linspace(0, 3, n)
    mean = 1 + X @ SLOPES
    if fault == "influence":
        X[7, 0] = 10 + n**0.5
    noise = {
        "fan": noise * np.exp(0.6 * X[:, 0].clip(-9, 9)),
        "bow tie": noise * (0.3 + np.abs(X[:, 1])),
        "square": noise + X[:, 1] ** 2,
        "product": noise + X[:, 0] * X[:, 1],
        "drift": lfilter([1], [1, -0.7], noise),
        "outlier": np.where(row, 9, noise),
        "sentinel": np.where(row, -1e12, noise),
        "skew": rng.exponential(size=n),
    }.get(fault, noise)
    return X, mean + noise


FAULTS = {
    "fan": ("heteroskedasticity", ("x0",), ()),
    "bow tie": ("heteroskedasticity", ("x1",), ()),
    "square": ("nonlinearity", ("x1",), ()),
    "product": ("nonlinearity", ("x0", "x1"), ()),
    "drift": ("serial_correlation", (), ()),
    "outlier": ("outlier", (), ("7",)),
    "sentinel": ("outlier", (), ("7",)),
    "influence": ("influence", (), ("7",)),
    "leverage": ("leverage", (), ("7",)),
    "collinearity": ("collinearity", ("x0", "x2"), ()),
    "skew": ("non_normality", (), ()),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("n", "sets"), [(500, 20), (100_000, 1)])
def test_each_fault_is_found_and_named_once(fault, n, sets):
    tally = Counter()
    for seed in range(sets):
        findings = perpend.ols(*faulty(fault, n, seed)).diagnose()
        found = [(each.kind, tuple(sorted(each.columns)), each.rows) for each in findings]
        tally.update(found=FAULTS[fault] in found, alone=len(found) == 1)
    assert tally["found"] >= 0.9 * sets
    assert tally["alone"] >= 0.75 * sets


@pytest.mark.parametrize("fault", FAULTS)
def test_units_change_no_finding(fault):
    X, y = faulty(fault, 300)
    expected = perpend.ols(X, y).diagnose().kinds
    assert (
        perpend.ols(X * [1e160, 1, 1e-100] + [0, 1.7e9, 0], y + 1e10).diagnose().kinds == expected
    )
    assert perpend.ols(X, y * 1e-170, weights=np.full(300, 1e-12)).diagnose().kinds == expected


@pytest.mark.parametrize("fault", ["fan", "square", "outlier", "skew"])
def test_frequency_weights_equal_repeated_rows(fault):
    X, y = faulty(fault, 300)
    counts = (np.arange(300) + 1) % 3
    order = np.random.default_rng(0).permutation(np.repeat(np.arange(300), counts))
    short = perpend.ols(X, y, weights=counts, weight_kind="frequency").diagnose()
    long = perpend.ols(X[order], y[order]).diagnose()
    assert [(each.kind, each.columns) for each in short] == [(e.kind, e.columns) for e in long]
    assert FAULTS[fault][0] in short.kinds
    assert "serial_correlation" in short.skipped[0].kinds


def test_slight_faults_in_many_rows_are_not_reported():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 400_000)
    noise = lfilter([1], [1, -0.02], rng.gamma(200, size=len(x)) / 14 - 200 / 14)
    fit = perpend.ols(x, x + 0.05 * x**2 + noise * (1 + 0.03 * x))
    tests = ("breusch_pagan", "reset", "durbin_watson", "jarque_bera")
    assert all(getattr(perpend.diagnostics, name)(fit).p < 1e-6 for name in tests)
    assert not fit.diagnose()


def test_anscombes_sets_are_told_apart():
    """The data are from Anscombe (1973), The American Statistician 27, 17-21."""
    x = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
    sets = [
        (x, [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68]),
        (x, [9.14, 8.14, 8.74, 8.77, 9.26, 8.10, 6.13, 3.10, 9.13, 7.26, 4.74]),
        (x, [7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73]),
        (
            [8, 8, 8, 8, 8, 8, 8, 19, 8, 8, 8],
            [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.50, 5.56, 7.91, 6.89],
        ),
    ]
    found = [[(each.kind, each.rows) for each in perpend.ols(*s).diagnose()] for s in sets]
    assert found == [[], [("nonlinearity", ())], [("outlier", ("2",))], [("leverage", ("7",))]]


@pytest.mark.parametrize("gap", [1e-1, 1e-4, 1e-8, 1e-11])
def test_equally_inflated_terms_are_named_in_the_order_of_the_formula(gap):
    for seed in range(10):
        a, noise, y = np.random.default_rng(seed).normal(size=(3, 50))
        data = {"a": a, "b": 3 * (a + gap * noise), "y": y}
        for terms in ("a", "b"), ("b", "a"):
            findings = perpend.ols("y ~ " + " + ".join(terms), data).diagnose()
            assert findings[findings.kinds.index("collinearity")].columns == terms


def test_the_most_inflated_term_is_named_first():
    a, b, noise, y = np.random.default_rng(0).normal(size=(4, 200))
    findings = perpend.ols(np.c_[a, 2 * b, a + 2 * b + 0.05 * noise], y).diagnose()
    assert findings[findings.kinds.index("collinearity")].columns == ("x2", "x1", "x0")


def test_several_faults_come_in_order_of_importance():
    X, y = faulty("fan", 500)
    X[:, 2] = X[:, 1] + 0.2 * X[:, 2]
    y = y - 0.5 * faulty("fan", 500)[0][:, 2]
    y[[3, 40]] = 1e6, -999
    findings = perpend.ols(X, y).diagnose()
    assert findings.kinds == ("outlier", "heteroskedasticity", "collinearity")
    assert findings[0].positions == (3, 40)


@pytest.mark.parametrize(
    ("fault", "cov", "advice"), [("fan", "HC3", 'cov="HC3"'), ("drift", perpend.HAC(), "HAC()")]
)
def test_what_the_fit_does_is_not_recommended(fault, cov, advice):
    fit = perpend.ols(*faulty(fault, 500))
    (before,), (after,) = fit.diagnose(), fit.with_cov(cov).diagnose()
    assert advice in before.remedy
    assert before.severity != "note"
    assert "cov=" not in after.remedy
    assert after.severity == "note"


def test_serial_correlation_is_worded_as_depending_on_order():
    X, y = faulty("drift", 500)
    (finding,) = perpend.ols(X, y).diagnose()
    assert finding.title == "Neighbouring rows have similar residuals"
    assert "row order" in finding.evidence
    assert finding.remedy.startswith("Ask what the rows are sorted by")
    order = np.random.default_rng(0).permutation(500)
    assert not perpend.ols(X[order], y[order]).diagnose()


def test_shared_noise_is_not_taken_for_a_bend():
    bends, firm = 0, np.arange(4000) // 80
    for seed in range(20):
        rng = np.random.default_rng(seed)
        size, shock = rng.normal(size=(2, 50))[:, firm]
        fit = perpend.ols(size, size + shock + rng.normal(size=4000))
        assert "serial_correlation" in fit.diagnose().kinds
        bends += "nonlinearity" in fit.diagnose().kinds
    assert bends <= 2


def test_wrong_options_are_found():
    X, y = faulty("none", 300)
    assert perpend.ols(X, y, intercept=False).diagnose().kinds == ("missing_intercept",)
    assert perpend.ols(X, y, sigma=0.5).diagnose().kinds == ("noise_level",)
    assert not perpend.ols(X, y, sigma=1, constraints="x0 + x1 = 0").diagnose()
    weights = np.random.default_rng(1).lognormal(size=300)
    assert "the weights" in perpend.ols(X, y, weights=weights).diagnose()[0].title


def test_an_interaction_is_not_collinear_with_its_parts():
    X, y = faulty("none", 300)
    fit = perpend.ols("y ~ a * b + c", {"a": X[:, 0] + 50, "b": X[:, 1], "c": X[:, 2], "y": y})
    assert fit.vif()["gvif"].max() > 1000
    assert not fit.diagnose()


@pytest.mark.parametrize(
    "terms",
    [
        "a + I(a**2) + I(a**3) + b",
        "I(a**2) + a + log(a)",
        "poly(a, 2, raw=True) + sqrt(a)",
        "a + b + I(a * b)",
        "(a + I(a**2)) * b",
        "a + square + cube + b",
        "a + b + product",
    ],
)
def test_terms_built_from_a_variable_are_not_collinear_with_it(terms):
    X, y = faulty("none", 300)
    a, b = X[:, 0] + 20, X[:, 1] + 20
    data = {"y": y, "a": a, "b": b, "square": a * a / 100, "cube": a**3, "product": a * b}
    fit = perpend.ols(f"y ~ {terms}", data | {"twin": a + X[:, 2] / 20})
    assert fit.vif()["gvif"].max() > 100
    assert "collinearity" not in fit.diagnose().kinds
    findings = perpend.ols(f"y ~ {terms} + twin", data | {"twin": a + X[:, 2] / 20}).diagnose()
    assert "twin" in findings[findings.kinds.index("collinearity")].columns


@pytest.mark.parametrize("size", [2, 3, 8])
@pytest.mark.parametrize("route", ["plain", "weights", "absorbed", "constraints"])
def test_rows_that_hide_each_other_are_found(size, route):
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, 60))
    x[:size], z[:size], noise[:size] = 12 + noise[:size] / 20, 0, -10
    options = {
        "weights": {"weights": rng.uniform(0.8, 1.2, 60)},
        "absorbed": {"absorb": [np.arange(60) % 3]},
        "constraints": {"constraints": "x1 = 1"},
    }.get(route, {})
    fit = perpend.ols(np.c_[x, z], x + z + noise, **options)
    assert np.abs(fit.influence()["studentized"][:size]).max() < 2.5
    finding = fit.diagnose()[0]
    assert (finding.kind, sorted(finding.positions)) == ("influence", list(range(size)))
    assert "hide each other" in finding.evidence


def test_rows_on_opposite_sides_hide_each_other():
    x, noise = np.random.default_rng(1).normal(size=(2, 60))
    x[:2], noise[:2] = (12, -12), (-10, 10)
    fit = perpend.ols(x, x + noise)
    assert np.abs(fit.influence()["studentized"][:2]).max() < 2.5
    (finding,) = fit.diagnose()
    assert (finding.kind, sorted(finding.positions)) == ("influence", [0, 1])


def test_the_repeats_of_a_row_hide_each_other():
    x, noise = np.random.default_rng(1).normal(size=(2, 60))
    x[0], noise[0] = 12, -10
    fit = perpend.ols(x, x + noise, weights=np.r_[4, np.ones(59)], weight_kind="frequency")
    assert (fit.diagnose()[0].kind, fit.diagnose()[0].positions) == ("influence", (0,))


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x + z", "y ~ x + z | g"])
def test_reset_under_constraints_counts_repeats(formula):
    X, y = faulty("square", 60)
    data = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "y": y, "g": np.arange(60) % 4})
    counts, constraints = np.arange(60) % 5, "x = 2*z + 0.25"
    short = perpend.ols(
        formula, data, weights=counts, weight_kind="frequency", constraints=constraints
    )
    long = perpend.ols(formula, data.loc[data.index.repeat(counts)], constraints=constraints)
    ours, truth = map(perpend.diagnostics.reset, (short, long))
    assert ours.statistic == pytest.approx(truth.statistic, rel=1e-11)


def test_a_perfect_fit_skips_the_checks_of_residuals():
    X, _ = faulty("none", 30)
    findings = perpend.ols(X, X @ SLOPES).diagnose()
    assert findings.kinds == ("perfect_fit",)
    assert "rounding noise" in findings.skipped[0].reason


def test_a_fit_without_rows_gets_the_checks_of_its_factor():
    X, y = faulty("collinearity", 100)
    fitted = perpend.ols(np.c_[X, 2 * X[:, 1]], y)._estimate
    rows = AbsentRows(fitted.rows.encoding, False, fitted.rows.counts, "has lost them")
    estimate = OrdinaryEstimate(rows, fitted.system, fitted.settings)
    fit = perpend.Fit(estimate, Covariance(estimate))
    findings = fit.diagnose()
    assert findings.kinds == ("aliasing", "collinearity")
    assert "x3 = 2" in findings[0].evidence
    assert "has lost them" in " ".join(str(findings).split())
    with pytest.raises(perpend.InputError, match="white needs the fitted rows"):
        perpend.diagnostics.white(fit)


def test_findings_are_immutable_and_print_as_text():
    X, y = faulty("fan", 200)
    y[7] = 1e3
    names = ["<script>" + "値" * 80, "b\nb", "c"]
    frame = pd.DataFrame(X, columns=names, index=[f"<i{row}>" for row in range(200)])
    frame.iloc[2, 1] = np.nan
    findings = perpend.ols(frame, y, missing="drop").diagnose()
    assert (findings[0].rows, findings[0].positions) == (("<i7>",), (7,))
    assert findings[1].columns == (names[0],)
    assert pickle.loads(pickle.dumps(findings)) == findings
    with pytest.raises(AttributeError):
        findings.skipped = ()
    with pytest.raises(dataclasses.FrozenInstanceError):
        findings[0].kind = ""
    assert max(map(display_width, str(findings).splitlines())) <= 100
    html = findings._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "<i7>" not in html


def awkward_fit(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([2, 4, 6, 9, 15, 40, 150]), rng.integers(1, 5)
    makers = [
        lambda: rng.normal(size=n),
        lambda: rng.standard_cauchy(n) ** 3,
        lambda: rng.integers(0, 3, n),
        lambda: rng.random(n) < 0.1,
        lambda: np.arange(n) ** rng.integers(0, 3),
    ]
    columns = np.array([makers[k]() for k in rng.integers(0, 5, p + 1)], float).T
    counts = np.r_[1, 2, rng.integers(0, 3, n - 2)]
    options = [
        {},
        {"intercept": False},
        {"weights": counts, "weight_kind": "frequency"},
        {"weights": counts * rng.lognormal(0, 3, n)},
        {"constraints": "x0 = 1"},
        {"constraints": "x0 = 0", "intercept": False},
        {"collinear": "min_norm", "sigma": 1},
    ]
    return perpend.ols(columns[:, 1:], columns[:, 0], **options[rng.integers(len(options))])


def test_awkward_fits_get_an_answer_or_a_reason():
    for seed in range(300):
        fit = awkward_fit(seed)
        assert "nan" not in str(fit.diagnose()), seed
        assert not (fit.vif()["gvif"] < 1).any()
        assert not (fit.influence()["cooks_distance"] < 0).any()
        assert len(fit.condition_indices()) == fit.dfbetas().shape[1]
        for name in perpend.diagnostics.__all__:
            if not (fit._estimate.settings.frequency and name.endswith(("watson", "godfrey"))):
                test = getattr(perpend.diagnostics, name)(fit)
                assert bool(test.reason) != (0 <= test.p <= 1), (seed, name)


def test_uneven_noise_does_not_excuse_a_row_that_dominates_the_fit():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    x = np.exp(x / 2)
    x[7], noise[7] = 9, -1
    y = x + x * noise
    fit = perpend.ols(x, y)
    assert fit.influence()["cooks_distance"][7] > 1
    found = {each.kind: each for each in fit.diagnose()}
    assert found["influence"].rows == ("7",)
    rest = perpend.ols(np.delete(x, 7), np.delete(y, 7))
    assert f"from {fit.sigma:.3g} to {rest.sigma:.3g}" in found["influence"].evidence
    ratio = max(fit.with_cov("HC3").se / fit.se)
    assert f"is {ratio:.2f} times the classical" in found["heteroskedasticity"].evidence


def test_evidence_is_about_the_callers_model_or_says_that_it_is_not():
    X, y = faulty("drift", 500)
    y += 0.5 * X[:, 1] ** 2
    y[7] = 40
    fit = perpend.ols(X, y)
    found = {each.kind: each.evidence for each in fit.diagnose()}
    assert f"sigma goes from {fit.sigma:.3g}" in found["outlier"]
    assert "missing terms added and 1 extreme row set aside" in found["serial_correlation"]
