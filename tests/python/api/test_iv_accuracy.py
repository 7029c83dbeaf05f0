"""Two-stage least squares against rational arithmetic, and against AER and linearmodels."""

import warnings
from itertools import chain

import numpy as np
import pytest
from numpy.testing import assert_allclose

import perpend
from support.exact import digits
from support.instrumented import ExactIV, bartlett, dummies, same_label, table

FORMULA = "y ~ x + [d1 + d2 ~ z1 + z2 + z3]"
ENDOGENOUS, INSTRUMENTS = ["d1", "d2"], ["z1", "z2", "z3"]


def exact(data, exogenous=None, weights=None):
    W = np.column_stack([np.ones(len(data)), data.x]) if exogenous is None else exogenous
    return ExactIV(W, data[ENDOGENOUS], data[INSTRUMENTS], data.y, weights)


def nearly_irrelevant(data, share):
    """Leave the instruments only this share of what they explain in the sample."""
    exogenous = np.column_stack([np.ones(len(data)), data.x])
    axes = np.linalg.qr(np.column_stack([exogenous, data[INSTRUMENTS]])).Q[:, 2:]
    explained = axes @ (axes.T @ data[ENDOGENOUS].to_numpy())
    return data.assign(**(data[ENDOGENOUS] - (1 - share) * explained))


def powers(data):
    t = 50 + data.x
    return data.assign(x=t, z1=t**2 + 1e-3 * data.z1, z2=t**3, z3=t**4, d1=data.d1 + t**2)


