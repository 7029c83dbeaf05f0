"""Formulas on files."""

from collections.abc import Mapping, Sequence
from typing import Any

from perpend._files.opening import open_source
from perpend._formula.draft import formula_columns


def read_table(formula: str, file: Any, reserved: Sequence[Any], context: Mapping[str, Any]) -> Any:
    """The columns that a fit uses."""
    source = open_source(file)
    named = [name for name in reserved if isinstance(name, str)]
    columns = formula_columns(formula, source.columns, reserved=named, context=context)
    return source.read([*columns, *named])
