"""The known functions, which every formula can call, and the state that they learn."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._data.label_columns import read_labels
from perpend._data.labels import Labels
from perpend._formula.time_functions import TIME_FUNCTIONS
from perpend._formula.values import Category


def _category(
    data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True
) -> Category:
    labels = data if isinstance(data, Labels) else read_labels(data, "the argument of C()")
    return Category(labels, contrasts, None if levels is None else list(levels), spans_intercept)


class OmittedLevel(NamedTuple):
    """Treatment or sum coding in which `level`, a value or a position, gets no column."""

    sum_to_zero: bool
    level: Any


def patsy_coding(function: Any, args: Any, keywords: Mapping[str, Any]) -> OmittedLevel | None:
    """Read a call of Treatment(reference) or Sum(omit), which formulaic only partly supports."""
    name, option = _PATSY_CODINGS.get(getattr(function, "__name__", ""), ("", ""))
    given = [*args, *keywords.values()]
    if name and function is KNOWN[name] and len(given) == 1 and keywords.keys() <= {option}:
        return OmittedLevel(name == "Sum", given[0])
    return None


def _exp10(x: Any) -> Any:
    # formulaic's exp10 gives x ** 10.
    return np.power(10.0, x)


SCALERS = ("center", "scale", "standardize")
_CUBIC_SPLINES = ("cr", "cs", "cc")
STATEFUL = (*SCALERS, "poly", "bs", *_CUBIC_SPLINES)
_STATELESS = "np contr I log log2 log10 exp exp2 Treatment Sum Helmert Diff Poly"
_OWN = {"C": _category, "exp10": _exp10, "abs": abs, "sqrt": np.sqrt, **TIME_FUNCTIONS}
_PATSY_CODINGS = {"Treatment": ("Treatment", "reference"), "SumContrasts": ("Sum", "omit")}
_NAMES = (*STATEFUL, *_STATELESS.split(), *_OWN)


class _Known(Mapping[str, Any]):
    """The known functions by name. formulaic loads pandas and SciPy, so it is imported late."""

    def __getitem__(self, name: str) -> Any:
        if name in _OWN or name not in _NAMES:
            return _OWN[name]
        from formulaic.transforms import TRANSFORMS

        return TRANSFORMS[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


KNOWN = _Known()

_NUMPY = (
    "abs absolute arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil clip cos cosh "
    "deg2rad e exp exp2 expm1 floor fmax fmin hypot inf isfinite isnan log log10 log1p log2 "
    "logical_and logical_not logical_or maximum minimum mod nan nan_to_num pi power rad2deg "
    "reciprocal rint round sign sin sinh sqrt square tan tanh trunc where"
)
_CONTRASTS = "treatment SAS sum helmert diff poly custom"
#: The attributes that a saved formula may use. Each works on one row at a time.
ATTRIBUTES = {"np": frozenset(_NUMPY.split()), "contr": frozenset(_CONTRASTS.split())}


def is_scaler(function: Any) -> bool:
    """Whether a function is center, scale or standardize."""
    return any(function is KNOWN[name] for name in SCALERS)


def is_stateful(function: Any) -> bool:
    """Whether a function is a scaler, or a known basis of polynomials or splines."""
    return any(function is KNOWN[name] for name in STATEFUL)


def is_cubic_spline(function: Any) -> bool:
    """Whether a function is the known natural or cyclic spline."""
    return any(function is KNOWN[name] for name in _CUBIC_SPLINES)


def adds_up_to_one(function: Any, options: Mapping[str, Any], width: int) -> bool:
    """Whether the columns of a cubic spline sum to 1 in every row, and so span a constant."""
    # formulaic's cyclic basis does so only from three columns on.
    is_free = options["constraints"] is None and options["extrapolation"] != "zero"
    return is_free and (width > 2 or function is not KNOWN["cc"])


class Moments(NamedTuple):
    """The size, mean and root sum of squared deviations of some rows."""

    size: float
    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, values: Floats, repeats: Floats | None) -> "Moments":
        """Summarise at least one row, each as often as `repeats` says."""
        size = len(values) if repeats is None else float(repeats.sum())
        shares = None if repeats is None else repeats / size
        mean = values.mean(axis=0) if shares is None else np.average(values, 0, shares)
        deviations = values - mean
        # Squares of 1e160 overflow, and those of 1e-170 vanish.
        unit = np.ldexp(1.0, np.frexp(np.abs(deviations).max(axis=0))[1] - 1)
        deviations /= unit
        squares = np.square(deviations) if repeats is None else (deviations.T**2 * repeats).T
        return cls(size, mean, unit * np.sqrt(squares.sum(axis=0)))

    def merge(self, other: "Moments") -> "Moments":
        """Summarise both sets of rows."""
        size, gap = self.size + other.size, other.mean - self.mean
        between = gap * np.sqrt(self.size * other.size / size)
        spread = np.hypot(np.hypot(self.spread, other.spread), between)
        return Moments(size, self.mean + gap * (other.size / size), spread)


class Scaling(NamedTuple):
    """The options of center, scale or standardize, and the moments that set their state."""

    center: Any
    scale: Any
    ddof: Any
    moments: Moments

    def merge(self, other: "Scaling") -> "Scaling":
        """Summarise both sets of rows."""
        return self._replace(moments=self.moments.merge(other.moments))

    def state(self) -> dict[str, Any]:
        """The state under which formulaic's transform uses these moments."""
        size, mean, spread = self.moments
        center = mean if self.center is True else None if self.center is False else self.center
        about_center = np.hypot(spread, np.sqrt(size) * (mean - (0 if center is None else center)))
        deviation = about_center / np.sqrt(max(size - self.ddof, np.finfo(float).tiny))
        scale = deviation if self.scale is True else None if self.scale is False else self.scale
        return {"ddof": self.ddof, "center": center, "scale": scale}


