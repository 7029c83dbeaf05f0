"""The table of influence measures, and DFBETAS."""

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.wording import listed
from perpend._diagnostics.deletion import Deletion
from perpend._diagnostics.refit import precisions, rows_of
from perpend._engine import linalg
from perpend._inference.estimate import Estimate
from perpend._table.table import Table


def influence(estimate: Estimate, with_dfbetas: bool = False) -> Table:
    """The deletion measures, with a row for each row of the input."""
    deletion = Deletion(estimate, "influence")
    # These come first, because `covratio` overwrites the variance ratio that DFFITS needs.
    cooks_distance, dffits = deletion.influence()
    ratio = deletion.variance_ratio
    with np.errstate(all="ignore"):
        covratio = np.power(ratio, estimate.total_rank, out=ratio)
        covratio /= deletion.one_minus_leverage
    columns = {
        "leverage": deletion.leverage,
        "standardized": deletion.standardized,
        "studentized": deletion.studentized,
        "cooks_distance": cooks_distance,
        "dffits": dffits,
        "covratio": covratio,
    }
    columns = {name: rows_of(estimate).spread(values) for name, values in columns.items()}
    if with_dfbetas:
        names = (f"dfbetas_{name}" for name in estimate.names)
        columns.update(zip(names, dfbetas(estimate).T, strict=True))
    return Table(
        columns,
        index=rows_of(estimate).observations.table_index,
        title="Influence of each row",
        notes=_notes(deletion),
    )


def dfbetas(estimate: Estimate) -> Floats:
    """Each coefficient less its value without each row, in standard errors without that row."""
    deletion = Deletion(estimate, "dfbetas")
    rows, weights = rows_of(estimate), precisions(estimate)
    if not estimate.rank:
        return np.full((rows.observations.n_rows, len(estimate.names)), np.nan)
    norms = linalg.row_norms(estimate.loadings)
    norms[estimate.undetermined | (norms == 0)] = np.nan
    changes = estimate.basis_times(estimate.loadings.T / norms, "dfbetas")
    row_scales = deletion.studentized / np.sqrt(deletion.one_minus_leverage)
    with np.errstate(invalid="ignore"):
        changes *= (row_scales if weights is None else row_scales * np.sqrt(weights))[:, None]
        for entry, (refitted, loadings) in deletion.deleted.items():
            changes[entry] = (
                refitted.loadings
                @ loadings
                / norms
                * deletion.one_minus_leverage[entry]
                * row_scales[entry]
            )
    return rows.spread(changes)


def _notes(deletion: Deletion) -> list[str]:
    estimate, rows = deletion.estimate, rows_of(deletion.estimate)
    if deletion.undefined:
        return [f"Only the leverage is defined, because {deletion.undefined}."]
    notes = []
    if len(deletion.essential):
        labels = rows.observations.row_labels(rows.positions()[deletion.essential])
        notes.append(f"Rows of leverage 1 cannot be deleted, and have NaN: {listed(labels)}.")
    if estimate.absorbed is not None:
        notes.append("The measures count the absorbed effects among the coefficients.")
    if estimate.df_resid == 1 and estimate.settings.sigma is None:
        notes.append("Deleting a row leaves no degrees of freedom for the noise level.")
    if any(np.isinf(deletion.studentized[entry]) for entry in deletion.deleted):
        notes.append("A studentized residual is infinite if the other rows fit perfectly.")
    if estimate.system.n_positive_weights < rows.observations.n_rows:
        notes.append("Dropped rows and rows of weight 0 are no observations, and have NaN.")
    if estimate.settings.frequency:
        notes.append("Each measure is for deleting one repeat of its row.")
    return notes
