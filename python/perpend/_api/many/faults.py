"""Gives each warning about groups or windows once, however many of them it concerns."""

from collections.abc import Iterable

import numpy as np

from perpend._api.many.row_fits import RowFits
from perpend._api.pipeline import warn_cancelling
from perpend._base.arrays import Flags
from perpend._base.errors import AccuracyWarning, CollinearityWarning, RankError, warn
from perpend._base.wording import listed
from perpend._inference.collinearity import dependencies, near_dependencies, warn_nearly_dependent
from perpend._inference.stacked import Outcome
from perpend._table.row_labels import quoted_key

#: `near_dependencies` reports nothing if the roots of the variance inflations sum to under 1e4.
HARMLESS_INFLATION = 1e8


def report_dependence(fits: RowFits, deficient: Flags, inflated: Iterable[int]) -> None:
    """Warn or raise. `inflated` are the fits in which to look for nearly dependent columns."""
    collinear, noun = fits.settings.collinear, fits.noun
    if collinear != "min_norm" and deficient.any():
        first = fits.estimate(int(deficient.argmax()))
        faults, own = dependencies(first), set(first.names)
        if lacking := [name for name in fits.all_rows.encoding.names if name not in own]:
            faults.append(f"the {noun}'s own levels give no {listed(lacking)}")
        relations = "; ".join(faults)
        found = f"the columns are dependent {_where(fits, deficient)}, where {relations}. "
        if collinear == "raise":
            raise RankError(f"{found}With collinear='drop', such {noun}s only get a status")
        warn(f"{found}Such columns are left out, as NaN: see the status", CollinearityWarning)
    for position in inflated:
        if near := near_dependencies(fits.estimate(position)):
            key = quoted_key(fits.keys[position])
            where_found = f" in the {noun} {key}, and perhaps in others"
            warn_nearly_dependent(near[0], where_found)
            break


def settle_accuracy(fits: RowFits) -> None:
    """Enter the least-norm results if they were asked for, and then warn of any lost digits."""
    stack, names = fits.stack, fits.all_rows.encoding.names
    if fits.settings.collinear == "min_norm":
        cancelling = np.zeros(len(stack.rank), bool)
        for position in np.flatnonzero(stack.deficient).tolist():
            estimate = fits.estimate(position)
            stack.fill(estimate, np.array([position]), names)
            cancelling[position] = estimate.system.least_norm_cancels()
        if cancelling.any():
            warn_cancelling(f" {_where(fits, cancelling)}")
    if (inaccurate := stack.outcome == Outcome.INACCURATE.value).any():
        warn(
            f"the result may have fewer correct digits than promised {_where(fits, inaccurate)}: "
            "centre or drop some of the columns, or raise rank_tol",
            AccuracyWarning,
        )


def _where(fits: RowFits, flags: Flags) -> str:
    first = quoted_key(fits.keys[int(flags.argmax())])
    return f"in {np.count_nonzero(flags):,} of {len(flags):,} {fits.noun}s, the first being {first}"
