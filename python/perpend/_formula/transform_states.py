"""Applies stateful transforms, such as splines, and keeps what they learn from the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from perpend._base.arrays import Numbers
from perpend._base.errors import InputError
from perpend._data.counted_rows import CountedRows
from perpend._data.raw_columns import subset
from perpend._formula import operators, transforms
from perpend._formula.errors import NeedsScan
from perpend._formula.limits import check_cells, check_columns
from perpend._formula.parse import Factor
from perpend._formula.repeated_rows import Apply, State, learn_state
from perpend._formula.resolved import ResolvedFormula
from perpend._formula.transforms import Scaling
from perpend._formula.values import FactorValue, Numeric
from perpend._formula.variables import Variables


class TransformStates:
    """The state of each transform in a formula, by its factor's text and its place in that factor.

    With `chunk`, the table is only part of the data, so no transform takes its state from it.
    With `extend`, a spline that would refuse a value beyond its bounds continues its end pieces.
    """

    def __init__(
        self, resolved: ResolvedFormula, variables: Variables, chunk: bool, extend: bool
    ) -> None:
        self.states = {key: dict(state) for key, state in resolved.states.items()}
        self.scalings: dict[tuple[str, int], Scaling] = {}
        #: The factors whose values would differ on other rows of the same columns.
        self.learners: set[Factor] = set()
        self._variables = variables
        self._chunk = chunk
        self._extend = extend
        #: The splines whose bounds only rows of weight 0 exceed. They are continued for those.
        self._continued: set[tuple[str, int]] = set()

    def _transform(
        self, factor: Factor, position: int, function: Any, args: Any, keywords: dict[str, Any]
    ) -> Any:
        """Apply a stateful transform, which is call number `position` in the factor."""
        key, data = (factor.text, position), operators.number(args[0])
        if function is transforms.KNOWN["bs"] and keywords.get("knots") is not None:
            # formulaic takes the knots in the order given, which makes no spline.
            keywords["knots"] = sorted(map(float, keywords["knots"]))
        known = transforms.is_stateful(function)
        options = transforms.bind(function, args, keywords) if known else {}

        def apply(values: Any, state: State) -> Any:
            return function(values, *args[1:], **keywords, _state=state)

        if known and isinstance(data, np.ndarray):
            self._check_argument(factor, options, data)
        if key not in self.states:
            if known and transforms.learns_nothing(function, options):
                self.states[key] = {}
            else:
                self.states[key] = self._learn(factor, position, function, options, apply, data)
        if self._is_extended(key, function, keywords, options, data):
            keywords["extrapolation"] = "extend"
        return apply(data, self.states[key])

    def _check_argument(self, factor: Factor, options: Mapping[str, Any], data: Numbers) -> None:
        """Refuse values that are not finite, and a basis that would not fit in memory."""
        self._check_finite(factor, Numeric(data))
        width = int(max(options.get("df") or 1, options.get("degree") or 1))
        check_columns(factor.text, width, width)
        check_cells(factor.text, 3 * width * len(data))

    def _learn(
        self,
        factor: Factor,
        position: int,
        function: Any,
        options: Mapping[str, Any],
        apply: Apply,
        data: Any,
    ) -> State:
        """The state from the counted rows. If it is empty, the transform fills it in itself."""
        key = factor.text, position
        counted = self._variables.counted if self._is_column(data) else CountedRows(None)
        data = subset(data, counted.among_used)
        self.learners.add(factor)
        if transforms.is_scaler(function) and isinstance(data, np.ndarray):
            if len(data):
                self.scalings[key] = transforms.scaling_of(options, data, counted.repeats)
            if self._chunk:
                raise NeedsScan
            return self.scalings[key].state()
        if self._chunk:
            raise not_streamable(
                factor,
                "it learns from all rows at once (a spline needs knots, lower_bound and "
                "upper_bound, and poly needs raw=True)",
            )
        if function is transforms.KNOWN["poly"]:
            transforms.check_degree(data, options["degree"])
        if counted.is_plain:
            return {}
        return learn_state(factor.text, function, options, apply, data, counted.repeats)

    def _is_extended(
        self,
        key: tuple[str, int],
        function: Any,
        keywords: Mapping[str, Any],
        options: Mapping[str, Any],
        data: Any,
    ) -> bool:
        """Whether a spline continues its end pieces, where it would refuse a value beyond them."""
        among_used = self._variables.counted.among_used
        may_extend = self._extend or among_used is not None
        if not (may_extend and transforms.refuses_outside(function, keywords)):
            return False
        if among_used is not None and self._is_column(data):
            bounds, counted = {**options, **self.states[key]}, data[among_used]
            if ((counted >= bounds["lower_bound"]) & (counted <= bounds["upper_bound"])).all():
                self._continued.add(key)
        return self._extend or key in self._continued

    def _is_column(self, data: Any) -> bool:
        """Whether the argument of a transform has an entry for each used row."""
        return isinstance(data, np.ndarray) and data.shape[:1] == (self._variables.n_used,)

    def _check_finite(self, factor: Factor, value: FactorValue) -> None:
        fine = np.isfinite(value.values) if isinstance(value, Numeric) else value.labels.codes >= 0
        if not fine.all():
            raise self._variables.not_finite(factor, int(np.argwhere(~fine)[0, 0]))


def not_streamable(factor: Factor, reason: str) -> InputError:
    """The error for a term that needs all the rows at once."""
    return InputError(
        f"the term {factor.text!r} cannot be computed in chunks, because {reason}: use center() "
        "or scale(), write the numbers out, or load the data into memory"
    )