def scaling_of(options: Mapping[str, Any], values: Floats, repeats: Floats | None) -> Scaling:
    """Summarise the argument of a scaler."""
    moments = Moments.of(np.asarray(values), repeats)
    return Scaling(*_scaling_options(options), options.get("ddof", 1), moments)


def bind(function: Callable[..., Any], args: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a call by name, with the defaults filled in."""
    bound = _signature(function).bind(*args, **keywords)
    bound.apply_defaults()
    return bound.arguments


def name_options(
    function: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Pass the options of bs() by keyword, where its knots and extrapolation are looked for."""
    if function is not KNOWN["bs"] or len(args) < 2:
        return args, keywords
    _, *options = _signature(function).bind(*args, **keywords).arguments.items()
    return args[:1], dict(options)


def learns_nothing(function: Any, options: Mapping[str, Any]) -> bool:
    """Whether the options of a known transform leave it nothing to learn from the rows."""
    if is_scaler(function):
        return all(option is not True for option in _scaling_options(options))
    if function is KNOWN["poly"]:
        return bool(options["raw"])
    bounded = options["lower_bound"] is not None and options["upper_bound"] is not None
    return bounded and options["df"] is None and not isinstance(options.get("constraints"), str)


def refuses_outside(function: Any, keywords: Mapping[str, Any]) -> bool:
    """Whether a call is of a known spline that has no value beyond its bounds."""
    default = "raise" if function is KNOWN["bs"] else None
    return is_stateful(function) and keywords.get("extrapolation", default) in ("raise", "na")


def check_degree(values: Floats, degree: int) -> None:
    """Refuse an orthogonal polynomial whose last columns would be rescaled rounding error."""
    if all(len(np.unique(rows)) <= degree for rows in (values[:1000], values)):
        raise ValueError(f"degree {degree} needs more than {degree} distinct values: lower it")


def _scaling_options(options: Mapping[str, Any]) -> tuple[Any, Any]:
    return options.get("center", True), options.get("scale", options.get("rescale", False))


@cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)
