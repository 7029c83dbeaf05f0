"""What a fit remembers of how its columns were made."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from perpend._base.arrays import Floats

if TYPE_CHECKING:
    from perpend._data.observations import Observations

INTERCEPT = "Intercept"


class Term(NamedTuple):
    """Columns that are tested together. A term contains those whose factors it includes."""

    name: str
    columns: range
    factors: frozenset[str]


@dataclass(frozen=True, eq=False)
class Encoding(ABC):
    """The recipe that turns rows into a design. It holds no rows."""

    names: tuple[str, ...]
    intercept: bool
    response_names: tuple[str, ...]
    formula: str | None
    terms: tuple[Term, ...]

    @abstractmethod
    def encode(self, new: Any, *, weights: Any = None, response: Any = None) -> "Observations":
        """Read new rows as the fit read its own, leaving incomplete ones out of `used`.

        `response` is True to take it from the table, or a vector. Without it the result's
        response is all zeros.
        """

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The recipe as strict JSON."""

    def sum_coding(self) -> Floats | None:
        """The matrix A for which X @ A is in sum-to-zero coding, or None without categories."""
        return None
