"""A scikit-learn estimator. It needs the extra ``sklearn``."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from perpend._api.estimator_state import EstimatorState, estimator_settings
from perpend._api.fit import Fit
from perpend._base.arrays import Floats, Numbers
from perpend._base.errors import InputError, require, unstable_interface
from perpend._data.array_design import array_encoding, default_encoding
from perpend._data.columns import read_column, read_numbers
from perpend._data.frames import Frame, as_frame
from perpend._data.native import library_of
from perpend._data.observations import Encoding, Observations, Origin
from perpend._data.sparse import SparseRows, is_sparse, read_sparse
from perpend._data.terms import INTERCEPT
from perpend._engine.rows import rows_to_fit

require("sklearn", extra="sklearn", purpose="perpend.sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.utils import validation  # noqa: E402

__all__ = ["LinearRegression"]

_PREDICTED_CELLS = 1 << 20


class LinearRegression(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares, in place of `sklearn.linear_model.LinearRegression`.

    If the columns are dependent, `coef_` is the solution of least norm, in which the intercept
    does not count.

    Parameters
    ----------
    fit_intercept
        Whether to fit an intercept.
    copy_X
        It has no effect: X is neither copied nor changed.
    tol
        It has no effect: the rank is decided by `rank_tol`, whatever the columns' units.
    n_jobs
        The number of threads. None or a negative number gives the default of `perpend.solve`.
    positive
        Whether the coefficients other than the intercept must be at least 0. Dependent columns
        then give a solution with zeros, as in scikit-learn, and not that of least norm.
    rank_tol
        As for `perpend.solve`.

    Attributes
    ----------
    coef_
        Of shape (n_features,), or (n_outputs, n_features) for a 2-D y. Always float64.
    intercept_
        A number, or one for each output of a 2-D y. It is 0.0 without `fit_intercept`.
    rank_
        That of X, which is centred first if there is an intercept.
    n_features_in_, feature_names_in_
        The number of columns, and their names if a table gave them.

    Examples
    --------
    >>> from perpend.sklearn import LinearRegression
    >>> LinearRegression().fit([[1, 1], [2, 2], [3, 3]], [3, 5, 7]).coef_.round(12)
    array([1., 1.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "fit_intercept": ["boolean"],
        "copy_X": ["boolean"],
        "tol": [Real],
        "n_jobs": [None, Integral],
        "positive": ["boolean"],
        "rank_tol": [None, Real],
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        rank_tol: float | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.rank_tol = rank_tol

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        members = dict(super().__getstate__())
        if "_trained" in members:
            members["_trained"] = self._trained.pickled()
        return members

    def __setstate__(self, members: dict[str, Any]) -> None:
        super().__setstate__(members)
        if "_trained" in members:
            self._trained = EstimatorState.unpickled(members["_trained"])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one output or several. As in scikit-learn, rows are paired by position.

        Parameters
        ----------
        X
            An array, a SciPy sparse array or a table, which is read in place.
        y
            A vector, or a column for each output.
        sample_weight
            A non-negative weight for each row. `result_` takes them for precision weights.
        """
        with unstable_interface("sklearn", "call perpend.ols"):
            validate_parameters = self._validate_params
        validate_parameters()
        threads = self.n_jobs if self.n_jobs is not None and self.n_jobs > 0 else None
        settings = estimator_settings(self.rank_tol, threads)
        observations = self._observe(X, y, sample_weight)
        rows = rows_to_fit(observations, settings)
        self._trained = EstimatorState.solve(rows, settings, bool(self.positive))
        system, first = self._trained.system, int(self.fit_intercept)
        coef = self._trained.coef[:, 0] if observations.response.ndim == 1 else self._trained.coef
        self.coef_: Floats = coef[first:].T.copy()
        self.intercept_: float | Floats = coef[0].copy() if first else 0.0
        self.rank_ = system.rank - first
        return self

    def predict(self, X: Any) -> Floats:
        """Return ``X @ coef_.T + intercept_``."""
        validation.check_is_fitted(self, "coef_")
        if is_sparse(X):
            X = validation.validate_data(
                self, _sparse(X).to_scipy(), reset=False, accept_sparse=True
            )
            return np.asarray(X @ np.transpose(self.coef_) + self.intercept_)
        X = validation.validate_data(self, _dense(X, "X"), reset=False, ensure_all_finite=False)
        slopes = np.transpose(self.coef_)
        values = np.empty((len(X), *slopes.shape[1:]))
        # NumPy converts other types to float64 before it multiplies, and so would copy all of X.
        step = len(X) if X.dtype == np.float64 else _PREDICTED_CELLS // X.shape[1] + 1
        with np.errstate(invalid="ignore"):
            for start in range(0, len(X), step):
                np.matmul(X[start : start + step], slopes, out=values[start : start + step])
        # A bad value shows in the product, unless BLAS skips its column for a slope of 0.
        if not (np.isfinite(values).all() and slopes.all()):
            validation.assert_all_finite(X, input_name="X")
        values += self.intercept_
        return values

    @property
    def singular_(self) -> Floats:
        """The singular values of X after centring and weighting, computed when first read."""
        validation.check_is_fitted(self, "_trained")
        return self._trained.singular_values

    @property
    def result_(self) -> Fit | tuple[Fit, ...]:
        """The full `Fit`, or for a 2-D y a tuple with that of each output.

        A pickled or deep-copied estimator carries no rows, so its fit is like a loaded model's.
        """
        validation.check_is_fitted(self, "_trained")
        return self._trained.fits[0] if self.coef_.ndim == 1 else self._trained.fits

    def _observe(self, X: Any, y: Any, sample_weight: Any) -> Observations:
        """Check all but the values, which the core checks as it reads them."""
        frame = as_frame(X, "X") if library_of(X) else None
        blocks = _columns_of(frame) or (self._matrix(X),)
        validation.validate_data(self, X if library_of(X) else blocks[0], y, skip_check_array=True)
        response, n_rows = self._array(y, "y"), len(blocks[0])
        if isinstance(sample_weight, Real):
            sample_weight = np.full(n_rows, sample_weight)
        weights = None if sample_weight is None else self._array(sample_weight, "sample_weight")
        validation.check_consistent_length(blocks[0], response, weights)
        if weights is not None and weights.ndim != 1:
            raise InputError(f"sample_weight must be a vector, but has shape {weights.shape}")
        if weights is not None and not weights.any():
            raise InputError("sample_weight is zero in every row: give some a positive weight")
        encoding = self._encoding(y, response)
        origin = Origin(index=None if frame is None else frame.index, weights_name="sample_weight")
        return Observations(blocks, response, weights, n_rows, encoding, origin=origin)

    def _matrix(self, X: Any) -> Numbers | SparseRows:
        return _sparse(X) if is_sparse(X) else self._array(X, "X", ensure_2d=True)

    def _array(self, values: Any, name: str, ensure_2d: bool = False) -> Numbers:
        array = validation.check_array(
            _dense(values, name),
            ensure_all_finite=False,
            ensure_2d=ensure_2d,
            estimator=self,
            input_name=name,
        )
        return read_numbers(array, name)

    def _encoding(self, y: Any, response: Numbers) -> Encoding:
        encoding = default_encoding(self.n_features_in_, bool(self.fit_intercept))
        columns = list(getattr(self, "feature_names_in_", ()))
        # A table that holds a column of ones under the intercept's name is fitted all the same.
        named = bool(columns) and len({INTERCEPT, *columns}) > len(columns)
        if response.ndim == 2:
            outputs = getattr(y, "columns", None) if hasattr(y, "dtypes") else None
            responses = [f"y{j}" for j in range(response.shape[1])] if outputs is None else outputs
        else:
            responses = [getattr(y, "name", None) or "y"]
        if named:
            encoding = array_encoding(columns, encoding.intercept, (), named=True)
        return replace(encoding, response_names=tuple(map(str, responses)))


def _sparse(X: Any) -> SparseRows:
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have at least one row and one column, but has shape {X.shape}")
    return read_sparse(X, "X")


def _dense(values: Any, name: str) -> Any:
    """Fill in a sparse y, and turn masked entries into NaN, since scikit-learn unmasks them."""
    if is_sparse(values):
        return values.toarray()
    return read_numbers(values, name) if isinstance(values, np.ma.MaskedArray) else values


def _columns_of(frame: Frame | None) -> tuple[Numbers, ...]:
    """The columns of a numeric table, which scikit-learn would stack into a copy; or none."""
    if frame is None or not frame.n_rows:
        return ()
    columns = [read_column(frame[name], f"column {name!r}") for name in frame.names]
    numbers = tuple(column for column in columns if isinstance(column, np.ndarray))
    return numbers if len(numbers) == len(columns) else ()
