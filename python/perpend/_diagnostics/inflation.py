"""Variance inflation and condition indices, from the triangular factor alone."""

import math
from collections.abc import Sequence

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.wording import listed
from perpend._data.terms import Term
from perpend._engine import linalg
from perpend._inference.estimate import Estimate
from perpend._table.table import Table

#: A coefficient is listed under a dimension that gives more than this share of its variance.
_INVOLVED = 0.5
_BATCH = 64


def vif(estimate: Estimate) -> Table:
    """The generalised variance inflation of each term (Fox and Monette, 1992)."""
    terms = estimate.rows.encoding.terms
    log_gvif, df = log_inflation(estimate.unconstrained, terms)
    notes = _design_notes(estimate)
    if not estimate.unconstrained.variation.centred:
        notes.append("The columns span no constant, so they are not centred.")
    if not df.all():
        notes.append("A term with no df is constant or aliased, and has NaN.")
    with np.errstate(over="ignore"):
        gvif = np.exp(log_gvif)
    return Table(
        {"gvif": gvif, "df": df.astype(np.int64), "gvif_adj": np.exp(log_gvif / (2 * df))},
        index=[term.name for term in terms],
        title="Variance inflation",
        notes=notes,
    )


def log_inflation(unconstrained: Estimate, terms: Sequence[Term]) -> tuple[Floats, Floats]:
    """The logarithm of each term's inflation in the model of these terms alone, and its df.

    The inflation is det(covariance of the term's coefficients) × det(X'X of its centred columns).
    """
    kept = unconstrained.system.kept
    logs, df = np.full(len(terms), np.nan), np.zeros(len(terms))
    if not kept:
        return logs, df
    columns, loadings, places = _centred(unconstrained, kept)
    members = [[places[j] for j in term.columns if j in places] for term in terms]
    absent = sorted(set(places.values()).difference(*members))
    if absent:
        axes = np.linalg.qr(loadings[absent].T).Q
        loadings -= loadings @ axes @ axes.T
    for row, own in enumerate(members):
        if own:
            logs[row] = max(_log_volume(loadings[own].T) + _log_volume(columns[:, own]), 0.0) * 2
            df[row] = len(own)
    return logs, df


def _centred(unconstrained: Estimate, kept: list[int]) -> tuple[Floats, Floats, dict[int, int]]:
    """The kept columns in the basis, their coefficients' loadings, and where each column is.

    If the columns span a constant, the constant replaces the column that contributes most to it.
    """
    system, constant = unconstrained.system, unconstrained.variation.constant
    columns, loadings = system.centred_unit_columns(), system.unit_loadings()
    places = {column: place for place, column in enumerate(kept)}
    if constant is not None:
        parts = loadings @ constant
        replaced = 0
        if not unconstrained.rows.encoding.intercept:
            replaced = int(np.argmax(np.abs(parts)))
        loadings -= np.outer(parts / parts[replaced], loadings[replaced])
        del places[kept[replaced]]
    return columns, loadings, places


def _log_volume(columns: Floats) -> float:
    if columns.shape[1] == 1:
        return math.log(linalg.norm(columns[:, 0]))
    return float(np.log(np.abs(np.diag(np.linalg.qr(columns, mode="r")))).sum())


def condition_indices(estimate: Estimate) -> Table:
    """The indices of Belsley, Kuh and Welsch (1980), least first, with the columns involved."""
    unconstrained = estimate.unconstrained
    names = unconstrained.names
    kept = unconstrained.system.kept
    indices, shares = _decompose(unconstrained) if kept else (np.empty(0), np.empty((0, 0)))
    involved = [
        ", ".join(f"{names[kept[j]]} ({share[j]:.0%})" for j in np.flatnonzero(share > _INVOLVED))
        for share in shares.T
    ]
    aliased, kept_names = unconstrained.aliased, np.array(names, object)[kept]
    # A few at a time, since all the relations of a wide design are a p × p matrix.
    for some in (aliased[start : start + _BATCH] for start in range(0, len(aliased), _BATCH)):
        involves = unconstrained.system.null_space.relations(some)[kept] != 0
        for column, flags in zip(some, involves.T, strict=True):
            involved.append(", ".join([*kept_names[flags], names[column]]))
    centring = " and are not centred" if estimate.absorbed is None else ""
    return Table(
        {
            "condition_index": np.append(indices, np.full(len(unconstrained.aliased), np.inf)),
            "columns": np.array(involved, object),
        },
        index=range(1, len(names) + 1),
        index_name="dimension",
        title="Condition indices",
        notes=[
            f"Columns have unit length{centring}. Those named owe the dimension more "
            "than half of their coefficient's variance.",
            *_design_notes(estimate),
        ],
    )


def _decompose(unconstrained: Estimate) -> tuple[Floats, Floats]:
    """The indices, and the share of each coefficient's variance that each accounts for."""
    direct = np.linalg.svd(unconstrained.system.unit_columns(), compute_uv=False)
    axes, inverse, _ = np.linalg.svd(unconstrained.system.unit_loadings())
    axes, inverse = axes[:, ::-1], inverse[::-1]
    # An SVD gets its large values most accurately, so the small ones come from the inverse's SVD.
    large = direct * direct > direct[0] / inverse[-1]
    reciprocals = np.divide(1, direct, out=inverse.copy(), where=large)
    variances = np.square(axes * reciprocals)
    return reciprocals / reciprocals[0], variances / variances.sum(axis=1, keepdims=True)


def _design_notes(estimate: Estimate) -> list[str]:
    unconstrained = estimate.unconstrained
    notes = ["These describe the design, without its constraints."] if estimate.constraints else []
    if estimate.absorbed is not None:
        notes.append(
            "These describe the within columns, which are what the absorbed effects leave. The "
            "variation that the effects take from a column is not counted."
        )
    if unconstrained.aliased:
        names = [unconstrained.names[column] for column in unconstrained.aliased]
        notes.append(f"The finite figures leave out the aliased columns: {listed(names)}.")
    return notes
