"""A short slice of the campaign against exact arithmetic, and the faults that it has found."""

import warnings
from functools import partial

import numpy as np
import pytest

import perpend
from support.campaign import KINDS
from support.exact import digits, exact_fit, exact_r2
from support.hard_cases import make

#: The tall kind has its slice beside the other tests of the single pass.
SEEDS = {name: range(40) for name in KINDS if name != "tall"} | {
    "dense": range(300),
    "sparse_rows": range(4),
    # Tiny terms under stiff weights, by ols and by solve.
    "stiff_weights": [*range(40), 227, 537, 871, 1168, 1794],
    # Fits that are perfect but for rounding.
    "effects": [*range(40), 49, 70, 127, 372],
    # The last two constrain only tiny terms, and leave a sound face of a nearly singular design.
    "equalities": [*range(40), 76, 169, 252, 5005269, 6001931],
    # Tiny intercepts that only just clear their limits.
    "inequalities": [*range(40), 3000101, 5001555, 5003318, 5005596, 5006051, 5006585],
    "bounds": [*range(40), 5004269],
}


@pytest.mark.parametrize("name", SEEDS)
def test_random_problems_keep_the_promise(name):
    kind = KINDS[name]
    results = {seed: kind.judge(seed) for seed in SEEDS[name]}
    for seed, found in results.items():
        assert not kind.shortfalls(found or {}), seed
    # Only the stiff weights that these two draw are reason to refuse a problem.
    allowed = 1 if name in ("stiff_weights", "sparse_factors") else 0
    assert list(results.values()).count(None) <= allowed


@pytest.mark.parametrize("name", ["shares", "fahrenheit"])
def test_r2_where_the_columns_span_a_constant_only_to_rounding(name):
    X, y = make(name, n=40).X[:, 1:], np.random.default_rng(0).normal(1e9, size=40)
    exact = exact_r2(exact_fit(X, y), y, None, centred=True)
    stream = perpend.Accumulator(intercept=False)
    stream.update(X, y)
    for fit in perpend.ols(X, y, intercept=False), stream.fit():
        assert digits(fit.r2, exact) >= 12


def test_least_norm_coefficients_that_cancel_are_reported():
    rng = np.random.default_rng(0)
    t = 1.7e9 + rng.uniform(0, 3600, 200)
    y = (t - 1.7e9) / 3600 + 1e-3 * rng.normal(size=200)
    with pytest.warns(perpend.AccuracyWarning, match="X @ coef"):
        perpend.ols(np.column_stack([t, t + 0.1]), y, collinear="min_norm")
    with pytest.warns(perpend.AccuracyWarning, match="X @ coef"):
        perpend.solve(np.column_stack([np.ones(200), t, t + 0.1]), y)
    X = np.column_stack([np.ones(200), t, t / 86_400 + 40_587])
    found = perpend.solve(X, y)
    assert digits(((y - X @ found.coef) ** 2).sum(), found.rss) >= 6


def _accumulated(data, **options):
    stream = perpend.Accumulator()
    stream.update(np.column_stack([data["t"], data["u"]]), data["y"])
    return stream.fit(**options)


LEAST_NORM_ROUTES = {
    "groups": partial(perpend.ols_by, "y ~ t + u", by="g"),
    "groups one at a time": partial(perpend.ols_by, "y ~ t + u + center(z)", by="g"),
    "responses": partial(perpend.ols_many, "z + y ~ t + u"),
    "windows": partial(perpend.ols_rolling, "y ~ t + u", window=190),
    "equalities": partial(perpend.ols, "y ~ t + u + z", constraints="z = 0"),
    "bounds": partial(perpend.ols, "y ~ t + u + z", bounds=({"z": 0}, None)),
    "accumulator": _accumulated,
}


@pytest.mark.parametrize("route", LEAST_NORM_ROUTES)
def test_every_route_reports_least_norm_coefficients_that_cancel(route):
    rng = np.random.default_rng(0)
    seconds, z, noise = rng.uniform(0, 3600, 200), *rng.normal(size=(2, 200))
    data = {"y": seconds / 3600 + 1e-3 * noise, "z": z, "g": np.arange(200) % 2}
    fit, t = partial(LEAST_NORM_ROUTES[route], collinear="min_norm"), 1.7e9 + seconds
    with pytest.warns(perpend.AccuracyWarning, match="X @ coef") as caught:
        fit(data | {"t": t, "u": t + 0.1})
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        fit(data | {"t": seconds, "u": 2 * seconds})


def test_a_saved_model_keeps_the_coefficients_under_equalities(tmp_path):
    case = make("year_cubic", n=200)
    fit = perpend.ols(case.X[:, 1:], case.y, constraints="x0 + 3 * x1 = 1")
    fit.save(tmp_path / "fit.json")
    assert np.array_equal(perpend.load(tmp_path / "fit.json").coef, fit.coef)
