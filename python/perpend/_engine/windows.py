"""Solves many windows of the same rows, and evaluates rows by fits of their own."""

from typing import Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats, Positions
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings, core_options

_NO_PLACES = np.empty(0, np.int64)


def solve_windows(
    rows: MemoryRows,
    selection: Positions | None,
    bounds: tuple[Positions, Positions],
    places: Positions | None,
    min_rows: int,
    settings: Settings,
    remainders: bool,
) -> dict[str, Any]:
    """Fit each window of the selected rows. The result has the fields of WindowSolutions.

    `bounds` are where the windows start and end in the selection, and `places` where their results
    go. None stands for all the rows, or for the windows' own order.
    """
    options = core_options(settings, rows.encoding.term_structure)
    places = _NO_PLACES if places is None else places
    arguments = rows.view(selection), *bounds, places, min_rows, remainders, options, rows.threads
    found: dict[str, Any] = rows.call_core(_core.solve_windows, *arguments)
    return found


def evaluate_own_fits(
    rows: MemoryRows, positions: Positions, fits: Positions, coef: tuple[Floats, Floats], what: str
) -> Floats:
    """The ``"fitted"`` values or ``"residuals"`` at some positions, each under one of many fits.

    `coef` holds the rounded coefficients and their remainders, with a column for each fit.
    """
    data = rows.view(positions)
    return _core.evaluate_own_fits(data, fits, *coef, what == "residuals", rows.threads)
