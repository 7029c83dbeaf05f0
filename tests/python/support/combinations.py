"""Random combinations of the kinds of fit, on a small panel, and what a user can ask of each."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import perpend
from perpend import HAC, Cluster, DriscollKraay

N_FIRMS, N_YEARS = 14, 9
#: The text after the bar, and the same effects as terms.
EFFECTS = {
    "firm": "C(firm)",
    "firm + year": "C(firm) + C(year)",
    "region^late": "C(region):C(late)",
    "firm[trend]": "C(firm) + C(firm):trend",
}
#: Each covariance with its flags.
COVARIANCES = {
    "classical": ("classical", ""),
    "HC1": ("HC1", "--cov HC1"),
    "HC3": ("HC3", "--cov HC3"),
    "CR1": (Cluster("firm"), "--cluster firm"),
    "crossed": (Cluster("shift"), "--cluster shift"),
    "two ways": (Cluster("firm", "year"), "--cluster firm --cluster year"),
    "CR2": (Cluster("firm", kind="CR2"), "--cluster firm --cov CR2"),
    "CR3": (Cluster("firm", kind="CR3"), "--cluster firm --cov CR3"),
    "HAC": (HAC(2, time="year", unit="firm"), "--cov HAC --lags 2 --time year --unit firm"),
    "DK": (DriscollKraay("year", 1), "--cov DK --lags 1 --time year"),
}
WEIGHTINGS = {
    "none": {},
    "precision": {"weights": "w"},
    "frequency": {"weights": "count", "weight_kind": "frequency"},
    "sigma": {"sigma": "err"},
    "noise_cov": {},
}
#: Each restriction, and the equalities that it comes to on these data.
RESTRICTIONS = {
    "equal": ({"constraints": "x + z = 0.25"}, "x + z = 0.25"),
    "binding": ({"constraints": "z >= 0, x <= 9"}, "z = 0"),
    "sum": ({"constraints": "x - z <= 1, x + z >= -9"}, "x - z = 1"),
    "bounds": ({"bounds": ({"z": -0.25}, None)}, "z = -0.25"),
    "slack": ({"constraints": "-9 <= x <= 9"}, None),
}
NEW = {"x": [0.5, -1.0], "z": [1.0, 0.0], "d": [0.0, 2.0], "g": ["a", "c"], "trend": [1.0, 2.0]}
NEW |= {"firm": ["f1", "f2"], "year": [2001, 2006], "region": [1, 2], "late": [0, 1]}


def panel(rng, gaps):
    """An unbalanced panel in no order. With `gaps`, most columns lack a value or two."""
    firm, year = np.divmod(rng.permutation(N_FIRMS * N_YEARS)[8:], N_YEARS)
    n = len(firm)
    x, z, q1, q2, shock = rng.normal(size=(5, n))
    d, g = q1 - q2 + shock, rng.integers(0, 3, n)
    y = x - z + d / 2 + g * x / 4 + np.sin(firm) + year / 5 + (shock + rng.normal(size=n)) / 3
    table = pd.DataFrame({"y": y, "x": x, "z": z, "d": d, "q1": q1, "q2": q2})
    table = table.assign(g=np.array(list("abc"))[g], firm=[f"f{each}" for each in firm])
    table = table.assign(year=2000 + year, trend=year - 4.0, region=firm % 4, late=year // 5)
    table = table.assign(shift=rng.integers(0, 11, n), err=rng.uniform(0.5, 2, n))
    table["w"] = rng.uniform(0.5, 2, n) * (rng.random(n) > 0.04)
    table["count"] = rng.choice([0.0, 1, 2, 3], n, p=[0.04, 0.5, 0.26, 0.2])
    for name in ["y", "x", "q1", "g", "firm", "w", "count", "err"] if gaps else []:
        table.loc[rng.integers(n), name] = None
    return table


class Case(NamedTuple):
    table: pd.DataFrame
    terms: str
    instrumented: bool
    effects: str | None
    weighting: str
    covariance: str
    restriction: str | None
    gaps: bool
    seed: int

    def __repr__(self):
        return f"{self.formula}: {self[4:]}"

    @property
    def formula(self):
        endogenous = "[d ~ q1 + q2]" if self.instrumented else "d"
        return f"y ~ {self.terms} + {endogenous}" + (f" | {self.effects}" if self.effects else "")

    @property
    def noise_cov(self):
        rows = np.arange(len(self.table))
        return 0.5 ** abs(rows[:, None] - rows) + np.diag(rows % 3)

    @property
    def options(self):
        options = {"cov": COVARIANCES[self.covariance][0], **WEIGHTINGS[self.weighting]}
        options |= RESTRICTIONS[self.restriction][0] if self.restriction else {}
        options |= {"noise_cov": self.noise_cov} if self.weighting == "noise_cov" else {}
        return options | ({"missing": "drop"} if self.gaps else {})

    def fit(self, data=None, formula=None, **changes):
        function = perpend.iv if self.instrumented else perpend.ols
        data = self.table if data is None else data
        with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
            return function(formula or self.formula, data, **self.options | changes)


def draw(seed):
    """A combination that the docs allow."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    instrumented, gaps = seed % 4 == 3, pick(False, True)
    terms = pick("x + z + g", "x * g + z", "x + I(x**2) + z + g", "x + z + g + C(year)")
    effects, restriction = pick(None, None, *EFFECTS), pick(None, None, None, *RESTRICTIONS)
    weighting = pick("none", "precision", "frequency", *[] if instrumented else WEIGHTINGS)
    covariance = pick(*COVARIANCES)
    if instrumented:
        restriction = None
        covariance = pick("classical", "HC1", "CR1", "crossed", "two ways", "HAC")
    if weighting in ("sigma", "noise_cov"):
        covariance = "classical"
    if weighting == "frequency" and covariance in ("HAC", "DK"):
        weighting = "precision"
    if weighting == "noise_cov":
        effects = None
    if effects not in (None, "firm"):
        terms = terms.removesuffix(" + C(year)")
    table = panel(rng, gaps)
    return Case(table, terms, instrumented, effects, weighting, covariance, restriction, gaps, seed)


