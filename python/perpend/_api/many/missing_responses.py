"""Reads several responses, so that a row that one of them lacks still counts for the others."""

import numpy as np

from perpend._base.arrays import Numbers, Positions
from perpend._base.errors import InputError
from perpend._data.column_groups import Coded, group_width
from perpend._data.columns import read_numbers
from perpend._data.frames import Frame, as_frame, check_distinct
from perpend._data.label_columns import read_labels
from perpend._data.observations import Observations, column_title
from perpend._data.row_mask import RowMask, keep_table
from perpend._data.specification import Roles, Specification
from perpend._engine.observe import observe


def observe_responses(specification: Specification) -> tuple[Observations, dict[int, Positions]]:
    """Return observations with a matrix of responses, and the rows that each of these lacks."""
    missing = specification.missing
    if missing != "drop":
        observations = observe(specification)
    elif specification.formula is None:
        observations = _observe_arrays(specification)
    else:
        observations = _observe_formula(specification)
    _check_responses(observations)
    response = observations.response
    responses = response if response.ndim == 2 else response[:, None]
    missing_rows = {}
    if missing == "drop":
        for column in np.flatnonzero(np.isnan(responses.min(axis=0))).tolist():
            lacking = np.isnan(responses[:, column])
            if observations.used is None or lacking[observations.used].any():
                missing_rows[column] = np.flatnonzero(lacking)
    return observations._replace(response=responses), missing_rows


def _observe_arrays(specification: Specification) -> Observations:
    X, roles = specification.data, specification.roles
    table = as_frame(X, "X")
    labels = roles._replace(response=None, weights=None).column_names()
    if table is not None and labels:
        X = {name: table[name] for name in table.names if name not in labels}
    # Without missing="drop", reading leaves NaN in place for the core to find.
    unlabelled = Roles(roles.response, roles.weights)
    intercept = specification.intercept or bool(specification.absorbed)
    observations = observe(
        specification._replace(
            data=X, roles=unlabelled, intercept=intercept, missing="raise", absorbed=()
        )
    )
    frame = table or Frame({}, (), observations.n_rows, observations.origin.index)
    rows = RowMask.of(frame, specification)
    names = observations.encoding.names[observations.encoding.intercept :]
    for group in observations.column_groups:
        assert not isinstance(group, Coded)
        rows.include_matrix(names, group)
        names = names[group_width(group) :]
    rows.check_some()
    complete = rows.observations(
        observations.column_groups, observations.response, observations.encoding
    )
    if table is None:
        return complete._replace(origin=observations.origin)
    return keep_table(complete, table)


def _observe_formula(specification: Specification) -> Observations:
    from perpend._formula.encoding import require_table

    data = specification.data
    frame = require_table(data)
    withheld = _incomplete_responses(specification, frame)
    if withheld:
        columns = {name: frame[name] for name in frame.names}
        data = columns | dict.fromkeys(withheld, np.zeros(frame.n_rows))
    observations = observe(specification._replace(data=data))
    for name, values in withheld.items():
        observations.response[:, observations.encoding.response_names.index(name)] = values
    return keep_table(observations, frame) if withheld else observations


def _incomplete_responses(specification: Specification, frame: Frame) -> dict[str, Numbers]:
    """The responses whose missing values must not take rows from the others."""
    from perpend._formula.resolved import resolve

    formula, reserved = specification.formula or "", specification.reserved_columns()
    resolved = resolve(formula, frame.names, reserved, specification.context or {}, frame)
    parsed = resolved.parsed
    needed_by_all = set(reserved)
    needed_by_all.update(name for factor in parsed.predictors for name in factor.expression.names)
    reads = [
        resolved.variables.intersection(factor.expression.names) for factor in parsed.responses
    ]
    needed_by_all.update(frozenset.intersection(*reads))
    found = {}
    for factor, names in zip(parsed.responses, reads, strict=True):
        for name in sorted(names - needed_by_all):
            if not factor.is_code:
                values = read_numbers(frame[name], column_title(name)).ravel()
                if np.isnan(values).any():
                    found[name] = values
            elif name not in factor.expression.missing_allowed and _lacks_any(frame, name):
                raise InputError(
                    f"the response {factor.text!r} lacks rows that the other responses may have, "
                    f"because {column_title(name)} has missing values: compute the response as a "
                    "column first, so that each keeps all of its own rows"
                )
    return found


def _lacks_any(frame: Frame, name: str) -> bool:
    return bool(read_labels(frame[name], column_title(name)).codes.min(initial=0) < 0)


def _check_responses(observations: Observations) -> None:
    encoding = observations.encoding
    check_distinct(encoding.response_names, "Y")
    if encoding.formula is None:
        return
    from perpend._formula.encoding import FormulaEncoding

    assert isinstance(encoding, FormulaEncoding)
    for factor in encoding.resolved.parsed.responses:
        if encoding.codings[factor].full != ("",):
            raise InputError(
                f"the response {factor.text!r} has several columns: write them out, as in "
                "'a + b ~ x', or pass X and Y as arrays"
            )
