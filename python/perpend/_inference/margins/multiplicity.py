"""Adjusts p-values and intervals for a family of comparisons."""

from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.wording import counted
from perpend._inference.distributions import check_level, critical_value, two_sided_p

#: The adjustments that suit any family.
GENERAL = ("none", "holm", "bonferroni")


class Adjusted(NamedTuple):
    """P-values, the half-width of each interval in standard errors, and a note on both."""

    p: Floats
    widths: float | Floats
    note: str = ""


def adjust(method: str, t: Floats, df: float | Floats, level: float, size: int) -> Adjusted:
    """Apply one of `GENERAL` to each run of `size` statistics. Those that are NaN count too."""
    p = two_sided_p(t, df)
    if method == "none" or size == 1:
        return Adjusted(p, critical_value(level, df))
    check_level(level)
    widths, family = critical_value(1 - (1 - level) / size, df), counted(size, "comparison")
    if method == "bonferroni":
        note = f"P-values and intervals are Bonferroni's, for {family}."
        return Adjusted(np.minimum(size * p, 1), widths, note)
    families = p.reshape(-1, size)
    order = np.argsort(families, axis=1)
    ascending = np.take_along_axis(families, order, 1) * np.arange(size, 0, -1)
    np.put_along_axis(families, order, np.maximum.accumulate(ascending, axis=1), 1)
    note = f"P-values are Holm's and intervals Bonferroni's, for {family}."
    return Adjusted(np.minimum(families.ravel(), 1), widths, note)


def adjust_tukey(t: Floats, df: float | Floats, level: float, n_means: int) -> Adjusted:
    """Adjust all pairs of some means by the studentized range, as Tukey and Kramer do."""
    from perpend._inference.margins.simultaneous import tukey

    if n_means == 2:
        return adjust("none", t, df, level, 1)
    distribution = tukey(n_means)
    note = f"P-values and intervals are Tukey's, for {n_means:,} means."
    return Adjusted(distribution.p(t, df), distribution.critical_value(level, df), note)


def adjust_dunnett(t: Floats, df: float | Floats, level: float, matrix: Floats) -> Adjusted:
    """Adjust one family by the multivariate t. `matrix` correlates those that are not NaN."""
    from perpend._inference.margins.simultaneous import dunnett

    if len(matrix) < 2:
        p, widths, _ = adjust("none", t, df, level, 1)
    else:
        distribution = dunnett(matrix)
        p, widths = distribution.p(t, df), distribution.critical_value(level, df)
    return Adjusted(p, np.broadcast_to(widths, t.shape), "P-values and intervals are Dunnett's.")
