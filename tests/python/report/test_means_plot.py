"""The plot of adjusted means shows the numbers of `Fit.means`."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import perpend

RNG = np.random.default_rng(2)
DATA = {"g": RNG.choice(["$a^$", "b", "c"], 60), "h": RNG.choice(["_p", "q"], 60)}
DATA |= {"x": RNG.normal(size=60), "y": RNG.normal(size=60)}


def test_each_group_has_its_means_and_intervals():
    fit = perpend.ols("y ~ h * g + x", DATA, cov="HC3")
    ax, table = fit.plot("means", by="h", ax=Figure().add_subplot()), fit.means("g", by="h")
    dots = [line.get_ydata() for line in ax.lines if line.get_marker() == "o"]
    assert_allclose(np.concatenate(dots), table["estimate"])
    bars = np.concatenate([each.get_segments() for each in ax.collections])
    assert_allclose(bars[:, :, 1].T, [table["ci_lower"], table["ci_upper"]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$a^$", "b", "c"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_p", "q"]
    ax.figure.savefig(io.BytesIO(), format="svg")


def test_means_along_a_number_are_curves():
    fit, at = perpend.ols("y ~ g * x + I(x**2)", DATA), {"x": [2, -1, 0]}
    ax = fit.plot("means", "x", by="g", at=at, ax=Figure().add_subplot())
    assert_allclose(ax.lines[0].get_xdata(), [-1, 0, 2])
    assert_allclose(ax.lines[0].get_ydata(), fit.means("x", "g", at)["estimate"][[1, 2, 0]])


def test_a_plot_that_cannot_be_drawn_says_why():
    ax = Figure().add_subplot()
    with pytest.raises(perpend.InputError, match="no category"):
        perpend.ols("y ~ x", DATA).plot("means", ax=ax)
    with pytest.raises(perpend.InputError, match="21 groups"):
        perpend.ols("y ~ x + g", DATA).plot("means", by="x", at={"x": range(21)}, ax=ax)
