"""Which inequalities bind in a fit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Floats
from perpend._data.terms import INTERCEPT
from perpend._engine import linalg
from perpend._engine.bounded import Optimum, Standing, at_lower, at_upper
from perpend._inference.constraints.region import Condition, Region
from perpend._inference.parsing.equations import Equations


class ActiveSet(NamedTuple):
    """The best fit of one response in a region, and where each of the region's variables stands."""

    region: Region
    coef: Floats
    residual_norm: float
    standings: NDArray[np.int8]

    @classmethod
    def of(cls, region: Region, optimum: Optimum, response: int = 0) -> "ActiveSet":
        """The active set of one of the responses."""
        coef, standings = optimum.coef[:, response].copy(), optimum.standings[:, response].copy()
        return cls(region, coef, float(optimum.residual_norm[response]), standings)

    @property
    def active(self) -> tuple[str, ...]:
        """The labels of the bounds and inequalities that bind."""
        # The stated relations come first among the conditions, and only they have signs.
        stated = zip(self.region.conditions, self.region.signs, strict=False)
        equalities = {condition for condition, sign in stated if not sign}
        return tuple(dict.fromkeys(c.label for c in self.binding() if c not in equalities))

    @property
    def description(self) -> tuple[str, ...]:
        """The labels of all the constraints. A bound that the columns share counts once."""
        region = self.region
        stated = () if region.stated is None else region.stated.labels
        bounds = list(region.bound_conditions())
        groups: dict[tuple[int, float], list[Condition]] = {}
        for bound in bounds:
            groups.setdefault((bound.sign, bound.value), []).append(bound)
        labels = []
        for group in groups.values():
            relation = group[0].label.removeprefix(region.names[group[0].variable])
            first = int(region.names[0] == INTERCEPT and group[0].variable > 0)
            if len(group) > 2 and len(group) == len(region.names) - first:
                labels.append(f"every {'slope' if first else 'coefficient'}{relation}")
            else:
                labels += [bound.label for bound in group]
        return (*stated, *labels)

    def binding(self) -> list[Condition]:
        """The conditions that hold as equalities."""
        _, lower, upper = self.region.limits
        standings = self.standings
        values = np.where(at_lower(standings), lower, np.where(at_upper(standings), upper, np.nan))
        return [c for c in self.region.conditions if not c.sign or c.value == values[c.variable]]

    def is_firm(self, condition: Condition) -> bool:
        """Whether a binding condition holds in every fit that is as good as this one."""
        _, lower, upper = self.region.limits
        firm = abs(self.standings[condition.variable]) == Standing.FIRM_UPPER
        return bool(firm or lower[condition.variable] == upper[condition.variable])

    def equations(self, conditions: list[Condition]) -> Equations:
        """Some conditions as equalities, less those that earlier ones imply."""
        # A coefficient's own bound comes first, so that it is never left out as implied.
        conditions = sorted(conditions, key=lambda each: each.variable >= len(self.coef))
        matrix = self.region.weights_of([each.variable for each in conditions])
        targets = np.array([each.value for each in conditions])
        equations = Equations(matrix, targets, tuple(each.label for each in conditions))
        return equations.select(linalg.independent_columns(matrix.T).kept)
