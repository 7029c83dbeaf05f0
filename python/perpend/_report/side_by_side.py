"""Builds the table of several fits that papers print."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.wording import listed
from perpend._inference import quality
from perpend._inference.covariance.classical import Covariance
from perpend._inference.effects import RANK_IS_A_BOUND
from perpend._inference.estimate import Estimate
from perpend._report.known_errors import describe_errors
from perpend._table.numbers import format_number
from perpend._table.table import Table

_STAR_LEVELS = (0.05, 0.01, 0.001)


class FitColumn(NamedTuple):
    """The fit that one column of the table shows."""

    estimate: Estimate
    covariance: Covariance
    se: Floats
    p: Floats


def table_of_fits(fits: dict[str, FitColumn]) -> Table:
    """A column for each title, with each standard error under its coefficient."""
    names = list(dict.fromkeys(name for fit in fits.values() for name in fit.estimate.names))
    sets = list(dict.fromkeys(name for fit in fits.values() for name in _absorbed_sets(fit)))
    footers = {title: _footer(fit, sets) for title, fit in fits.items()}
    last_rows = list(next(iter(footers.values())))
    return Table(
        {title: [*_cells(fit, names), *footers[title].values()] for title, fit in fits.items()},
        index=[label for name in names for label in (name, "")] + last_rows,
        notes=list(_notes(fits)),
        kinds=dict.fromkeys(fits, "formatted"),
        footer=len(last_rows),
    )


def _cells(fit: FitColumn, names: list[str]) -> Iterator[str]:
    numbers = zip(fit.estimate.coef, fit.se, fit.p, strict=True)
    rows = dict(zip(fit.estimate.names, numbers, strict=True))
    for name in names:
        if name not in rows:
            yield from ("", "")
            continue
        coef, error, p = rows[name]
        if math.isnan(coef):
            yield from ("aliased", "")
        else:
            yield _rounded(coef) + "*" * sum(p < level for level in _STAR_LEVELS)
            yield f"({_rounded(error)})"


def _rounded(value: float) -> str:
    return format_number(value, digits=4)


def _absorbed_sets(fit: FitColumn) -> list[str]:
    return [each.name for each in fit.estimate.rows.encoding.absorbed]


def _footer(fit: FitColumn, sets: list[str]) -> dict[str, str]:
    """The last rows of a column. `sets` are those that any fit of the table absorbs."""
    estimate, own = fit.estimate, _absorbed_sets(fit)
    within = _rounded(quality.within_r_squared(estimate)) if own else ""
    return {
        "Response": estimate.rows.encoding.response_names[0],
        **{f"Absorbs {name}": "yes" if name in own else "no" for name in sets},
        "Observations": str(estimate.nobs),
        "R²": _rounded(quality.r_squared(estimate)),
        "Adjusted R²": _rounded(quality.adjusted_r_squared(estimate)),
        **({"Within R²": within} if sets else {}),
        "Sigma": _rounded(estimate.sigma),
    }


def _notes(fits: dict[str, FitColumn]) -> Iterator[str]:
    stars = (f"{'*' * count} p < {level}" for count, level in enumerate(_STAR_LEVELS, start=1))
    yield f"Standard errors are in parentheses. {', '.join(stars)}."
    titles_by_remark: dict[str, list[str]] = {}
    for title, fit in fits.items():
        for remark in _remarks(fit):
            titles_by_remark.setdefault(remark, []).append(title)
    for remark, titles in sorted(titles_by_remark.items()):
        yield f"{remark}." if len(titles) == len(fits) else f"{remark} ({', '.join(titles)})."


def _remarks(fit: FitColumn) -> Iterator[str]:
    estimate, covariance = fit.estimate, fit.covariance
    yield f"Covariance: {covariance.description}"
    if estimate.settings.weights_from != "weights":
        yield f"Errors: {describe_errors(estimate)}"
    elif estimate.rows.weighted:
        yield f"Weights: {'frequency' if estimate.settings.frequency else 'precision'}"
    if estimate.constraints:
        yield f"Constraints: {', '.join(estimate.constraints.labels)}"
    if estimate.absorbed is not None and not estimate.absorbed.rank_is_exact:
        yield RANK_IS_A_BOUND.removesuffix(".")
    if not estimate.variation.centred:
        yield "R² is uncentred"
    if covariance.untestable:
        yield f"There are no tests, because {covariance.untestable}"
    elif len(lacking := np.array(estimate.names)[np.isnan(fit.se) & ~estimate.undetermined]):
        yield f"No standard error for {listed(lacking.tolist())}: {covariance.why_no_error()}"
