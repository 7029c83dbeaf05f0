"""The result of fitting many models at once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._api.fit import Fit
from perpend._api.many.fit_set import FitSet
from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.errors import InputError
from perpend._base.frozen import Frozen, lazy
from perpend._base.wording import unused_name
from perpend._inference.stacked import Outcome, StackedErrors, statuses
from perpend._table.row_labels import quoted_key
from perpend._table.table import Table

_UNSOLVED = {
    Outcome.NO_ROWS: "it has no complete row of positive weight",
    Outcome.TOO_FEW_ROWS: "it has fewer complete rows of positive weight than min_rows",
    Outcome.OUT_OF_RANGE: "a coefficient is beyond the range of float64: rescale the data",
    Outcome.EXTREME_WEIGHTS: "its light rows are lost beside the heavy ones: narrow the weights",
}


class Fits(Frozen):
    """Fits that share their columns, as `ols_many`, `ols_by` and `ols_rolling` return them.

    Each array has a row for each of `keys`, and holds what that key's `Fit` would. A value that is
    undefined, or that needs a level which the fit lacks, is NaN, and `status` says why. A loop
    gives the keys, and ``fits[key]`` the full `Fit`, for which the caller's data must be unchanged.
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
            raise InputError(f"there is no fit for {quoted_key(key)}, because {reason}")
        return fit_set.fit(position)

    @property
    def keys(self) -> Sequence[Any]:
        """The names of the responses, the sorted labels of the groups, or the windows' rows."""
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
        ``"too few clusters"``, ``"rank deficient"``, ``"perfect fit"``. A window shorter than
        `min_rows` has ``"too few rows"``, and no coefficients.
        """
        return statuses(self._fit_set.stack, self._errors, self._testable)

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

    @lazy
    def fitted(self) -> Floats:
        """The fitted value of each input row by its own group's or window's fit, or NaN.

        For `ols_many` it is n × k, with a column for each response.
        """
        return self._fit_set.per_row("fitted")

    @lazy
    def residuals(self) -> Floats:
        """The response less `fitted`, unweighted."""
        return self._fit_set.per_row("residuals")

    def predict(self, new: Any, *, keys: Any = None) -> Floats:
        """Predict each new row by its own fit or, for `ols_many`, by every response's.

        A row that lacks a value, or whose fit has no coefficients, gives NaN. So does one that is
        not estimable, with a warning. The fitted data must be unchanged.

        Parameters
        ----------
        new
            As for `Fit.predict`.
        keys
            Each row's fit, as a vector, the name of a column, or one key for all rows. By default,
            groups are found by the `by` columns of `new`, and row i goes to window i.
        """
        return self._fit_set.predict(new, keys)

    def rows(self, key: Any) -> Positions:
        """Return the positions in the input of the entries of ``fits[key].residuals``."""
        return self._fit_set.rows(self._position(key))

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return the lower and upper confidence limits of the coefficients, k × p × 2."""
        return self._errors.intervals(self.coef, level)

    def coefficients(self, level: float = 0.95) -> Table:
        """Return a row for each key and ``term``, with the columns of `Fit.coefficients`.

        The index holds the key or, where it has several parts, the first. The rest are columns.
        Windows keep a pandas index, and have columns for `by` and `on`.
        """
        lower, upper = self.conf_int(level).reshape(-1, 2).T
        stacked = {"estimate": self.coef, "se": self.se, "t": self.t, "p": self.p}
        columns = {
            "term": np.tile(np.array(self.names, object), len(self)),
            **{name: values.ravel() for name, values in stacked.items()},
            "ci_lower": lower,
            "ci_upper": upper,
        }
        lacked = self._fit_set.lacked_columns()
        blanks = {} if lacked is None else dict.fromkeys(columns.keys() - {"term"}, lacked.ravel())
        labels = [(name, part.repeat(len(self.names))) for name, part in self._fit_set.labels()]
        return labelled_table(labels, columns, blanks)

    @lazy
    def _tests(self) -> tuple[Floats, Floats]:
        return self._errors.tests(self.coef, self._testable)

    @lazy
    def _testable(self) -> Flags:
        return self._fit_set.stack.testable(self._fit_set.settings.sigma)

    def _position(self, key: Any) -> int:
        position = self._fit_set.position(key)
        if position is None:
            shown = ", ".join(map(quoted_key, self.keys[:5])) + (", …" if len(self) > 5 else "")
            raise KeyError(f"there is no key {key!r}: the keys are {shown}")
        return position


def labelled_table(
    labels: list[tuple[str, NDArray[Any]]],
    columns: dict[str, Any],
    blanks: dict[str, Any] | None = None,
) -> Table:
    """A table whose index is the first of the labels. A label's name gives way to a column's."""
    leading: dict[str, NDArray[Any]] = {}
    for name, values in labels:
        leading[unused_name(name, [*columns, *leading])] = values
    first = next(iter(leading))
    index = leading.pop(first)
    return Table(leading | columns, index=index, index_name=first, blanks=blanks or {})
