"""Fits that between them use every part of a saved model, and what a user can ask of one."""

import datetime
import json
import warnings
from pathlib import Path

import numpy as np

import perpend

FIXTURES = Path(__file__).parents[1] / "fixtures"


def table(n=60):
    """Made by integer arithmetic, so that it is the same in every release of NumPy."""
    i = np.arange(n)
    x, z = (i * 37 % 101) / 8, (i * i % 23) / 4 - 2
    g = np.array(["north", "south", "<east>"])[i % 3]
    y = 3 + x / 2 - z + (g == "south") * x / 4 + ((i * i * i + 5 * i) % 17 - 8) / 4
    return {
        "y": y,
        "x": x,
        "z": z,
        "g": g,
        "k": i % 4,
        "day": np.array([datetime.date(2020, 1, 1 + j // 5 % 3) for j in range(n)]),
        "total": x + z,
        "w": (i * 7 % 5).astype(float),
        "firm": i % 11,
        "site": i % 4 * 10**15,
        "weight": 1 + i % 7 / 4,
        "year": 2000.0 + i % 13,
        "gappy": np.where(i % 9 == 4, np.nan, z),
        "alone": (i == 7).astype(float),
    }


CASES = {
    "categories": ("log(y + 9) ~ x * C(g, Sum) + C(k) + C(day) + I(z > 1)", {}),
    "transforms": ("y ~ bs(x, df=4) + poly(z, 2) + scale(w) + center(k)", {"cov": "HC1"}),
    "splines": ("y ~ 0 + cr(x, df=4) + cc(z, df=3, constraints='center')", {"sigma": 1.5}),
    "clustered": (
        "y ~ x + gappy + g",
        {"cov": perpend.Cluster("firm", "k"), "weights": "w", "missing": "drop"},
    ),
    "aliased": ("y ~ x + z + total + k", {"weights": "w", "weight_kind": "frequency"}),
    "least_norm": ("y ~ x + z + total + k", {"collinear": "min_norm", "method": "svd"}),
    "constrained": (
        "y ~ x + z + total + k + w",
        {"constraints": "total = 0, k + 2 * w = 0.125", "cov": perpend.HAC(2)},
    ),
    "years": ("y ~ year + I(year**2) + I(year**3) + alone", {"cov": "HC3"}),
    "arrays": (None, {"intercept": False}),
}
#: Format version 2 added these.
ABSORBED_CASES = {
    "absorbed": ("y ~ x + z + C(k) | firm + g", {"cov": "HC3"}),
    "absorbed_slopes": (
        "y ~ x + gappy | g:day + k[year]",
        {"cov": perpend.Cluster("firm"), "weights": "weight", "missing": "drop"},
    ),
    "absorbed_aliased": ("y ~ x + k + z + total | site + firm", {"constraints": "x = 0.5"}),
    "absorbed_alone": ("y ~ 1 | firm", {"weights": "w", "weight_kind": "frequency"}),
    "absorbed_arrays": (None, {"absorb": ["firm"]}),
}
ALL_CASES = CASES | ABSORBED_CASES


def fit(name):
    formula, options = ALL_CASES[name]
    data = table()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", perpend.PerpendWarning)
        if formula is None:
            columns = ["x", "z", *options.get("absorb", [])]
            return perpend.ols({column: data[column] for column in columns}, data["y"], **options)
        return perpend.ols(formula, data, **options)


def questions(model):
    """Calls that need no fitted rows, each giving numbers."""
    new, last = table(6), np.eye(len(model.names))[-2:]

    def cells(result):
        return [result[column].astype(float) for column in result.columns]

    def outcome(test):
        return [test.statistic, test.p, *test.df]

    scalars = ["nobs", "rank", "sigma", "rss", "tss", "r2", "adj_r2", "loglik", "aic", "bic"]
    scalars += ["press", "condition_number"]
    absorbed = {
        "r2_within": lambda: model.r2_within,
        "absorbed": lambda: cells(model.absorbed),
        "effects": lambda: np.hstack([np.ravel(cells(each)) for each in model.effects().values()]),
    }
    return (absorbed if len(model.absorbed) else {}) | {
        "coefficients": lambda: cells(model.coefficients()),
        "vcov": lambda: model.vcov,
        "scalars": lambda: [getattr(model, name) for name in scalars],
        "f_test": lambda: outcome(model.f_test),
        "contrast": lambda: cells(model.contrast(last[:1] - last[1:])),
        "test": lambda: outcome(model.test(last[-1:], [0.5])),
        "anova_1": lambda: cells(model.anova(1)),
        "anova_2": lambda: cells(model.anova(2)),
        "anova_3": lambda: cells(model.anova(3)),
        "predict": lambda: model.predict(new),
        "intervals": lambda: cells(model.predict_interval(new, weights=2.0)),
        "score": lambda: list(model.score(new)),
    }


def answers(model):
    """The answer to each question, or None where it is refused."""
    found = {}
    for name, ask in questions(model).items():
        try:
            found[name] = np.array(ask(), dtype=float)
        except perpend.PerpendError:
            found[name] = None
    return found


def read_json(path):
    def refuse(word):
        raise ValueError(f"{word} is not strict JSON")

    return json.loads(path.read_text(), parse_constant=refuse)
