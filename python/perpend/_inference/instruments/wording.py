"""Puts the evidence on the instruments into tables and words."""

import math
from collections.abc import Callable

import numpy as np

from perpend._base.errors import InputError
from perpend._base.wording import abridged, listed
from perpend._inference.distributions import Test
from perpend._inference.instruments.evidence import WEAK_F, Evidence
from perpend._table.table import Table

_MOST_SHOWN = 8
_EMPTY = (
    "The Anderson-Rubin set is empty: no coefficient suits all of the instruments, so some may not "
    "be valid."
)
_UNBOUNDED = "The Anderson-Rubin set is unbounded: the instruments are too weak to limit it."


def named_tests(evidence: Evidence) -> dict[str, Test]:
    """Each test, under the label of its row."""
    weak = {f"weak: {name}": test for name, test in evidence.strength.items()}
    return weak | evidence.model_tests._asdict()


def table_of_tests(evidence: Evidence) -> Table:
    """The tests, with the reason for each that cannot be made."""
    tests = named_tests(evidence)
    df = np.array([(*test.df, math.nan)[:2] for test in tests.values()])
    return Table(
        {
            "statistic": [test.statistic for test in tests.values()],
            "p": [test.p for test in tests.values()],
            "distribution": [test.distribution for test in tests.values()],
            "df1": df[:, 0],
            "df2": df[:, 1],
        },
        index=list(tests),
        title="Tests of the instruments",
        blanks={"df2": [len(test.df) < 2 for test in tests.values()]},
        notes=[
            f"No test for {name!r}: {test.reason}." for name, test in tests.items() if test.reason
        ],
    )


def table_of_set(evidence: Evidence, level: float) -> Table:
    """The Anderson-Rubin set, with a row for each of its intervals."""
    limits = np.reshape(evidence.anderson_rubin(level), (-1, 2))
    (name,) = evidence.strength
    return Table(
        {"ci_lower": limits[:, 0], "ci_upper": limits[:, 1]},
        index=[name] * len(limits),
        title=f"Anderson-Rubin {100 * level:.10g}% confidence set",
        notes=[_EMPTY] * (not len(limits)) + [_UNBOUNDED] * bool(np.isinf(limits).any()),
    )


def instrument_facts(evidence: Evidence, level: float) -> dict[str, str]:
    """The lines of the summary."""
    names, tests = evidence.instruments, list(evidence.strength.items())
    strength = "; ".join(f"{name}: {test}" for name, test in tests[:_MOST_SHOWN])
    facts = {
        "Instruments": abridged(names[:_MOST_SHOWN], len(names)),
        "First stage": strength + ("; …" if tests[_MOST_SHOWN:] else ""),
    }
    if evidence.weak and len(tests) == 1:
        try:
            found = f"{100 * level:.10g}% set for {tests[0][0]}: {_spelt(evidence, level)}"
        except InputError as error:
            found = str(error)
        facts["Anderson-Rubin"] = found
    return facts


def instrument_notes(evidence: Evidence, negative_r2: bool) -> list[str]:
    """The notes of the summary."""
    notes = []
    if evidence.weak:
        remedy = " The Anderson-Rubin set remains valid." * (len(evidence.strength) == 1)
        notes.append(
            f"The instruments are weak for {listed(evidence.weak)}, with a first-stage F below "
            f"{WEAK_F}. So the estimates may be biased, and their intervals too narrow.{remedy}"
        )
    if negative_r2:
        notes.append("R² can be negative, since a fit with instruments does not minimise the rss.")
    return notes


def instrument_remark(evidence: Evidence, label: Callable[[str], str]) -> str:
    """The note of a table of several fits, in which names have labels."""
    endogenous, instruments = (
        abridged([label(name) for name in names[:_MOST_SHOWN]], len(names))
        for names in (list(evidence.strength), evidence.instruments)
    )
    return f"Two-stage least squares: {endogenous} instrumented by {instruments}"


def _spelt(evidence: Evidence, level: float) -> str:
    parts = (
        f"{'(' if math.isinf(lower) else '['}{lower:.6g}, {upper:.6g}"
        + (")" if math.isinf(upper) else "]")
        for lower, upper in evidence.anderson_rubin(level)
    )
    return " and ".join(parts) or "empty, so some instruments may not be valid"
