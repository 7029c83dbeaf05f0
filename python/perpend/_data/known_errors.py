"""Known errors of the rows, and the precision weights that they stand for."""

import sys
from collections.abc import Sized
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from perpend._base.arrays import Floats, Numbers, Positions
from perpend._base.errors import InputError
from perpend._data.columns import read_numbers
from perpend._data.native import as_array, library_of
from perpend._data.places import RowError

#: The argument that fills the role of the weights: with weights, standard deviations or variances.
WeightSource: TypeAlias = Literal["weights", "sigma", "noise_cov"]

#: The factor of a covariance of this size takes 0.8 GB.
MAX_CORRELATED_ROWS = 10_000

VECTOR_NAMES = {"weights": "weights", "sigma": "sigma", "noise_cov": "the diagonal of noise_cov"}
#: Beyond these, a weight would leave the range of float64.
_RANGES = {"sigma": (1e-150, 1e150), "noise_cov": (1e-300, 1e300)}
_MEANINGS = {"sigma": "a known error", "noise_cov": "a variance of a positive definite matrix"}


class NewErrors(NamedTuple):
    """The standard deviations of rows to predict, which are read in the place of their weights."""

    values: Any


def weighting(weights: Any, sigma: Any, noise_cov: Any = None) -> tuple[Any, Any, WeightSource]:
    """The vector for the role of the weights, the known noise level, and that vector's source.

    With an error for each row, the noise level at weight 1 is 1.
    """
    by_row = sigma is not None and isinstance(sigma, Sized) and getattr(sigma, "ndim", 1) > 0
    if noise_cov is None and not by_row:
        return weights, sigma, "weights"
    if noise_cov is not None and (by_row or weights is not None):
        raise InputError(
            f"noise_cov holds the variance of each row, and so does "
            f"{'sigma' if by_row else 'weights'}: give only one. To scale a correlation matrix C "
            "by errors s, pass noise_cov=C * np.outer(s, s)"
        )
    if noise_cov is not None:
        return _variances(noise_cov), sigma, "noise_cov"
    if weights is not None:
        raise InputError("sigma gives each row its error, and so its weight: leave weights out")
    if getattr(sigma, "ndim", 1) == 2 and sigma.shape[0] == sigma.shape[1] > 1:
        raise InputError("sigma takes one error for each row: pass a covariance as noise_cov")
    return sigma, 1.0, "sigma"


def read_noise_cov(given: Any) -> Any:
    """A square float64 matrix, with any pandas index. One that is too large is not converted."""
    if isinstance(given, list | tuple):
        _check_limit(len(given))
        given = as_array(given, "noise_cov")
    if not hasattr(given, "shape"):
        raise TypeError(f"noise_cov must be an n × n matrix, not {type(given).__name__}")
    if len(shape := tuple(given.shape)) != 2 or shape[0] != shape[1]:
        remedy = ": for independent errors, pass their standard deviations as sigma"
        raise InputError(
            f"noise_cov must be an n × n matrix, but has shape {shape}{remedy * (len(shape) == 1)}"
        )
    _check_limit(shape[0])
    if library := library_of(given):
        return _read_labelled(given) if library == "pandas" else read_noise_cov(np.asarray(given))
    dense = given.toarray() if hasattr(given, "toarray") else given
    return np.asarray(read_numbers(dense, "noise_cov"), np.float64)


def _check_limit(n_rows: int) -> None:
    if n_rows > MAX_CORRELATED_ROWS:
        raise InputError(
            f"noise_cov has {n_rows:,} rows, and the limit is {MAX_CORRELATED_ROWS:,}: fit fewer "
            "rows, or let cov=perpend.HAC() or perpend.Cluster() allow for the correlation"
        )


def _read_labelled(frame: Any) -> Any:
    index, columns = frame.index, frame.columns
    if not index.equals(columns) and set(index) == set(columns):
        raise InputError("noise_cov has its rows and columns in different orders: reindex it")
    values = frame.to_numpy(na_value=np.nan)
    return sys.modules["pandas"].DataFrame(read_noise_cov(values), index, copy=False)


def _variances(noise_cov: Any) -> Any:
    if library_of(noise_cov) == "pandas":
        return sys.modules["pandas"].Series(noise_cov.to_numpy().diagonal(), noise_cov.index)
    return noise_cov.diagonal()


def as_weights(
    values: Numbers, source: WeightSource, used: Positions | None, title: str, offset: int
) -> Floats:
    """The precision weights of standard deviations or variances. Unused rows may hold anything."""
    spreads = np.asarray(values, np.float64)
    counted = spreads if used is None else spreads[used]
    least, greatest = _RANGES[source]
    if len(counted) and not (least <= counted.min() and counted.max() <= greatest):
        first = int(np.argmin((counted >= least) & (counted <= greatest)))
        row = offset + (first if used is None else int(used[first]))
        raise _bad_spread(float(counted[first]), source, title, row)
    if used is not None:
        spreads = np.ones(len(spreads))
        spreads[used] = counted
    if source == "noise_cov":
        return 1 / spreads
    weights = spreads * spreads
    return np.reciprocal(weights, out=weights)


def _bad_spread(value: float, source: WeightSource, title: str, row: int) -> InputError:
    if np.isnan(value):
        remedy = "fill it in, or leave such rows out with missing='drop'"
        return RowError(f"{title} is missing (NaN or null) in", row, f": {remedy}")
    remedy = f"{_MEANINGS[source]} must be positive and finite"
    if 0 < value < np.inf:
        remedy = "its weight is beyond the range of float64, so change the units of the response"
    return RowError(f"{title} is {value:g} in", row, f": {remedy}")
