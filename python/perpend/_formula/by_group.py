"""Gives each group of a table's rows the encoding that it would learn alone."""

import itertools
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from perpend._base.arrays import Codes, Flags, Numbers, Positions
from perpend._data.counted_rows import CountedRows
from perpend._data.labels import Labels
from perpend._data.observations import Observations
from perpend._data.raw_columns import RawColumns, subset
from perpend._formula.builder import EncodingBuilder, summarise
from perpend._formula.coding import FactorCoding, Levels
from perpend._formula.encoding import FormulaEncoding
from perpend._formula.evaluate import Evaluation
from perpend._formula.layout import build_column_groups
from perpend._formula.parse import Factor
from perpend._formula.transforms import OmittedLevel
from perpend._formula.values import Category, FactorValue, Numeric
from perpend._formula.variables import Variables


class SharedDesign(NamedTuple):
    """The design of a whole table, and how each group's own relates to it."""

    observations: Observations
    #: The groups whose own encoding is not the table's.
    differs: Flags
    #: The groups that need a design of their own. The rest use this one, with some columns all 0.
    alone: Flags


def share_design(observations: Observations, groups: Codes, count: int) -> SharedDesign:
    """Make one design serve as many groups as it can, so that the core solves them together."""
    raw_columns = observations.origin.raw_columns
    differs, alone = np.full((2, count), raw_columns is not None and bool(raw_columns.learners))
    if raw_columns is None or raw_columns.learners:
        return SharedDesign(observations, differs, alone)
    encoding = cast(FormulaEncoding, observations.encoding)
    rows = CountedRows.of(observations.used, observations.weights, False).positions
    rebased = {}
    for factor, levels in raw_columns.levels.items():
        coding, codes = encoding.codings[factor], raw_columns.factors[factor]
        present = _present(coding, codes, groups, count, rows)
        lacking = ~present.all(axis=1)
        differs |= lacking
        if coding.matrix is not None:
            baseline = _named_baseline(coding, levels)
            alone |= lacking if baseline is None else ~present[:, baseline]
        elif not present[:, 0].all():
            # A group's first level is its baseline, and so has no column in reduced rank.
            rebased[factor] = np.where(codes == present.argmax(axis=1)[groups], np.int32(0), codes)
    if differs.any():
        column_groups = build_column_groups(
            encoding.layout, encoding.codings, raw_columns.factors, observations.n_rows, rebased
        )
        observations = observations._replace(column_groups=tuple(column_groups))
    return SharedDesign(observations, differs, alone)


def lacked_columns(observations: Observations, groups: Codes, count: int) -> Flags:
    """For each group, the columns of levels that it lacks or takes as its own baseline."""
    encoding = cast(FormulaEncoding, observations.encoding)
    raw_columns = cast(RawColumns, observations.origin.raw_columns)
    rows = CountedRows.of(observations.used, observations.weights, False).positions
    present = {
        factor: _present(encoding.codings[factor], raw_columns.factors[factor], groups, count, rows)
        for factor in raw_columns.levels.keys() - raw_columns.learners
    }
    blocks = [np.ones((count, int(encoding.intercept)), bool)]
    for subterm in itertools.chain(*encoding.layout.subterms):
        block = np.ones((count, 1), bool)
        for factor, reduced in subterm:
            coding = encoding.codings[factor]
            own = np.ones((count, len(coding.suffixes(reduced))), bool)
            if factor in present and not (reduced or coding.custom):
                own = present[factor]
            elif factor in present and coding.baseline is not None:
                own = present[factor].copy()
                if coding.matrix is None:
                    own[np.arange(count), own.argmax(axis=1)] = False
                own = np.delete(own, coding.baseline, axis=1)
            block = (own[:, :, None] & block[:, None, :]).reshape(count, -1)
        blocks.append(block)
    return ~np.hstack(blocks)


def _present(
    coding: FactorCoding, codes: Numbers, groups: Codes, count: int, rows: Positions | None
) -> Flags:
    """Whether each group has each level of a category."""
    present = np.zeros((count, coding.n_levels), bool)
    present[subset(groups, rows), subset(codes, rows)] = True
    return present


def learn_alone(observations: Observations) -> Observations:
    """Encode some rows of a table again, with their own levels and their own transforms."""
    whole = cast(FormulaEncoding, observations.encoding)
    raw_columns = cast(RawColumns, observations.origin.raw_columns)
    resolved, learners = whole.resolved.forgetting(raw_columns.learners), raw_columns.learners
    variables = Variables.of(resolved, observations, observations.used)
    evaluation = Evaluation(resolved, variables, chunk=False, fitted=True)
    arrays = {**raw_columns.factors, resolved.parsed.responses[0]: observations.response}
    computed = {f: evaluation.value(f) for f in resolved.parsed.factors if f in learners}
    kept = {
        factor: _value(arrays[factor], whole.codings[factor], raw_columns.levels.get(factor))
        for factor in resolved.parsed.factors
        if factor not in learners
    }
    resolved = replace(resolved, row_dependent=resolved.row_dependent | evaluation.row_dependent)
    builder = EncodingBuilder(resolved, {}, {}).learn(
        summarise(kept | computed, variables, evaluation, computed)
    )
    own = builder.encoding(quiet=True)
    own = replace(own, codings=_with_date_formats(own, whole, kept))
    return _with_design(observations, own.assemble(kept | computed, variables))


def _value(array: Numbers, coding: FactorCoding, levels: Levels | None) -> FactorValue:
    """The value of a factor, from the numbers or codes that the table's encoding gave it."""
    if levels is not None:
        labels = Labels(cast(Codes, array), coding.levels or (), declared=True)
        return Category(labels, levels.contrasts, levels.order, levels.spans_intercept)
    fields = None if coding.full == ("",) else tuple(suffix[1:-1] for suffix in coding.full)
    return Numeric(array, fields, coding.spans_intercept)


def _with_date_formats(
    own: FormulaEncoding, whole: FormulaEncoding, kept: dict[Factor, FactorValue]
) -> dict[Factor, FactorCoding]:
    """A group's codings, with the table's order of day and month, which parsed dates have lost."""
    return {
        factor: coding._replace(day_first=whole.codings[factor].day_first)
        if factor in kept and coding.levels
        else coding
        for factor, coding in own.codings.items()
    }


def _with_design(observations: Observations, design: Observations) -> Observations:
    """Observations with the columns of another encoding, and their own weights and labels."""
    used, unencoded = observations.used, observations.unencoded
    if design.unencoded is not None:
        complete = np.arange(observations.n_rows) if used is None else used
        used = np.setdiff1d(complete, design.unencoded)
        more = np.intersect1d(complete, design.unencoded)
        unencoded = more if unencoded is None else np.union1d(unencoded, more)
    return observations._replace(
        column_groups=design.column_groups,
        response=design.response,
        encoding=design.encoding.absorbing(observations.encoding.absorbed),
        used=used,
        origin=observations.origin._replace(
            products=design.origin.products, raw_columns=design.origin.raw_columns
        ),
        unencoded=unencoded,
    )


def _named_baseline(coding: FactorCoding, levels: Levels) -> int | None:
    """The baseline of a treatment coding, if every group that has that level would choose it."""
    omitted = levels.contrasts
    if isinstance(omitted, OmittedLevel) and type(omitted.level) is int:
        # An integer that is no level is a position among the levels.
        return coding.baseline if omitted.level in levels.found else None
    return coding.baseline
