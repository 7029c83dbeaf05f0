"""Cross-validation keeps clusters whole."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import perpend
from perpend import Cluster, InputError

RNG = np.random.default_rng(5)
N = 90
DATA = pd.DataFrame(
    {"firm": RNG.integers(12, size=N), "year": RNG.integers(7, size=N), "kind": np.arange(N) % 3}
    | dict(zip("xzy", RNG.normal(size=(3, N)), strict=True))
    | {"w": RNG.integers(0, 4, N).astype(float)}
)


def refit_rmse(formula, ways, folds, **options):
    """Refit without each part of the groups, or without each pair of parts."""
    data, random = DATA[DATA.w > 0], np.random.default_rng(0)
    numbers = [pd.factorize(data[way])[0] for way in ways]
    parts = np.array([(random.permutation(own.max() + 1) % folds)[own] for own in numbers]).T
    errors = np.full(len(data), np.nan)
    for chosen in itertools.product(range(folds), repeat=len(ways)):
        if (held := (parts == chosen).all(axis=1)).any():
            fit = perpend.ols(formula, data[(parts != chosen).all(axis=1)], weights="w", **options)
            errors[held] = data.y[held] - fit.predict(data[held])
    return np.sqrt(np.average(errors**2, weights=data.w))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + C(kind)", {}),
        ("y ~ x + z", {"constraints": "x + z = 1"}),
        ("y ~ x + z", {"weight_kind": "frequency"}),
        ("y ~ x | kind", {}),
        ("y ~ 0 + center(x)", {}),
    ],
)
@pytest.mark.parametrize(("ways", "folds"), [(["firm"], 4), (["firm"], 50), (["firm", "year"], 3)])
def test_whole_clusters_are_held_out(formula, options, ways, folds):
    data = DATA[DATA.w > 0] if "center" in formula else DATA
    fit = perpend.ols(formula, data, weights="w", cov=Cluster(*ways), **options)
    score = fit.cross_validate(folds)
    assert score.rmse == pytest.approx(refit_rmse(formula, ways, folds, **options), rel=1e-12)
    assert score.nobs == fit.nobs


def test_noise_that_clusters_share_is_not_predicted():
    rng, firm = np.random.default_rng(0), np.repeat(np.arange(40), 20)
    X, y = rng.normal(size=(40, 25))[firm], rng.normal(size=40)[firm] + 0.2 * rng.normal(size=800)
    fit = perpend.ols(X, y, cov=Cluster(firm))
    assert fit.cross_validate().r2 < 0 < 0.3 < fit.with_cov("classical").cross_validate().r2


def test_every_way_to_name_the_groups_gives_one_score(tmp_path):
    data = DATA.assign(x=DATA.x.mask(DATA.index == 3))
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    plain, loaded = (perpend.ols("y ~ x", each, missing="drop") for each in (data, path))
    by_year, by_firm = plain.with_cov(Cluster("year")), plain.with_cov(Cluster("firm"))
    scores = [
        plain.cross_validate(by="firm"),
        plain.cross_validate(by=[f"f{9 - firm}" for firm in data.firm]),
        loaded.cross_validate(by="firm"),
        loaded.with_cov(Cluster("firm")).cross_validate(),
        by_year.cross_validate(by="firm"),
        pickle.loads(pickle.dumps(by_firm)).cross_validate(),
    ]
    np.testing.assert_allclose(scores, [by_firm.cross_validate()] * len(scores), rtol=1e-12)
    assert plain.cross_validate(by=np.arange(N)) == plain.cross_validate()


def test_the_fits_of_groups_keep_their_clusters_whole():
    fits = perpend.ols_by("y ~ x", DATA, by="kind", cov=Cluster("firm"))
    alone = perpend.ols("y ~ x", DATA[DATA.kind == 1], cov=Cluster("firm"))
    np.testing.assert_allclose(fits[1].cross_validate(4), alone.cross_validate(4), rtol=1e-12)


@pytest.mark.parametrize("formula", ["y ~ x | firm", "y ~ x + C(firm)"])
def test_a_cluster_with_its_own_effect_cannot_be_predicted(formula):
    fit = perpend.ols(formula, DATA, cov=Cluster("firm"))
    with pytest.warns(perpend.EstimabilityWarning, match="no group of 'firm'"):
        score = fit.cross_validate()
    assert np.isnan([score.r2, score.rmse]).all()
    assert fit.cross_validate(by="year").nobs == N


def test_groups_that_cannot_be_split_are_refused():
    fit = perpend.ols("y ~ x", DATA)
    with pytest.raises(InputError, match="at least 2 groups"):
        fit.cross_validate(by=np.ones(N))
    with pytest.raises(InputError, match="missing in row 0"):
        fit.cross_validate(by=DATA.firm.mask(DATA.index == 0))
    with pytest.raises(InputError, match="at most 31"):
        fit.with_cov(Cluster(np.arange(N) % 40, np.arange(N) // 2)).cross_validate(32)


def test_a_far_row_is_predicted_as_by_a_refit():
    x, y = np.append(DATA.x[1:], 9999999.0), DATA.y.to_numpy()
    held = np.random.default_rng(0).permutation(N) % 2 == 0
    errors = [y[h] - perpend.ols(x[~h], y[~h]).predict(x[h]) for h in (held, ~held)]
    expected = np.sqrt(np.mean(np.concatenate(errors) ** 2))
    assert perpend.ols(x, y).cross_validate(2).rmse == pytest.approx(expected, rel=1e-12)
