"""The states that an `Accumulator` and the scikit-learn estimator pickle.

A state is a dict of plain values and NumPy arrays, with a ``version``. It names no module of this
package, so the code can move without breaking a stored pickle.
"""

from collections.abc import Mapping
from typing import Any

from perpend._base.errors import InputError
from perpend._data.array_design import array_encoding
from perpend._data.observations import Encoding
from perpend._engine.absent_rows import AbsentRows
from perpend._engine.row_counts import RowCounts

VERSION = 1


def versioned(state: dict[str, Any]) -> dict[str, Any]:
    """Mark a state with the current version."""
    return {"version": VERSION, **state}


def check_version(state: Mapping[str, Any], owner: str) -> None:
    """Refuse a state from a later release."""
    if state["version"] > VERSION:
        raise InputError(
            f"this {owner} was pickled in format version {state['version']}, which is newer than "
            f"this release of perpend reads (version {VERSION}): upgrade perpend"
        )


def rows_state(encoding: Encoding, weighted: bool, counts: RowCounts) -> dict[str, Any]:
    """Describe the rows of an array or a table, without their values."""
    return {"design": encoding.to_dict(), "weighted": weighted, **counts._asdict()}


def rows_from(state: Mapping[str, Any], reason: str) -> AbsentRows:
    """The rows that `rows_state` described."""
    design = state["design"]
    encoding = array_encoding(
        design["columns"], design["intercept"], design["responses"], design["named"]
    )
    counts = RowCounts(state["n_used"], state["n_dropped"], state["dropped"])
    return AbsentRows(encoding, state["weighted"], counts, reason)
