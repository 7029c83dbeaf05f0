"""What a fit asks of a source."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Job(NamedTuple):
    """The arguments of `ols`, or if `bare` those of `solve`, that decide how rows are read."""

    X: Any
    y: Any
    weights: Any
    threads: int
    progress: bool
    chunk_rows: int | None = None
    bare: bool = False
    intercept: bool = True
    names: Any = None
    missing: str = "raise"
    groups: tuple[Any, ...] = ()
    frequency: bool = False
    context: Mapping[str, Any] | None = None
    #: The columns that a formula takes for labels, whatever they look like.
    categories: tuple[str, ...] = ()

    @property
    def formula(self) -> str | None:
        """The formula, if there is one."""
        return self.X if isinstance(self.X, str) else None

    @property
    def table(self) -> Any:
        """The source itself."""
        return self.X if self.formula is None else self.y

    @property
    def sides(self) -> tuple[Any, ...]:
        """The response, the weights and the cluster labels: each a vector, a name or None."""
        return (self.y if self.formula is None else None, self.weights, *self.groups)

    def columns(self, available: tuple[str, ...]) -> list[str]:
        """Those of the source's columns that the design and a formula's response are made of."""
        if self.formula is None:
            return list(available)
        from perpend._formula.builder import formula_columns

        return formula_columns(self.formula, available, reserved=self.sides, context=self.context)
