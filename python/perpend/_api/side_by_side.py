"""Several fits in one table, as papers print them."""

from collections.abc import Iterable, Mapping
from typing import Any

from perpend._api.fit import Fit
from perpend._api.many.fits import Fits
from perpend._base.errors import InputError
from perpend._report.side_by_side import FitColumn, table_of_fits
from perpend._table.table import Table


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
        each fit's absorbed effects, size and R², and the notes give its covariance, weights and
        constraints.

    Examples
    --------
    >>> import perpend
    >>> fit = perpend.ols([1, 2, 3, 4, 5, 6], [1, 3, 2, 5, 4, 6], names=["x"])
    >>> perpend.side_by_side({"plain": fit})["plain"][2:4].tolist()
    ['0.8857*', '(0.2321)']
    """
    return table_of_fits(
        {
            title: FitColumn(fit._estimate, fit._covariance, fit.se, fit.p)
            for title, fit in _titled(fits).items()
        }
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