HARD = {
    "plain": lambda d: d,
    "weak": lambda d: nearly_irrelevant(d, 1e-7),
    "offsets": lambda d: d.assign(x=d.x + 1e9, z1=d.z1 - 1e10, d1=d.d1 + 1e8, y=d.y + 1e11),
    "units": lambda d: d.assign(x=d.x * 1e-90, z2=d.z2 * 1e120, d2=d.d2 * 1e70, y=d.y * 1e-30),
    "close instruments": lambda d: d.assign(z2=d.z1 + 1e-9 * d.z2),
    "close endogenous": lambda d: d.assign(d2=d.d1 + 1e-9 * d.d2),
    "close everything": lambda d: d.assign(
        z2=d.z1 + 1e-2 * d.z2, z3=d.x + 1e-2 * d.z3, d2=d.d1 + 1e-10 * d.d2
    ),
    "close pairs": lambda d: d.assign(z2=d.z1 + 1e-5 * d.z2, d2=d.d1 + 1e-9 * d.d2),
    "powers": powers,
    "mostly exogenous": lambda d: d.assign(d1=d.d1 + 1e6 * d.x),
    "close fit": lambda d: d.assign(y=1 + d.x + 2 * d.d1 - d.d2 + 1e-11 * d.u),
    "no effect": lambda d: d.assign(y=d.y - exact(d).coef[-1] * (1 - 1e-9) * d.d2),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("case", HARD)
def test_twelve_digits(case, weighted):
    data = HARD[case](table(48, seed=len(case)))
    truth = exact(data, weights=data.w if weighted else None)
    with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
        fit = perpend.iv(FORMULA, data, weights="w" if weighted else None)
    assert digits(fit.coef, truth.coef) >= 12
    assert digits(fit.se, truth.errors()) >= 12
    assert digits(fit.rss, truth.rss) >= 12
    assert digits(fit.with_cov("HC0").se, truth.errors(np.eye(len(data)))) >= 12
    X = np.column_stack([np.ones(len(data)), data[["x", *ENDOGENOUS]]])
    sargan = fit.instrument_tests()["statistic"][-1]
    assert digits(sargan, truth.overidentification(X)) >= 11


@pytest.mark.parametrize(
    "case",
    ["plain", "weak", "offsets", "units", "close endogenous", "close fit", "mostly exogenous"],
)
def test_absorbed_effects_are_the_model_with_dummies(case):
    data = HARD[case](table(48, seed=3)).drop(index=[7, 20, 21])
    W = np.column_stack([dummies(data.firm), dummies(data.year)[:, 1:], data.x])
    truth = exact(data, W, data.w)
    with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
        fit = perpend.iv(FORMULA + " | firm + year", data, weights="w")
    assert fit.df_resid == truth.df
    assert digits(fit.coef, truth.coef[-3:]) >= 12
    assert digits(fit.se, truth.errors()[-3:]) >= 12
    assert digits(fit.with_cov("HC0").se, truth.errors(np.eye(len(data)))[-3:]) >= 12


def covariances(data, k):
    """Each choice, with the matrix that mixes its scores and its factor for k coefficients."""
    n, firms, years = len(data), same_label(data.firm), same_label(data.year)

    def factor(count):
        return count / (count - 1) * (n - 1) / (n - k)

    by_firm = factor(data.firm.nunique()) * firms
    two_way = by_firm + factor(data.year.nunique()) * years - factor(n) * np.eye(n)
    return {
        "classical": ("classical", None),
        "HC0": ("HC0", np.eye(n)),
        "HC1": ("HC1", np.eye(n) * n / (n - k)),
        "CR1": (perpend.Cluster("firm"), by_firm),
        "two-way": (perpend.Cluster("firm", "year"), two_way),
        "HAC": (perpend.HAC(3), bartlett(n, 3)),
        "panel HAC": (perpend.HAC(2, time="year", unit="firm"), bartlett(n, 2) * firms),
    }


@pytest.mark.parametrize("name", ["classical", "HC0", "HC1", "CR1", "two-way", "HAC", "panel HAC"])
def test_errors_and_tests_follow_the_covariance(name):
    # Two-way covariances of several restrictions need many years to be positive definite.
    data = table(144, seed=5).assign(firm=np.arange(144) // 12, year=np.arange(144) % 12)
    cov, mixing = covariances(data, 4)[name]
    fit, truth = perpend.iv(FORMULA, data, weights="w", cov=cov), exact(data, weights=data.w)
    assert digits(fit.se, truth.errors(mixing)) >= 12
    assert digits(fit.f_test.statistic, truth.f(3, mixing)) >= 11

    tests, W = fit.instrument_tests(), np.column_stack([np.ones(len(data)), data.x])
    assert tests.index == ("weak: d1", "weak: d2", "endogeneity", "overidentification")
    Z, D, controls = data[INSTRUMENTS], data[ENDOGENOUS], []
    for row, column in enumerate(ENDOGENOUS):
        first = ExactIV(W, Z, Z, data[column], data.w)
        assert digits(tests["statistic"][row], first.f(3, covariances(data, 5)[name][1])) >= 11
        controls.append(data[column] - np.column_stack([W, Z]) @ first.coef)
    V = np.column_stack(controls)
    control = ExactIV(np.column_stack([W, D]), V, V, data.y, data.w)
    assert digits(tests["statistic"][2], control.f(2, covariances(data, 6)[name][1])) >= 11
    # Hansen's J has no factor for the size of the sample.
    plain = {"HC1": np.eye(len(data)), "CR1": same_label(data.firm)}
    plain["two-way"] = plain["CR1"] + same_label(data.year) - np.eye(len(data))
    expected = truth.overidentification(np.column_stack([W, D]), plain.get(name, mixing))
    assert digits(tests["statistic"][3], expected) >= 11


@pytest.mark.parametrize("seed", range(12))
def test_random_models(seed):
    random = np.random.default_rng(seed)
    n, n_exogenous, count = random.integers(15, 40), random.integers(0, 3), random.integers(1, 4)
    sizes = {"x": n_exogenous, "d": count, "z": count + random.integers(0, 3), "y": 1}
    names = {role: [f"{role}{j}" for j in range(size)] for role, size in sizes.items()}
    total, intercept = sum(sizes.values()), seed % 3 > 0
    values = random.normal(size=(n, total)) @ random.normal(size=(total, total))
    values = (values + 10.0 ** random.integers(0, 5, total)) * 10.0 ** random.integers(-9, 9, total)
    data = dict(zip(chain(*names.values()), values.T, strict=True))
    W, D, Z, y = np.split(values, np.cumsum([*sizes.values()])[:-1], axis=1)
    bracket = f"[{' + '.join(names['d'])} ~ {' + '.join(names['z'])}]"
    weights = 10 ** random.uniform(-3, 3, n)
    formula = f"y0 ~ {' + '.join([str(int(intercept)), *names['x'], bracket])}"
    fit = perpend.iv(formula, data, weights=weights, method=("auto", "qr", "svd")[seed // 4])
    truth = ExactIV(np.column_stack([np.ones((n, int(intercept))), W]), D, Z, y, weights)
    assert digits(fit.coef, truth.coef) >= 12
    assert digits(fit.se, truth.errors()) >= 12


def test_agreement_with_aer():
    """The figures are those of AER's ivreg, with sandwich's vcovHC, vcovCL and NeweyWest."""
    data = table()
    fit, weighted = perpend.iv(FORMULA, data), perpend.iv(FORMULA, data, weights="w")
    pairs = [
        (fit.coef, [1.127225517495, 0.7644019038822, 2.189517276737, -1.008331911581]),
        (fit.se, [0.1515423990812, 0.2192991843313, 0.1126655005695, 0.1142966537518]),
        (weighted.se, [0.1429837595286, 0.2093740506532, 0.1040523694807, 0.1085900507037]),
        ([fit.r2, fit.f_test.statistic], [0.9629907546814, 401.8066300463]),
        (fit.instrument_tests()["p"][2:], [8.471398246704e-07, 0.7050147182325]),
    ]
    for cov, se in (
        ("HC1", [0.1395683105403, 0.2784270997676, 0.147173779925]),
        (perpend.Cluster("firm"), [0.1280104766978, 0.2827100304478, 0.1180641932949]),
        (perpend.HAC(3), [0.1284761923751, 0.2644973509842, 0.1351130931727]),
    ):
        pairs.append((fit.with_cov(cov).se[:3], se))
    for each, statistics in (
        (fit, [19.19030691652, 38.63575010237, 16.58976931235, 0.1433075841304]),
        (weighted, [22.30335657783, 39.83565548438, 14.79872195904, 0.3981503497932]),
        (fit.with_cov("HC0"), [28.57029326637, 42.46412799513, 14.88889648869]),
    ):
        pairs.append((each.instrument_tests()["statistic"][: len(statistics)], statistics))
    for found, expected in pairs:
        assert_allclose(found, expected, 1e-11)


def test_agreement_with_linearmodels():
    """The figures are those of IV2SLS with debiased=True, and of its wooldridge_overid."""
    fit = perpend.iv(FORMULA, table(), weights="w", cov=perpend.Cluster("firm"))
    assert_allclose(fit.coef[:3], [1.062777874423, 0.731981883698, 2.226268208706], 1e-11)
    assert_allclose(fit.se[:3], [0.1374223137147, 0.2608196811849, 0.1022442476206], 1e-11)
    assert_allclose(fit.r2, 0.9664353336067, 1e-11)
    robust = perpend.iv(FORMULA, table(), cov="HC1").instrument_tests()
    assert_allclose(robust["statistic"][-1], 0.14759087782188, 1e-11)


def test_results_do_not_depend_on_threads():
    data = table(60_000)
    one, several = (
        perpend.iv(FORMULA + " | year", data, cov=perpend.Cluster("firm"), threads=count)
        for count in (1, 3)
    )
    assert one.coef.tobytes() == several.coef.tobytes()
    assert one.se.tobytes() == several.se.tobytes()
