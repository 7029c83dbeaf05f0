"""The region that bounds and constraints leave to the coefficients."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._base.frozen import lazy
from perpend._base.wording import listed
from perpend._engine.bounded import Limits, Optimum, solve_bounded
from perpend._engine.rows import Rows
from perpend._engine.system import SolvedSystem
from perpend._inference.parsing.equations import Equations

RELATIONS = {-1: "<=", 0: "=", 1: ">="}


class Condition(NamedTuple):
    """One bound or constraint, as a limit on a variable of `Limits`."""

    variable: int
    #: 1 for a lower limit, -1 for an upper one, and 0 for both.
    sign: int
    value: float
    label: str


class Region:
    """Bounds on each coefficient, and `stated` relations of ``matrix @ coef`` to their targets.

    Their `signs` are 1 for ``>=``, -1 for ``<=`` and 0 for ``=``. The equalities are independent.
    """

    def __init__(
        self,
        names: Sequence[str],
        lower: Floats,
        upper: Floats,
        stated: Equations | None = None,
        signs: tuple[int, ...] = (),
    ) -> None:
        self.names, self.lower, self.upper = names, lower, upper
        self.stated, self.signs = stated, signs

    @property
    def has_inequalities(self) -> bool:
        """Whether there is more to it than stated equalities."""
        return any(self.signs) or bool(np.isfinite([self.lower, self.upper]).any())

    def solve(self, rows: Rows, system: SolvedSystem, rank_tol: float) -> Optimum:
        """The best fit in the region, given that without it. An empty region is an error."""
        if self.stated is None:
            limits = Limits(np.empty((0, 0)), self.lower, self.upper)
        else:
            limits = self.limits
        optimum = solve_bounded(rows, system, limits, rank_tol)
        if optimum.conflict:
            raise self._conflict(optimum.conflict)
        return optimum

    @lazy
    def limits(self) -> Limits:
        """The tightest limits on each variable."""
        rows = self._general_rows
        lower, upper = np.repeat([[-math.inf], [math.inf]], len(self.names) + len(rows), axis=1)
        for variable, sign, value, _ in self.conditions:
            if sign >= 0:
                lower[variable] = max(lower[variable], value)
            if sign <= 0:
                upper[variable] = min(upper[variable], value)
        limits = Limits(rows, lower, upper)
        if (crossed := lower > upper).any():
            variable = int(crossed.argmax())
            raise self._conflict([(variable, False), (variable, True)], limits)
        return limits

    @lazy
    def conditions(self) -> list[Condition]:
        """The stated relations, and then the bounds."""
        return [*self._stated_conditions(), *self.bound_conditions()]

    def bound_conditions(self) -> Iterator[Condition]:
        """The finite bounds."""
        ends = zip(self.names, self.lower.tolist(), self.upper.tolist(), strict=True)
        for variable, (name, lower, upper) in enumerate(ends):
            for sign, value in finite_ends(lower, upper):
                yield Condition(variable, sign, value, f"{name} {RELATIONS[sign]} {value:.15g}")

    def contains(self, coef: Floats, tolerance: float) -> bool:
        """Whether coefficients break no limit by more than this share of the terms in it."""
        rows, lower, upper = self.limits
        values = np.concatenate([coef, rows @ coef])
        slack = tolerance * np.abs(np.concatenate([coef, np.abs(rows) @ np.abs(coef)]))
        return bool(((lower - slack <= values) & (values <= upper + slack)).all())

    def weights_of(self, variables: Sequence[int]) -> Floats:
        """Some variables as functions of the coefficients, one to a row."""
        size = len(self.names)
        weights = np.zeros((len(variables), size))
        for row, variable in zip(weights, variables, strict=True):
            if variable < size:
                row[variable] = 1
            else:
                row[:] = self._general_rows[variable - size]
        return weights

    @lazy
    def _general_rows(self) -> Floats:
        if self.stated is None:
            return np.empty((0, len(self.names)))
        relations = zip(self.stated.matrix, self.stated.targets.tolist(), strict=True)
        return self.stated.matrix[[not _is_bound(*relation) for relation in relations]]

    def _stated_conditions(self) -> Iterator[Condition]:
        if self.stated is None:
            return
        variable = len(self.names)
        for row, target, label, sign in zip(*self.stated, self.signs, strict=True):
            if _is_bound(row, float(target)):
                weight = row.sum()
                own_sign = sign if weight > 0 else -sign
                yield Condition(int(row.nonzero()[0][0]), own_sign, target / weight + 0.0, label)
            else:
                yield Condition(variable, sign, target, label)
                variable += 1

    def _conflict(
        self, ends: Sequence[tuple[int, bool]], limits: Limits | None = None
    ) -> InputError:
        _, lower, upper = limits or self.limits
        wanted, labels = set(ends), []
        for variable, sign, value, label in self.conditions:
            for is_upper in [sign < 0] if sign else [False, True]:
                tightest = (upper if is_upper else lower)[variable]
                if (variable, is_upper) in wanted and value == tightest:
                    wanted.remove((variable, is_upper))
                    labels.append(label)
        problem = "can never hold" if len(labels) == 1 else "cannot hold together"
        return InputError(
            f"the constraints are infeasible: {listed(labels, 12)} {problem}. Loosen or remove one"
        )


def _is_bound(row: Floats, target: float) -> bool:
    """Whether a relation limits one coefficient, to a number that needs no rounding."""
    if np.count_nonzero(row) != 1:
        return False
    weight = abs(float(row.sum()))
    return target == 0 or (math.frexp(weight)[0] == 0.5 and target / weight * weight == target)


def finite_ends(lower: float, upper: float) -> list[tuple[int, float]]:
    """The sign and the value of each condition that a range sets."""
    ends = [(0, lower)] if lower == upper else [(1, lower), (-1, upper)]
    return [(sign, value) for sign, value in ends if math.isfinite(value)]