def _cells(table, columns=("estimate", "se", "ci_lower", "ci_upper")):
    return [table[column] for column in columns]


def _outcome(test):
    return [test.statistic, test.p, *test.df]


#: What does not depend on how effects are spelt, and so on the other coefficients.
QUESTIONS = {
    "slopes": lambda fit: [[fit[name].estimate, fit[name].se] for name in ("x", "z", "d")],
    "p": lambda fit: [fit[name].p for name in ("x", "z", "d")],
    "sizes": lambda fit: [fit.nobs, fit.df_resid],
    "quality": lambda fit: [fit.rss, fit.r2, fit.adj_r2, fit.sigma, fit.loglik, fit.aic],
    "goodness_of_fit": lambda fit: _outcome(fit.goodness_of_fit)[:2],
    "contrast": lambda fit: _cells(fit.contrast("x - 2 * d, g[T.c] - g[T.a]", adjust="holm")),
    "test": lambda fit: _outcome(fit.test("g")),
    "means": lambda fit: _cells(fit.means("g", at={"x": 0.5})),
    "pairwise": lambda fit: _cells(fit.pairwise("g")),
    "derivative": lambda fit: _cells(fit.slopes("x", by="g")),
    "delta": lambda fit: _cells(fit.delta("x / d, exp(z) * d")),
    "bootstrap": lambda fit: _outcome(fit.bootstrap("d = 0.6", draws=99))[:1],
    "predict": lambda fit: fit.predict(NEW),
    "intervals": lambda fit: _cells(
        fit.predict_interval(NEW, weights=1.0), ["ci_lower", "pi_lower"]
    ),
    "press": lambda fit: fit.press,
    "instruments": lambda fit: fit.instrument_tests()["statistic"],
    "anderson_rubin": lambda fit: _cells(fit.anderson_rubin(), ["ci_lower", "ci_upper"]),
}


def answers(fit):
    """The numbers for each question, or the message that refuses it."""
    found = {}
    for name, ask in QUESTIONS.items():
        if name in ("instruments", "anderson_rubin") and not hasattr(type(fit), "first_stage"):
            continue
        try:
            found[name] = np.array(ask(fit), float)
        except perpend.InputError as error:
            found[name] = str(error)
    return found
