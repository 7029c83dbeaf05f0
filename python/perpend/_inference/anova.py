"""Analysis of variance, from the triangular factor."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.checks import choice
from perpend._base.errors import InputError
from perpend._data.terms import INTERCEPT
from perpend._engine import linalg
from perpend._inference.covariance.classical import OWN_EFFECTS, Covariance
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis, estimable_part
from perpend._table.table import Table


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
    labels, rows, notes = [], [], []
    for name, hypothesis in (_sequential, _marginal, _partial)[kind - 1](estimate):
        test, size = covariance.test(hypothesis), linalg.norm(hypothesis.discrepancies)
        count = len(hypothesis.discrepancies)
        f = test.statistic / count if count and test.distribution == "chi2" else test.statistic
        labels.append(name)
        rows.append((count, size * size if count else math.nan, f, test.p))
        if not count:
            notes.append(f"{name} is aliased with the other terms, so it has no test.")
        elif test.reason and not covariance.untestable:
            notes.append(f"{name} has no test: {test.reason}.")
        elif covariance.understates(hypothesis.directions).any():
            notes.append(f"Do not use the test of {name}: {OWN_EFFECTS}.")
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
    )


def without_columns(estimate: Estimate, columns: Iterable[int]) -> Hypothesis:
    """The hypothesis that the other columns fit as well without these."""
    columns = list(columns)
    if len(columns) == 1 and not estimate.aliased:
        size = estimate.unit_errors[columns]
        return Hypothesis(estimate.loadings[columns] / size, estimate.coef[columns] / size)
    rows = np.zeros((len(columns), len(estimate.names)))
    rows[range(len(columns)), columns] = 1
    return estimable_part(estimate, rows)


def _sequential(estimate: Estimate) -> Iterator[tuple[str, Hypothesis]]:
    """Each term after those before it. The basis is triangular, so these are its own axes."""
    kept = np.array(estimate.system.kept)
    coordinates = estimate.system.coordinates(centred=False)
    axes = np.eye(len(kept))
    for term in estimate.rows.encoding.terms:
        start, stop = np.searchsorted(kept, [term.columns.start, term.columns.stop])
        if stop > start:
            yield term.name, Hypothesis(axes[start:stop], coordinates[start:stop])


def _marginal(estimate: Estimate) -> Iterator[tuple[str, Hypothesis]]:
    """Each term after all those that do not contain it."""
    terms = estimate.rows.encoding.terms
    interactions = [term for term in terms if len(term.factors) > 1]
    for term in terms:
        above = [j for other in interactions if term.factors < other.factors for j in other.columns]
        both = without_columns(estimate, [*above, *term.columns])
        yield term.name, both.beyond(without_columns(estimate, above))


def _partial(estimate: Estimate) -> Iterator[tuple[str, Hypothesis]]:
    """Each term after all the others, with categories coded to sum to zero."""
    encoding = estimate.rows.encoding
    recoding = encoding.sum_coding()
    groups = [(INTERCEPT, range(1))] if encoding.intercept else []
    groups += [(term.name, term.columns) for term in encoding.terms]
    functions = None if recoding is None else _clean_inverse(recoding)
    for name, columns in groups:
        if functions is None:
            yield name, without_columns(estimate, columns)
        else:
            yield name, estimable_part(estimate, functions[columns])


def _clean_inverse(recoding: Floats) -> Floats:
    # Rounding noise on a coefficient in other units would change the hypothesis.
    inverse = np.linalg.inv(recoding)
    return np.where(np.abs(inverse) > 1e-13 * np.abs(inverse).max(axis=1)[:, None], inverse, 0.0)
