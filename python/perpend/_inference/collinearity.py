"""Puts exact and near dependence among the columns into words."""

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.errors import CollinearityWarning, RankError, warn
from perpend._base.wording import listed
from perpend._engine import linalg
from perpend._inference.equations import spell
from perpend._inference.estimate import Estimate

#: Columns that score above this under the rank rule differ by more than float32's rounding.
NEARLY_DEPENDENT = 2.0**-23
_FLOAT32_FLOOR = 2.0**-29
_MOST_SHOWN = 8


def dependencies(estimate: Estimate) -> list[str]:
    """Each aliased column in terms of the others, as ``total = a + b``."""
    names = list(estimate.names)
    if estimate.rows.encoding.intercept:
        names[0] = ""
    # Only the first few are spelled out, and a wide design may have thousands.
    shown = estimate.aliased[:_MOST_SHOWN]
    lines = []
    for column, weights in zip(shown, estimate.relations(shown).T, strict=True):
        lines.append(f"{names[column]} = {spell(weights, names)}")
    if len(estimate.aliased) > len(shown):
        lines.append(f"and {len(estimate.aliased) - len(shown)} more")
    return lines


def near_dependencies(estimate: Estimate) -> list[list[str]]:
    """Sets of kept columns that are dependent but for a trace, once centred.

    Centring keeps a large offset, as of a timestamp, from counting.
    """
    if estimate.least_independence > NEARLY_DEPENDENT:
        return []
    solution = estimate.solution
    kept = linalg.split_columns(solution)[0]
    columns = np.array(solution.triangle)
    constant = solution.inference.constant
    if len(constant):
        columns -= np.outer(constant, constant @ columns)
    spreads = linalg.row_norms(columns.T)
    found = []
    for j in np.flatnonzero(solution.independence[kept] <= NEARLY_DEPENDENT):
        terms = np.abs(solution.model.basis.inverse[:, j]) * spreads
        # What float32 left of an exact dependence grows with the columns' offsets.
        rounded = solution.independence[kept[j]] >= _FLOAT32_FLOOR
        if terms.sum() > (1e4 if rounded else 1e7):
            involved = np.flatnonzero(terms > 1e-3 * terms.max())
            found.append([estimate.names[kept[i]] for i in involved])
    return found


def report_collinearity(estimate: Estimate) -> None:
    """Warn or raise, as the settings ask."""
    if estimate.aliased and estimate.settings.collinear != "min_norm":
        names = [estimate.names[column] for column in estimate.aliased]
        found = f"the columns are dependent: {'; '.join(dependencies(estimate))}. "
        if estimate.nobs < len(estimate.names):
            found = f"there are {len(estimate.names)} columns but only {estimate.nobs} rows. "
        remedy = _remedy(estimate)
        if estimate.settings.collinear == "raise":
            raise RankError(found + remedy)
        warn(f"{found}The fit leaves out {listed(names)}, as NaN. {remedy}", CollinearityWarning)
    for names in near_dependencies(estimate)[:1]:
        warn(
            f"the columns {listed(names)} are nearly dependent, so their separate coefficients "
            "may rest on rounding, as to float32: drop one, or centre a variable before taking "
            "its powers",
            CollinearityWarning,
        )


def condition_number(estimate: Estimate) -> float:
    """Of the weighted design with columns of unit length. Infinite if they are dependent."""
    if not estimate.full_rank:
        return np.inf
    solution, size = estimate.solution, len(estimate.names)
    free = Estimate(estimate.rows, solution, estimate.settings)
    frame = solution.model.scaling
    # The largest singular value of the inverse is accurate where the smallest of R would not be.
    inverse = free.loadings / frame.scale[:size, None] / frame.root_weight_scale
    norms = solution.norms[:size]
    return _spectral_norm(_core.compress(solution) / norms) * _spectral_norm(
        inverse * norms[:, None]
    )


def _spectral_norm(matrix: Floats) -> float:
    return float(np.sqrt(np.linalg.eigvalsh(matrix.T @ matrix)[-1]))


def _remedy(estimate: Estimate) -> str:
    encoding = estimate.rows.encoding
    relations = estimate.relations(estimate.aliased[:_MOST_SHOWN])
    constant = (relations[0] != 0) & ~relations[1:].any(axis=0)
    if encoding.intercept and encoding.formula is None and constant.any():
        return "If X holds its own constant, pass intercept=False"
    return "Remove a column, or pass constraints or collinear='min_norm'"
