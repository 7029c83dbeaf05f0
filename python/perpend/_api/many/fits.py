"""The result of fitting many models at once."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._api.fit import Fit
from perpend._api.many.fit_set import FitSet
from perpend._base.arrays import Floats, Positions
from perpend._base.errors import InputError
from perpend._base.frozen import Frozen, lazy
from perpend._inference.stacked import Outcome, StackedErrors, statuses
from perpend._table.table import Table

_UNSOLVED = {
    Outcome.NO_ROWS: "it has no complete row of positive weight",
    Outcome.OUT_OF_RANGE: "a coefficient is beyond the range of float64: rescale the data",
    Outcome.EXTREME_WEIGHTS: "its light rows are lost beside the heavy ones: narrow the weights",
}


class Fits(Frozen):
    """Fits that share their columns, as `ols_many` and `ols_by` return them.

    Each array has a row for each of `keys`, and holds what that key's `Fit` would. A value that is
    undefined is NaN, and `status` says why. A loop gives the keys, and ``fits[key]`` the full
    `Fit`, for which the caller's data must be unchanged.
    """

    _fit_set: FitSet
    _errors: StackedErrors

    def __init__(self, fit_set: FitSet, errors: StackedErrors) -> None:
        self.__dict__.update(_fit_set=fit_set, _errors=errors)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fits, (self._fit_set, self._errors)

    def __repr__(self) -> str:
        counts = Counter(self.status.tolist()).most_common()
        tally = ", ".join(f"{count:,} {status}" for status, count in counts)
        return f"<Fits {self._fit_set.describe()}: {tally}>"

    def __len__(self) -> int:
        return len(self._fit_set.stack.rank)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys)

    def __contains__(self, key: object) -> bool:
        return self._fit_set.position(key) is not None

    def __getitem__(self, key: Any) -> Fit:
        fit_set, position = self._fit_set, self._position(key)
        if reason := _UNSOLVED.get(fit_set.stack.outcome[position]):
            raise InputError(f"there is no fit for {key!r}, because {reason}")
        return fit_set.fit(position)

    @property
    def keys(self) -> tuple[Any, ...]:
        """The names of the responses, or the labels of the groups in sorted order."""
        return self._fit_set.keys

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients."""
        return self._fit_set.all_rows.encoding.names

    @lazy
    def status(self) -> NDArray[np.object_]:
        """For each fit, ``"ok"`` or the first of these that holds.

        With no coefficients: ``"no rows"``, ``"out of range"``, ``"extreme weights"``,
        ``"undefined term"``. With them: ``"inaccurate"``, ``"too few rows"``,
        ``"too few clusters"``, ``"rank deficient"``, ``"perfect fit"``.
        """
        return statuses(self._fit_set.stack, self._errors)

    @lazy
    def coef(self) -> Floats:
        """The coefficients, k × p."""
        return self._fit_set.stack.coef

    @lazy
    def se(self) -> Floats:
        """The standard errors, k × p."""
        return self._errors.se

    @lazy
    def t(self) -> Floats:
        """The coefficients over their standard errors, k × p."""
        return self._tests[0]

    @lazy
    def p(self) -> Floats:
        """The two-sided p-values, k × p."""
        return self._tests[1]

    @lazy
    def sigma(self) -> Floats:
        """The noise level of each fit."""
        return self._errors.sigma

    @lazy
    def r2(self) -> Floats:
        """The R² of each fit."""
        return self._fit_set.stack.r_squared()

    @lazy
    def nobs(self) -> Positions:
        """The number of observations in each fit."""
        return self._fit_set.stack.nobs

    @lazy
    def rank(self) -> Positions:
        """The number of independent columns and absorbed effects in each fit."""
        return self._fit_set.stack.total_rank

    @lazy
    def df_resid(self) -> Positions:
        """The residual degrees of freedom of each fit."""
        return self._fit_set.stack.df_resid

    @lazy
    def dropped_rows(self) -> Positions:
        """The positions of the rows that missing values kept out of every fit."""
        return self._fit_set.dropped_rows()

    def rows(self, key: Any) -> Positions:
        """Return the positions in the input of the entries of ``fits[key].residuals``."""
        return self._fit_set.rows(self._position(key))

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return the lower and upper confidence limits of the coefficients, k × p × 2."""
        return self._errors.intervals(self.coef, level)

    def coefficients(self, level: float = 0.95) -> Table:
        """Return a row for each key and ``term``, with the columns of `Fit.coefficients`.

        The index holds the key or, where it has several parts, the first. The rest are columns.
        """
        lower, upper = self.conf_int(level).reshape(-1, 2).T
        stacked = {"estimate": self.coef, "se": self.se, "t": self.t, "p": self.p}
        columns = {
            "term": np.tile(np.array(self.names, object), len(self)),
            **{name: values.ravel() for name, values in stacked.items()},
            "ci_lower": lower,
            "ci_upper": upper,
        }
        names = self._fit_set.key_names
        parts = zip(*self.keys, strict=True) if len(names) > 1 else [self.keys]
        labels: dict[str, NDArray[Any]] = {}
        for name, part in zip(names, parts, strict=True):
            while name in columns or name in labels:
                name += "_"
            labels[name] = _label_array(part).repeat(len(self.names))
        first = next(iter(labels))
        index = labels.pop(first)
        lacked = self._fit_set.lacked_columns()
        blanks = {} if lacked is None else dict.fromkeys(columns.keys() - {"term"}, lacked.ravel())
        return Table(labels | columns, index=index, index_name=first, blanks=blanks)

    @lazy
    def _tests(self) -> tuple[Floats, Floats]:
        return self._errors.tests(self.coef)

    def _position(self, key: Any) -> int:
        position = self._fit_set.position(key)
        if position is None:
            shown = ", ".join(map(repr, self.keys[:5])) + (", …" if len(self) > 5 else "")
            raise KeyError(f"there is no key {key!r}: the keys are {shown}")
        return position


def _label_array(labels: tuple[Any, ...]) -> NDArray[Any]:
    numeric = set(map(type, labels)) in ({int}, {float}, {bool})
    return np.array(labels) if numeric else np.fromiter(labels, object, len(labels))
