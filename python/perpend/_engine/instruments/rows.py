"""The rows of each equation of a model with instruments, made from those of its first stages."""

from dataclasses import replace
from functools import partial

import numpy as np

from perpend._base.arrays import Floats
from perpend._data.array_design import array_encoding
from perpend._data.column_groups import ColumnGroup, group_width
from perpend._data.labels import Grouping
from perpend._data.observations import Observations
from perpend._engine.fingerprints import check_unchanged, combined_fingerprint
from perpend._engine.model import FittedModel
from perpend._engine.rows import Derivation, MemoryRows, Rows
from perpend._formula.instrumented import InstrumentedEncoding


def encoding_of(rows: Rows) -> InstrumentedEncoding:
    """The encoding of the first stages' rows."""
    assert isinstance(rows.encoding, InstrumentedEncoding)
    return rows.encoding


def structural_rows(rows: Rows) -> Rows:
    """The model's own columns and response."""
    return rows.derived(Derivation(encoding_of(rows).structural, _structural))


def structural_fingerprint(rows: Rows, fitted: FittedModel, purpose: str) -> int:
    """The hash of `structural_rows`, once the first stages' rows are seen to be unchanged."""
    derivation = Derivation(encoding_of(rows).structural, _structural)
    return _fingerprint(rows, fitted, derivation, purpose)


def scored_rows(rows: Rows) -> Rows:
    """The same rows, for a covariance in which the instruments are no effects of the model."""
    encoding = encoding_of(rows)
    if not set(encoding.effect_terms).intersection(encoding.instrument_terms):
        return rows
    return rows.derived(Derivation(replace(encoding, instruments_are_effects=False), _unchanged))


def first_stage_rows(rows: Rows, position: int, fitted: FittedModel) -> tuple[Rows, int]:
    """The rows of one first stage, and their fingerprint if they can still be read."""
    derivation = Derivation(encoding_of(rows).first_stage(position), partial(_response, position))
    fingerprint = _fingerprint(rows, fitted, derivation, "first_stage") if rows.readable else 0
    return rows.derived(derivation), fingerprint


def control_rows(rows: Rows, first_stages: FittedModel, positions: list[int]) -> Rows:
    """The model's own rows, with the residuals of some first stages as further columns."""
    encoding = encoding_of(rows)
    added = (f"residual of {encoding.endogenous_names[j]}" for j in positions)
    wider = replace(encoding.structural, names=(*encoding.structural.names, *added))
    _fingerprint(rows, first_stages, None, "instrument_tests")
    return rows.derived(Derivation(wider, partial(_with_residuals, first_stages, positions)))


def residual_rows(rows: Rows, model: FittedModel) -> Rows:
    """A model's residuals as the response of the absorbed effects alone."""
    encoding = array_encoding((), True, ("the residuals",), True).absorbing(rows.encoding.absorbed)
    return rows.derived(Derivation(encoding, partial(_as_response, model)))


def _unchanged(rows: MemoryRows) -> Observations:
    return rows.observations


def _response(position: int, rows: MemoryRows) -> Observations:
    return rows.observations._replace(response=rows.observations.response[:, position])


def _structural(rows: MemoryRows) -> Observations:
    observations, encoding = rows.observations, encoding_of(rows)
    groups, left = list[ColumnGroup](), encoding.n_exogenous - encoding.intercept
    for group in observations.column_groups:
        if (left := left - group_width(group)) >= 0:
            groups.append(group)
    responses = observations.response
    return observations._replace(
        column_groups=(*groups, responses[:, :-1]), response=responses[:, -1]
    )


def _with_residuals(model: FittedModel, positions: list[int], rows: MemoryRows) -> Observations:
    observations, residuals = _structural(rows), _residuals(model, rows)[:, positions]
    return observations._replace(column_groups=(*observations.column_groups, residuals))


def _as_response(model: FittedModel, rows: MemoryRows) -> Observations:
    return rows.observations._replace(column_groups=(), response=_residuals(model, rows)[:, 0])


def _residuals(model: FittedModel, rows: MemoryRows) -> Floats:
    # A row of weight 0 may have levels that no fitted row has, and so be NaN.
    return np.nan_to_num(rows.spread(rows.evaluate(model, "residuals")), copy=False)


def _fingerprint(
    rows: Rows, fitted: FittedModel, derivation: Derivation | None, purpose: str
) -> int:
    """See that the rows are as they were fitted, and hash those that are derived from them."""
    found = rows.gather(partial(_hash, derivation), (), purpose)
    own, derived = map(combined_fingerprint, zip(*found, strict=True))
    check_unchanged(own, fitted.fingerprint)
    return derived


def _hash(derivation: Derivation | None, rows: MemoryRows, _: list[Grouping]) -> tuple[int, int]:
    return rows.fingerprint(), 0 if derivation is None else derivation(rows).fingerprint()
