"""Several fits in one table, as papers print them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from perpend._api.fit import Fit
from perpend._api.many.fits import Fits
from perpend._base.errors import InputError
from perpend._table.numbers import format_number
from perpend._table.table import Table

_STAR_LEVELS = (0.05, 0.01, 0.001)


def side_by_side(fits: Iterable[Fit] | Mapping[Any, Fit] | Fits) -> Table:
    """Set fits in the columns of one table, with standard errors under the estimates.

    Parameters
    ----------
    fits
        A list of fits, a dict of them by the title of each column, or a `Fits`.

    Returns
    -------
    Table
        Its cells are rounded text, such as ``"0.8857*"`` over ``"(0.2321)"``. The last rows give
        each fit's size and R², and the notes give its covariance, weights and constraints.

    Examples
    --------
    >>> import perpend
    >>> fit = perpend.ols([1, 2, 3, 4, 5, 6], [1, 3, 2, 5, 4, 6], names=["x"])
    >>> perpend.side_by_side({"plain": fit})["plain"][2:4].tolist()
    ['0.8857*', '(0.2321)']
    """
    titled = _titled(fits)
    names = list(dict.fromkeys(name for fit in titled.values() for name in fit.names))
    footers = {title: _footer(fit) for title, fit in titled.items()}
    last_rows = list(next(iter(footers.values())))
    return Table(
        {title: [*_cells(fit, names), *footers[title].values()] for title, fit in titled.items()},
        index=[label for name in names for label in (name, "")] + last_rows,
        notes=list(_notes(titled)),
        kinds=dict.fromkeys(titled, "formatted"),
        footer=len(last_rows),
    )


def _titled(fits: Any) -> dict[str, Fit]:
    if isinstance(fits, Fits):
        fits = {key: fits[key] for key in fits}
    if isinstance(fits, Mapping):
        titled = {str(title): fit for title, fit in fits.items()}
        if len(titled) < len(fits):
            raise InputError("fits has two keys that print alike: give each a title of its own")
    elif isinstance(fits, Iterable) and not isinstance(fits, str):
        titled = {f"Model {number}": fit for number, fit in enumerate(fits, start=1)}
    else:
        raise TypeError(f"fits must be a list or a dict of fits, not {type(fits).__name__}")
    if not titled:
        raise InputError("fits is empty: pass at least one fit")
    for title, fit in titled.items():
        if not isinstance(fit, Fit):
            raise TypeError(f"fits must hold only fits, but {title!r} is a {type(fit).__name__}")
    return titled


def _cells(fit: Fit, names: list[str]) -> Iterator[str]:
    rows = dict(zip(fit.names, zip(fit.coef, fit.se, fit.p, strict=True), strict=True))
    for name in names:
        if name not in rows:
            yield from ("", "")
            continue
        estimate, error, p = rows[name]
        if math.isnan(estimate):
            yield from ("aliased", "")
        else:
            yield _rounded(estimate) + "*" * sum(p < level for level in _STAR_LEVELS)
            yield f"({_rounded(error)})"


def _rounded(value: float) -> str:
    return format_number(value, digits=4)


def _footer(fit: Fit) -> dict[str, str]:
    return {
        "Response": fit._estimate.rows.encoding.response_names[0],
        "Observations": str(fit.nobs),
        "R²": _rounded(fit.r2),
        "Adjusted R²": _rounded(fit.adj_r2),
        "Sigma": _rounded(fit.sigma),
    }


def _notes(fits: dict[str, Fit]) -> Iterator[str]:
    stars = (f"{'*' * count} p < {level}" for count, level in enumerate(_STAR_LEVELS, start=1))
    yield f"Standard errors are in parentheses. {', '.join(stars)}."
    titles_by_remark: dict[str, list[str]] = {}
    for title, fit in fits.items():
        for remark in _remarks(fit):
            titles_by_remark.setdefault(remark, []).append(title)
    for remark, titles in sorted(titles_by_remark.items()):
        yield f"{remark}." if len(titles) == len(fits) else f"{remark} ({', '.join(titles)})."


def _remarks(fit: Fit) -> Iterator[str]:
    estimate, covariance = fit._estimate, fit._covariance
    yield f"Covariance: {covariance.description}"
    if estimate.rows.weighted:
        yield f"Weights: {'frequency' if estimate.settings.frequency else 'precision'}"
    if estimate.constraints:
        yield f"Constraints: {', '.join(estimate.constraints)}"
    if not estimate.variation.centred:
        yield "R² is uncentred"
    if covariance.untestable:
        yield f"There are no tests, because {covariance.untestable}"
    if not covariance.classical:
        for caveat in covariance.caveats(fit.names, estimate.loadings, fit.se):
            yield caveat.removesuffix(".")
