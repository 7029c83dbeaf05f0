"""Damaged formulas, inequalities and functions give an answer or one of the project's errors."""

import os
import random
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import perpend

pytestmark = pytest.mark.filterwarnings("ignore::perpend.PerpendWarning", "ignore:.*invalid escape")

#: A longer campaign sets this in the environment.
ROUNDS = int(os.environ.get("PERPEND_FUZZ_ROUNDS", "120"))
MARKS = [
    *"()[]{}|~^:*+-/,.=<>`'\"\\%@#!&;_ \n\t",
    "**",
    ">=",
    "<=",
    "==",
    "!=",
    "≥",
    "−",
    "é",
    "\0",
]
NUMBERS = ["0", "1", "2", "-1", "0.5", "1e308", "1e-320", "1e999", "9" * 30, "inf", "nan", "1j"]
BARS = [
    "y ~ x + z | firm + year",
    "y ~ x * g | firm:year + g[z]",
    "log(abs(y)) ~ 0 + I(x > 0) | firm^g + `odd name`[x, z]",
    "y ~ 1 | C(firm) + year(day) + day",
]
BRACKETS = [
    "y ~ x + [d ~ z + q]",
    "y ~ 0 + g + [d + d:x ~ z + z:x + C(year)] | firm",
    "y ~ x + [np.exp(d) ~ poly(z, 2) + `odd name`] - 1",
    "y ~ x | firm | d ~ z",
]
TIMES = [
    "y ~ days(day) + C(weekday(day)) + days(end - day)",
    "y ~ I(day >= '2024-03-04') * x + quarter(end) + C(month(text))",
    "y ~ I(end - day > '3 days') + days(span) + year(zoned) + I(zoned < '2024-02-01T10:00Z')",
]
INEQUALITIES = [
    "x >= 0, z >= 0, x + z = 1",
    "-1 <= x <= 2 * (z - d) <= 3; g >= 0",
    "I(x**2) / 4 <= g[T.b] - g[T.a], `odd name` >= 1e3",
]
FUNCTIONS = [
    "-x / (2 * I(x**2))",
    "exp(x) - 1, log(abs(z)) ^ 2 = 1",
    "sqrt(g[T.b] ** 2 + `odd name` ** -2) / arctan(d - g[T.a])",
]


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), np.arange(60)
    table = pd.DataFrame(rng.normal(size=(60, 5)), columns=list("yxzdq"))
    day = pd.Series(pd.date_range("2024-01-01", periods=20, freq="5D").repeat(3))
    span = pd.to_timedelta(rows * 7 % 11, unit="D")
    table = table.assign(firm=rows % 7, year=2000 + rows % 4, g=np.array(list("abc"))[rows % 3])
    table = table.assign(day=day, span=span, end=day + span, text=day.dt.strftime("%Y-%m-%d"))
    return table.assign(zoned=day.dt.tz_localize("UTC"), **{"odd name": rows % 5})


def tokens(text):
    return re.findall(r"\w+(?:\.\d+)?|\*\*|[<>=]=|\s+|.", text)


def damaged(texts, seed):
    """Texts with a few tokens dropped, moved, repeated or replaced, mostly by their own kind."""
    rng = random.Random(seed)
    words = sorted({token for text in texts for token in tokens(text) if token.isidentifier()})
    for _ in range(ROUNDS):
        parts = tokens(rng.choice(texts))
        for _ in range(rng.choice([1, 1, 2, 3])):
            at = rng.choice([i for i, part in enumerate(parts) if part.strip()] or [0])
            alike = words + NUMBERS if "".join(parts[at : at + 1]).isalnum() else MARKS
            stretch = tokens(rng.choice(texts))[rng.randrange(12) :][: rng.randint(1, 8)]
            insert = rng.choice([[], [rng.choice(alike)], [rng.choice(alike)], stretch])
            parts[at : at + rng.choice([0, 1, 1, 1, 3])] = insert
        yield "".join(parts)


def check(texts, seed, use):
    answered = 0
    for text in damaged(texts, seed):
        try:
            with suppress(perpend.PerpendError):
                use(text)
                answered += 1
        except Exception as error:
            error.add_note(f"The text was {text!r}")
            raise
    assert 0 < answered < ROUNDS


def use_fit(fit, table, path):
    """A formula that was fitted can be printed, and predicts its own rows, loaded too."""
    str(fit.summary())
    close = {"rtol": 1e-6, "atol": 1e-9 * abs(fit.fitted).max()}
    np.testing.assert_allclose(fit.predict(table), fit.fitted, **close)
    fit.save(path)
    np.testing.assert_allclose(perpend.load(path).predict(table), fit.fitted, **close)


@pytest.mark.parametrize(
    ("function", "texts"),
    [(perpend.ols, BARS), (perpend.iv, BRACKETS), (perpend.ols, TIMES)],
    ids=["bar", "bracket", "times"],
)
def test_formulas(function, texts, table, tmp_path):
    check(texts, 0, lambda text: use_fit(function(text, table), table, tmp_path / "model.json"))


def test_inequalities(table):
    formula = "y ~ x + I(x**2) + z + d + g + `odd name`"
    check(
        INEQUALITIES, 0, lambda text: str(perpend.ols(formula, table, constraints=text).summary())
    )


def test_functions_of_coefficients(table):
    fit = perpend.ols("y ~ x + I(x**2) + z + d + g + `odd name`", table, cov="HC1")
    check(FUNCTIONS, 0, lambda text: str(fit.delta(text)))


@pytest.mark.parametrize("formula", ["y ~ x + [z)", "y ~ 1 [C(g)) x", "y ~ (x + z]"])
def test_brackets_that_do_not_match_are_an_input_error(formula, table):
    with pytest.raises(perpend.InputError, match="formula"):
        perpend.ols(formula, table)


def test_weights_near_the_largest_float_do_not_overflow(table):
    huge, plain = (
        perpend.ols("y ~ x + z + d", table, constraints=f"{k} * x + {k} * z = 0, d >= 1")
        for k in ("1e308", "1")
    )
    np.testing.assert_allclose([huge.coef, huge.se], [plain.coef, plain.se], rtol=1e-12)
