"""Several fits in one table, as papers print them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from perpend._api.fit import Fit
from perpend._api.many.fits import Fits
from perpend._base.checks import is_several, real_number, whole_number
from perpend._base.errors import InputError
from perpend._report.selection import read_names
from perpend._report.side_by_side import FitColumn, TableOptions, table_of_fits
from perpend._table.row_labels import key_texts
from perpend._table.table import Table

_STAR_LEVELS = (0.05, 0.01, 0.001)
_MOST_DIGITS = 17


def side_by_side(
    fits: Iterable[Fit] | Mapping[Any, Fit] | Fits,
    *,
    keep: str | Iterable[str] | None = None,
    drop: str | Iterable[str] | None = None,
    rename: Mapping[str, str] | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] | None = True,
    caption: str | None = None,
    label: str | None = None,
) -> Table:
    """Set fits in the columns of one table, with standard errors under the estimates.

    Parameters
    ----------
    fits
        A list of fits, a dict of them by the title of each column, or a `Fits`.
    keep, drop
        The coefficients or whole terms to show, in this order, and those to leave out.
    rename
        Labels for coefficients, terms, responses, sets of effects and cluster variables.
    digits
        The number of decimals. By default a row has three, or as many as its errors call for.
    stars
        The levels of p below which an estimate gains a star, or False for none. The default is
        0.05, 0.01 and 0.001.
    caption, label
        The title, and the key by which LaTeX refers to the table.

    Returns
    -------
    Table
        Its cells are rounded text, such as ``"0.886*"`` over ``"(0.232)"``. The last rows give
        each fit's effects, clusters, size and R², and the notes give its covariance, weights and
        constraints, and the terms that are not shown.

    Examples
    --------
    >>> import perpend
    >>> fit = perpend.ols([1, 2, 3, 4, 5, 6], [1, 3, 2, 5, 4, 6], names=["x"])
    >>> perpend.side_by_side({"plain": fit}, keep="x")["plain"][:2].tolist()
    ['0.886*', '(0.232)']
    """
    options = TableOptions(
        None if keep is None else read_names(keep, "keep"),
        read_names(drop, "drop"),
        _read_labels({} if rename is None else rename),
        None if digits is None else whole_number("digits", digits, 0, _MOST_DIGITS),
        _read_stars(stars),
        _read_text(caption, "caption"),
        _read_text(label, "label"),
    )
    columns = {
        title: FitColumn(fit._estimate, fit._covariance, fit.se, fit.p)
        for title, fit in _titled(fits).items()
    }
    return table_of_fits(columns, options)


def _read_labels(rename: Any) -> Mapping[str, str]:
    if not isinstance(rename, Mapping):
        raise TypeError(f"rename must be a dict from names to labels, not {type(rename).__name__}")
    read_names([*rename, *rename.values()], "rename")
    return rename


def _read_stars(stars: Any) -> Sequence[float]:
    if stars is None or isinstance(stars, bool):
        return _STAR_LEVELS if stars else ()
    if isinstance(stars, Mapping) or not is_several(stars):
        raise TypeError(f"stars must be False, or levels of p such as [0.1, 0.05], not {stars!r}")
    levels = sorted((real_number("each of stars", level) for level in stars), reverse=True)
    if len(set(levels)) < len(levels) or not all(0 < level < 1 for level in levels):
        raise InputError(f"stars must be distinct levels of p between 0 and 1, not {levels}")
    return levels


def _read_text(text: Any, argument: str) -> str:
    if not isinstance(text, str | None):
        raise TypeError(f"{argument} must be text, not {type(text).__name__}")
    return text or ""


def _titled(fits: Any) -> dict[str, Fit]:
    if isinstance(fits, Fits):
        fits = {key: fits[key] for key in fits}
    if isinstance(fits, Mapping):
        titled = dict(zip(key_texts(list(fits)), fits.values(), strict=True))
        if len(titled) < len(fits):
            raise InputError("fits has two keys that print alike: give each a title of its own")
    elif is_several(fits):
        titled = {f"Model {number}": fit for number, fit in enumerate(fits, start=1)}
    else:
        raise TypeError(f"fits must be a list or a dict of fits, not {type(fits).__name__}")
    if not titled:
        raise InputError("fits is empty: pass at least one fit")
    for title, fit in titled.items():
        if not isinstance(fit, Fit):
            raise TypeError(f"fits must hold only fits, but {title!r} is a {type(fit).__name__}")
    return titled
