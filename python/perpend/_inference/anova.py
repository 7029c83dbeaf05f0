"""Analysis of variance, from the triangular factor."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.checks import choice
from perpend._base.errors import InputError
from perpend._base.wording import listed
from perpend._data.terms import INTERCEPT, Term
from perpend._engine import linalg
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import LOOSE_TOLERANCE, Hypothesis, estimable_part, orthonormal
from perpend._table.table import Table

#: Each term's name and hypothesis. Removing aliased columns alone changes nothing, and gives None.
_TermTests: TypeAlias = Iterator[tuple[str, Hypothesis | None]]


def anova(estimate: Estimate, covariance: Covariance, kind: Any) -> Table:
    """Test each term, with the fit's covariance."""
    kind = {"I": 1, "II": 2, "III": 3}.get(kind, kind) if isinstance(kind, str) else kind
    choice("type", kind, (1, 2, 3))
    if estimate.restricted:
        raise InputError(
            "the constraints tie the terms together, so they cannot be removed one at a time: "
            "use test, or compare with the unconstrained fit"
        )
    estimate = estimate.unconstrained
    labels, rows, aliased, notes = [], [], [], []
    for name, hypothesis in (_sequential, _marginal, _partial)[kind - 1](estimate):
        labels.append(name)
        if hypothesis is None or not (count := len(hypothesis.discrepancies)):
            rows.append((0, math.nan, math.nan, math.nan))
            aliased.append(name)
            continue
        test, size = covariance.test(hypothesis), linalg.norm(hypothesis.discrepancies)
        f = test.statistic / count if test.distribution == "chi2" else test.statistic
        rows.append((count, size * size, f, test.p))
        if test.reason and not covariance.untestable:
            notes.append(f"{name} has no test: {test.reason}.")
    if len(aliased) == 1:
        notes.insert(0, f"{aliased[0]} is aliased with the other terms, so it has no test.")
    elif aliased:
        notes.insert(
            0, f"{listed(aliased)} are aliased with the other terms, so they have no test."
        )
    if covariance.untestable:
        notes.append(f"There are no tests, because {covariance.untestable}.")
    if not covariance.classical or covariance.df == math.inf:
        notes.append(f"F is a Wald statistic over its df. Covariance: {covariance.description}.")
    rss = estimate.residual_norm * estimate.residual_norm
    df, ss, f_values, p = np.array([*rows, (estimate.df_resid, rss, math.nan, math.nan)]).T
    return Table(
        {"df": df.astype(np.int64), "ss": ss, "f": f_values, "p": p},
        index=[*labels, "Residuals"],
        title=f"Analysis of variance, type {'I' * kind}",
        notes=notes,
        blanks=dict.fromkeys(("f", "p"), [False] * len(labels) + [True]),
    )


def without_columns(estimate: Estimate, columns: Iterable[int]) -> Hypothesis:
    """The hypothesis that the other columns fit as well without these."""
    columns = list(columns)
    if estimate.constraints is not None:
        return estimable_part(estimate, _on_columns(estimate, columns, np.eye(len(columns))))
    mixing = None
    if not estimate.full_rank:
        # The aliased columns that go can make up any combination of the kept ones that go. It is
        # estimable if the aliased columns that stay do not depend on it.
        columns, components = estimate.system.null_space.removal_components(columns)
        if components.any():
            if len(columns) == 1:
                return Hypothesis(np.empty((0, estimate.rank)), np.empty(0))
            mixing = linalg.independent_columns(components.T, LOOSE_TOLERANCE).null_space.T
    if len(columns) == 1 and not estimate.undetermined[columns[0]]:
        size = estimate.unit_errors[columns]
        return Hypothesis(estimate.loadings[columns] / size, estimate.coef[columns] / size)
    mixing = np.eye(len(columns)) if mixing is None else mixing
    return orthonormal(estimate, _on_columns(estimate, columns, mixing))


def _on_columns(estimate: Estimate, columns: list[int], weights: Floats) -> Floats:
    """Functions of the coefficients that have these weights on some columns, and 0 on the rest."""
    functions = np.zeros((len(weights), len(estimate.names)))
    functions[:, columns] = weights
    return functions


def _sequential(estimate: Estimate) -> _TermTests:
    """Each term after those before it. The basis is triangular, so these are its own axes."""
    kept = np.array(estimate.system.kept)
    coordinates = estimate.system.coordinates(centred=False)
    axes = np.eye(len(kept))
    for term in estimate.rows.encoding.terms:
        start, stop = np.searchsorted(kept, [term.columns.start, term.columns.stop])
        if stop > start:
            yield term.name, Hypothesis(axes[start:stop], coordinates[start:stop])


def _marginal(estimate: Estimate) -> _TermTests:
    """Each term after all those that do not contain it."""
    terms, kept = estimate.rows.encoding.terms, set(estimate.system.kept)
    interactions = defaultdict[str, list[Term]](list)
    for term in terms:
        for factor in term.factors if len(term.factors) > 1 else ():
            interactions[factor].append(term)
    for term in terms:
        others = min((interactions[factor] for factor in term.factors), key=len, default=[])
        above = [j for other in others if term.factors < other.factors for j in other.columns]
        if kept.isdisjoint(above) and kept.isdisjoint(term.columns):
            yield term.name, None
            continue
        both = without_columns(estimate, [*above, *term.columns])
        if above and len(both.discrepancies):
            both = both.beyond(without_columns(estimate, above))
        yield term.name, both


def _partial(estimate: Estimate) -> _TermTests:
    """Each term after all the others, with categories coded to sum to zero."""
    encoding, kept = estimate.rows.encoding, set(estimate.system.kept)
    # For each recoded column, the columns of its block and the function that is its coefficient.
    recoded = {
        column: (columns, function)
        for columns, recoding in encoding.sum_coding()
        for column, function in zip(columns, _clean_inverse(recoding), strict=True)
    }
    groups = [(INTERCEPT, range(1))] if encoding.intercept else []
    for name, own in groups + [(term.name, term.columns) for term in encoding.terms]:
        if own and own[0] in recoded:
            block, weights = recoded[own[0]][0], np.array([recoded[j][1] for j in own])
            if kept.isdisjoint(block):
                yield name, None
            else:
                yield name, estimable_part(estimate, _on_columns(estimate, block, weights))
        else:
            yield name, None if kept.isdisjoint(own) else without_columns(estimate, own)


def _clean_inverse(recoding: Floats) -> Floats:
    # Rounding noise on a coefficient in other units would change the hypothesis.
    inverse = np.linalg.inv(recoding)
    return np.where(np.abs(inverse) > 1e-13 * np.abs(inverse).max(axis=1)[:, None], inverse, 0.0)
