"""The chart of the coefficients: a row for each, or a path along the levels of one term."""

from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._base.wording import abridged
from perpend._data.observations import Encoding
from perpend._inference import wald
from perpend._inference.parsing.names import Match, names_of
from perpend._report.chart import Intervals
from perpend._report.model_charts import CONFIDENCE, t_sizes
from perpend._report.plot_data import PlotData, largest
from perpend._report.selection import (
    Entry,
    entries_by_term,
    is_on_a_scale,
    read_names,
    short_names,
)

#: The most that are shown unless `keep` asks for more, and the most that it may ask for.
_MOST_BY_DEFAULT, _MOST = 30, 1_000
#: Where there are too many to show, a category with more dummies than this is left out.
_FEW_DUMMIES = 10
_TERMS_NAMED = 3

_ByTerm = dict[str, list[Entry]]


def coefficients(data: PlotData, keep: Any = None, drop: Any = None) -> Intervals:
    """The estimates and their intervals, with each category's baseline at 0."""
    estimate, covariance = data.estimate, data.covariance
    if not estimate.names:
        raise InputError("the model has only absorbed effects, so there is no coefficient to plot")
    encoding = estimate.rows.encoding
    by_term, notes = entries_by_term(encoding), list[str]()
    dropped = {entry.name for entry in _named(encoding, by_term, drop, "drop")}
    if keep is None:
        left = {t: [e for e in own if e.name not in dropped] for t, own in by_term.items()}
        shown, notes = _by_default(data, left)
    else:
        shown = [e for e in _named(encoding, by_term, keep, "keep") if e.name not in dropped]
    if not 0 < len(shown) <= _MOST:
        raise InputError(
            f"keep and drop leave {len(shown):,} coefficients, and a plot takes 1 to {_MOST:,}"
        )
    errors, df = covariance.coefficient_errors(estimate), covariance.coefficient_df(estimate)
    limits = wald.intervals(estimate.coef, errors, df, CONFIDENCE)
    # A baseline takes the row of zeros that is added at the end.
    rows = [-1 if entry.position is None else entry.position for entry in shown]
    table = np.vstack([np.column_stack([estimate.coef, limits]), np.zeros(3)])
    values, lower, upper = table[rows].T
    along = _common_scale(shown, by_term)
    names = short_names(encoding, (entry.name for entry in shown))
    return Intervals(
        "Coefficients",
        f"Estimate and {CONFIDENCE:.0%} interval",
        [entry.level for entry in shown] if along else names,
        values,
        lower,
        upper,
        (*notes, *_dot_notes(rows, values, lower), f"Covariance: {covariance.description}."),
        tuple(row for row, position in enumerate(rows) if position < 0),
        along,
    )


def _named(encoding: Encoding, by_term: _ByTerm, names: Any, option: str) -> list[Entry]:
    """The entries that some names stand for, each once."""
    by_name = {entry.name: entry for own in by_term.values() for entry in own}

    def entries(match: Match) -> list[Entry]:
        if match.kind == "term":
            return by_term.get(match.name, [])
        return [by_name.get(match.name, Entry(match.name, None))]

    matches = (names_of(encoding).resolve(name, option) for name in read_names(names, option))
    return list(dict.fromkeys(entry for match in matches for entry in entries(match)))


def _by_default(data: PlotData, by_term: _ByTerm) -> tuple[list[Entry], list[str]]:
    """The terms of interest, with notes on the rest. An intercept would dwarf them."""
    encoding = data.estimate.rows.encoding
    terms = {
        term.name: own for term in encoding.terms if _columns(own := by_term.get(term.name, []))
    }
    terms = terms or {name: own for name, own in by_term.items() if _columns(own)}
    # One dummy needs no baseline beside it.
    terms = {t: own if len(_columns(own)) > 1 else _columns(own) for t, own in terms.items()}
    dummies = {term.name: term for term in encoding.effect_terms}
    # An interaction of categories may be an event study, and so is never taken for a control.
    categories = [name for name in terms if name in dummies and len(dummies[name].factors) == 1]
    controls = [name for name in categories if len(_columns(terms[name])) > _FEW_DUMMIES]
    if sum(len(_columns(own)) for own in terms.values()) <= _MOST_BY_DEFAULT:
        controls = []
    elif len(controls) == len(terms):
        controls.remove(min(controls, key=lambda name: len(terms[name])))
    chosen = sorted((t for t in terms if t not in controls), key=lambda t: t in dummies)
    shown, notes = [entry for term in chosen for entry in terms[term]], []
    if controls:
        notes.append(f"Not shown: {abridged(controls[:_TERMS_NAMED], len(controls))}.")
    count = len(_columns(shown))
    if count > _MOST_BY_DEFAULT and not (len(shown) <= _MOST and _common_scale(shown, by_term)):
        own = _columns([entry for term in chosen if term not in dummies for entry in terms[term]])
        shown, order = _strongest(data, _columns(shown), own)
        notes.append(f"{_MOST_BY_DEFAULT} of {count:,} are shown, by the largest |t|{order}.")
    return shown, notes


def _columns(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.position is not None]


def _strongest(data: PlotData, entries: list[Entry], first: list[Entry]) -> tuple[list[Entry], str]:
    """Those with the largest |t|. The entries begin with `first`, which go before any other."""
    sizes = t_sizes(data)[[entry.position or 0 for entry in entries]]
    rows = largest(sizes[: len(first)], _MOST_BY_DEFAULT).tolist() if first else []
    if room := _MOST_BY_DEFAULT - len(rows):
        rows += (len(first) + largest(sizes[len(first) :], room)).tolist()
    order = ", dummies last" if 0 < len(first) < len(entries) else ""
    return [entries[row] for row in sorted(rows)], order


def _common_scale(shown: list[Entry], by_term: _ByTerm) -> str:
    """The variable whose numbers or times tell the entries apart, if they are of one term."""
    levels = {entry.level for entry in shown}
    if len(levels) < max(len(shown), 3) or not all(map(is_on_a_scale, levels)):
        return ""
    return shown[0].variable if any(set(shown) <= set(own) for own in by_term.values()) else ""


def _dot_notes(rows: list[int], values: Floats, lower: Floats) -> list[str]:
    notes = ["A hollow dot is a baseline, which counts as 0."] if -1 in rows else []
    if np.isnan(values).any():
        notes.append("The estimates take each aliased coefficient to be 0.")
    if (np.isnan(lower) & ~np.isnan(values)).any():
        notes.append("Some estimates have no interval: summary() says why.")
    return notes
