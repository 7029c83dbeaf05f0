"""Puts exact and near dependence among the columns into words."""

import numpy as np

from perpend._base.errors import CollinearityWarning, RankError, warn
from perpend._base.wording import listed
from perpend._engine.spectral_norm import spectral_norm
from perpend._inference.effects import explaining_sets
from perpend._inference.estimate import Estimate

#: Messages spell out this many aliased columns. A saved model holds the sets that explain them.
MOST_SHOWN = 8


def dependencies(estimate: Estimate, columns: list[int] | None = None) -> list[str]:
    """Each aliased column, or each of some, in terms of the others, as ``total = a + b``."""
    from perpend._inference.parsing.equations import spell

    names, aliased = list(estimate.names), columns or estimate.aliased
    if estimate.rows.encoding.intercept:
        names[0] = ""
    # Only the first few are spelled out, and a wide design may have thousands.
    shown = aliased[:MOST_SHOWN]
    lines = []
    for column, weights in zip(shown, estimate.system.null_space.relations(shown).T, strict=True):
        parts = [spell(weights, names)]
        if sets := explaining_sets(estimate, column):
            parts = [*parts[: int(weights.any())], f"effects of {listed(sets)}"]
        lines.append(f"{names[column]} = {' + '.join(parts)}")
    if len(aliased) > len(shown):
        lines.append(f"and {len(aliased) - len(shown)} more")
    return lines


def near_dependencies(estimate: Estimate) -> list[list[str]]:
    """The names in each set of kept columns that are almost dependent once centred."""
    sets = estimate.system.near_dependencies()
    if estimate.active_set is not None:
        # A coefficient at its bound rests on no rounding.
        sets = [found for found in sets if estimate.unit_errors[found].all()]
    return [[estimate.names[j] for j in found] for found in sets]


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
        warn_nearly_dependent(names)


def warn_nearly_dependent(names: list[str], where: str = "") -> None:
    """Warn of columns that are almost dependent. `where` may name the rows in which they are."""
    warn(
        f"the columns {listed(names)} are nearly dependent{where}, so their separate coefficients "
        "may rest on rounding, as to float32: drop one, or centre a variable before taking its "
        "powers",
        CollinearityWarning,
    )


def condition_number(estimate: Estimate) -> float:
    """That of the weighted design with columns of unit length. Infinite if they are dependent."""
    if not estimate.full_rank:
        return np.inf
    if not estimate.names:
        return np.nan
    # The largest singular value of the inverse is accurate where the smallest of R would not be.
    system = estimate.system
    return spectral_norm(system.unit_columns()) * spectral_norm(system.unit_loadings())


def _remedy(estimate: Estimate) -> str:
    encoding = estimate.rows.encoding
    relations = estimate.system.null_space.relations(estimate.aliased[:MOST_SHOWN])
    constant = (relations[0] != 0) & ~relations[1:].any(axis=0)
    if encoding.intercept and encoding.formula is None and constant.any():
        return "If X holds its own constant, pass intercept=False"
    if estimate.instrumented:
        return "Remove a column"
    return "Remove a column, or pass constraints or collinear='min_norm'"
