import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import perpend
from perpend._engine.rows import MemoryRows
from perpend._table.display import display_width
from support.pages import HOSTILE, Page
from support.small_data import mixed_table, w, x, y, z

EXPECTED = Path(__file__).parent / "summaries"
LONG_NAMES = ["household_income_" * 7 + end for end in ("before_tax", "after_tax")]


def _dependent():
    gapped = np.where(x == 2, np.nan, z)
    data = {"y": y, "x": x, "z": gapped, "total": x + z, "w": np.where(x == 5, 0, w)}
    with warnings.catch_warnings(action="ignore", category=perpend.CollinearityWarning):
        return perpend.ols("y ~ x + z + total", data, weights="w", missing="drop")


FITS = {
    "plain": lambda: perpend.ols("y ~ x", {"x": x, "y": y}),
    "dependent": _dependent,
    "known_sigma": lambda: perpend.ols(np.c_[x, z], y, intercept=False, sigma=2),
    "long_names": lambda: perpend.ols(np.c_[x, z], y, names=LONG_NAMES, cov="HC3"),
    "non_latin": lambda: perpend.ols(np.c_[x, z], y, names=["身長（cm）", "вес"]),
    "extreme_units": lambda: perpend.ols(np.c_[x * 1e300, z * -1e-300], y),
    "constrained": lambda: perpend.ols(np.c_[x, z], y, constraints="x1 = 0.5"),
    "two_points": lambda: perpend.ols([1, 2], [1, 3]),
}


@pytest.mark.parametrize("name", FITS)
def test_text_is_as_expected(name):
    text = str(FITS[name]().summary())
    assert text + "\n" == (EXPECTED / f"{name}.txt").read_text(encoding="utf-8")
    assert max(map(display_width, text.splitlines())) <= 100


@pytest.mark.parametrize("name", FITS)
def test_html_says_all_that_the_text_says(name):
    summary = FITS[name]().summary()
    shown = "".join(Page(summary._repr_html_()).text.split())
    assert all(word in shown for word in str(summary).split() if set(word) != {"-"})


@pytest.mark.parametrize("seed", range(10))
def test_any_units_give_one_line_for_each_coefficient(seed):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.choice([-300, -5, -3, 0, 3, 4, 300], 8)
    fit = perpend.ols(rng.normal(size=(30, 8)) * units, rng.normal(size=30))
    lines = str(fit.summary()).splitlines()
    rows = [line.split()[1:] for line in lines if re.match(r"x\d|Intercept", line)]
    assert max(map(len, lines)) <= 100
    expected = np.column_stack([fit.coef, fit.se, fit.t, fit.p, fit.conf_int()])
    np.testing.assert_allclose(np.array(rows, float), expected, rtol=5e-4)


def test_five_hundred_coefficients_all_appear():
    rng = np.random.default_rng(0)
    data = {f"v{j}": rng.normal(size=600) for j in range(500)}
    fit = perpend.ols(f"y ~ {' + '.join(data)}", data | {"y": rng.normal(size=600)})
    lines = str(fit.summary()).splitlines()
    assert set(fit.names) <= {line.partition(" ")[0] for line in lines}
    assert len(lines) < 520
    assert max(map(len, lines)) <= 100
    assert set(fit.names) <= set(Page(fit.summary()._repr_html_()).pieces)


def test_the_level_is_named_and_used():
    summary = perpend.ols(x, y).summary(level=0.9)
    assert "90% lower" in summary
    assert f"{31 / 35 - 2.131847 * 0.2321154:.5f}"[:-1] in summary


def test_no_row_is_read(monkeypatch):
    fit = perpend.ols("y ~ a * C(g)", mixed_table(), cov=perpend.Cluster("firm"), weights="w")
    for reader in ("view", "design", "weights", "response"):
        monkeypatch.setattr(MemoryRows, reader, None)
    assert "firm" in fit.summary()
    assert "firm" in fit.summary()._repr_html_()
    assert "firm" in fit.to_dict()["summary"]["covariance"]


def test_names_stay_text():
    X = np.random.default_rng(0).normal(size=(30, len(HOSTILE)))
    X[:, 0] = X[:, 1]
    fit = perpend.ols(X, X[:, 2] ** 2, names=HOSTILE, collinear="min_norm")
    page = Page(fit.summary()._repr_html_())
    assert set(HOSTILE) <= set(page.pieces)
    assert not page.tags & {"script", "img"}


def test_a_summary_survives_a_pickle():
    summary = perpend.ols(x, y).summary()
    assert str(pickle.loads(pickle.dumps(summary))) == str(summary)
