"""Stand-ins for the private classes that release 0.2 named in its pickles.

`pickle` looks each class up by its module and name, so those must exist. A stand-in only keeps what
it was built from, and `pickles_0_2` turns that into today's state.
"""

import sys
from types import ModuleType
from typing import Any

#: The names in `_core` are taken for good: no record of the extension may have one.
OLD_NAMES = {
    "_accumulator": "_Place _State",
    "_core": "Basis Dependencies Factor Frame Inference Method Model Options Partial Shape "
    "Solution Tally TwoFloatMatrix",
    "_input": "",
    "_input.arrays": "ArrayEncoding",
    "_input.encoding": "Term",
    "_solver": "",
    "_solver.rows": "AbsentRows",
    "_stats": "",
    "_stats.settings": "Settings",
    "_trained": "Trained",
}


class StandIn:
    """An old object: the arguments of its constructor, and the state that it was then given."""

    arguments: tuple[Any, ...]
    state: Any

    def __new__(cls, *arguments: Any) -> "StandIn":
        """Keep the arguments. `pickle` calls no `__init__` for a named tuple."""
        self = super().__new__(cls)
        self.arguments = arguments
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __getitem__(self, field: str) -> Any:
        return self.state[field]


def register_old_names() -> None:
    """Let `pickle` find every old name. The extension must have been imported."""
    for suffix, names in OLD_NAMES.items():
        module = sys.modules.setdefault(f"perpend.{suffix}", ModuleType(f"perpend.{suffix}"))
        vars(module).update(dict.fromkeys(names.split(), StandIn))
    vars(sys.modules["perpend._accumulator"])["__getattr__"] = _public_class


def _public_class(name: str) -> Any:
    if name != "Accumulator":
        raise AttributeError(name)
    return sys.modules["perpend"].Accumulator
