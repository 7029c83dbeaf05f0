"""Whatever divides by 1 − leverage keeps 10 digits, against rational arithmetic."""

import numpy as np
import pandas as pd
import pytest

import perpend
from support.rational import rational, rounded, scale_rows

TEN_DIGITS = 1e-10


class Exact:
    """The leave-one-out results of a weighted fit."""

    def __init__(self, X, y, weights=None):
        w = rational(np.ones(len(y)) if weights is None else weights).entries()
        design = rational(X)
        weighted = scale_rows(design, w)
        bread = (weighted.transpose() * design).inv()
        pulls = weighted * bread
        residuals = (rational(y) - design * (pulls.transpose() * rational(y))).entries()
        pairs = zip(pulls.tolist(), design.tolist(), strict=True)
        gaps = [1 - sum(a * b for a, b in zip(*pair, strict=True)) for pair in pairs]
        rss = sum(v * e * e for v, e in zip(w, residuals, strict=True))
        rests = [rss - v * e * e / gap for v, e, gap in zip(w, residuals, gaps, strict=True)]
        self.pulls, self.unit_errors = rounded(pulls), np.sqrt(np.diag(rounded(bread)))
        self.weights, self.residuals, self.gaps, rests = (
            np.array([float(q) for q in values]) for values in (w, residuals, gaps, rests)
        )
        self.left_out = self.residuals / self.gaps
        self.press = self.weights @ self.left_out**2
        self.sigmas = np.sqrt(rests / (len(y) - X.shape[1] - 1))
        self.studentized = self.residuals * np.sqrt(self.weights / self.gaps) / self.sigmas
        self.dfbetas = self.pulls * (self.left_out / self.sigmas)[:, None] / self.unit_errors

    def errors(self, cov):
        factors = self.residuals / self.gaps ** {"HC2": 0.5, "HC3": 1}[cov]
        return np.linalg.norm(self.pulls * factors[:, None], axis=0)


def table(wild=9999999.0, n_rows=101, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["x", "u", "v", "y"])
    data["y"] += data.x
    data["w"] = rng.uniform(0.5, 2, n_rows)
    data["g"], data["t"] = np.arange(n_rows) % 7, rng.integers(0, 4, n_rows)
    data.loc[40, "x"] = wild
    return data


def design_of(data, names, sets=()):
    dummies = [pd.get_dummies(data[name]).to_numpy(float)[:, 1:] for name in sets]
    return np.column_stack([np.ones(len(data)), data[names].to_numpy(), *dummies])


def assert_exact(fit, exact, columns=slice(None)):
    for cov in ("HC2", "HC3"):
        found = fit.with_cov(cov).se
        np.testing.assert_allclose(found, exact.errors(cov)[columns], rtol=TEN_DIGITS, err_msg=cov)
    assert fit.press == pytest.approx(exact.press, rel=TEN_DIGITS)


def assert_exact_by_row(fit, exact, columns=slice(None)):
    found = fit.influence()["studentized"]
    np.testing.assert_allclose(found, exact.studentized, rtol=TEN_DIGITS)
    expected = exact.dfbetas[:, columns]
    allowed = TEN_DIGITS * np.maximum(np.abs(expected), 1e-3)
    assert (np.abs(fit.dfbetas() - expected) <= allowed).all()
    mean_square = exact.press / exact.weights.sum()
    assert fit.cross_validate(fit.nobs).rmse ** 2 == pytest.approx(mean_square, rel=TEN_DIGITS)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("wild", [999.0, 99999.0, 9999999.0, 999999999.0, 1e12])
def test_one_wild_value(wild, weights):
    data = table(wild)
    fit = perpend.ols("y ~ x + u", data, weights=weights)
    exact = Exact(design_of(data, ["x", "u"]), data.y, weights and data.w)
    assert_exact(fit, exact)
    assert_exact_by_row(fit, exact)


def test_a_wild_row_that_lies_on_the_line():
    data = table()
    data.loc[40, "y"] = data.x[40]
    assert_exact(perpend.ols("y ~ x", data), Exact(design_of(data, ["x"]), data.y))


def test_contrasts_and_saved_models(tmp_path):
    data = table()
    fit = perpend.ols("y ~ x + u", data, cov="HC3")
    exact = Exact(design_of(data, ["x", "u"]), data.y)
    fit.save(tmp_path / "fit.json")
    loaded = perpend.load(tmp_path / "fit.json")
    for errors in (fit.contrast(np.eye(3))["se"], np.sqrt(np.diag(fit.vcov)), loaded.se):
        np.testing.assert_allclose(errors, exact.errors("HC3"), rtol=TEN_DIGITS)
    assert loaded.press == fit.press


def several_wild_rows():
    data = table()
    data.loc[3, "u"], data.loc[99, "v"], data.loc[70, "w"] = -99999999.0, 1e10, 1e13
    return data


def test_several_wild_rows_and_a_heavy_one():
    data = several_wild_rows()
    fit = perpend.ols("y ~ x + u + v", data, weights="w")
    exact = Exact(design_of(data, ["x", "u", "v"]), data.y, data.w)
    assert_exact(fit, exact)
    assert_exact_by_row(fit, exact)


@pytest.mark.parametrize("sets", [("g",), ("g", "t")])
def test_absorbed_effects(sets):
    data = several_wild_rows()
    fit = perpend.ols(f"y ~ x + u + v | {' + '.join(sets)}", data, weights="w")
    exact = Exact(design_of(data, ["x", "u", "v"], sets), data.y, data.w)
    assert_exact(fit, exact, slice(1, 4))
    assert_exact_by_row(fit, exact, slice(1, 4))


@pytest.mark.parametrize("sets", [(), ("g", "t")])
def test_chunks_with_missing_rows_and_zero_weights(sets):
    dask_frames = pytest.importorskip("dask.dataframe")
    data = several_wild_rows()
    data.loc[[1, 35], "y"], data.loc[[0, 38], "w"] = np.nan, 0
    formula = "y ~ x + u + v" + " | g + t" * bool(sets)
    chunks = dask_frames.from_pandas(data, npartitions=3)
    kept = data.drop([0, 1, 35, 38])
    exact = Exact(design_of(kept, ["x", "u", "v"], sets), kept.y, kept.w)
    for source in (data, chunks):
        fit = perpend.ols(formula, source, weights="w", missing="drop")
        assert_exact(fit, exact, slice(bool(sets), 4))


def test_frequency_weights():
    data = table()
    data["count"] = np.where(data.index == 40, 1, data.t)
    repeated = data.loc[data.index.repeat(data["count"])]
    fit = perpend.ols("y ~ x + u", data, weights="count", weight_kind="frequency")
    assert_exact(fit, Exact(design_of(repeated, ["x", "u"]), repeated.y))


def test_constraints():
    data = table()
    data[["u", "v", "y"]] = np.round(data[["u", "v", "y"]] * 1024) / 1024
    fit = perpend.ols("y ~ x + u + v", data, constraints="u + v = 1")
    exact = Exact(design_of(data.assign(u=data.u - data.v), ["x", "u"]), data.y - data.v)
    assert_exact(fit, exact, [0, 1, 2, 2])


def test_rows_of_leverage_1_are_told_from_a_wild_one():
    data = table(1e12)
    for row in (5, 6):
        data[f"only_{row}"] = 1.0 * (data.index == row)
    fit = perpend.ols("y ~ x + only_5 + only_6", data, cov="HC3")
    kept = data.drop([5, 6])
    expected = [*Exact(design_of(kept, ["x"]), kept.y).errors("HC3"), np.nan, np.nan]
    np.testing.assert_allclose(fit.se, expected, rtol=TEN_DIGITS)
    assert np.isnan(fit.press)
