"""Learns the transforms of a formula again, from some of the fitted rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from perpend._base.arrays import Positions
from perpend._data.observations import Observations
from perpend._data.raw_columns import RawColumns
from perpend._formula.encoding import FormulaEncoding
from perpend._formula.evaluate import Evaluation
from perpend._formula.layout import build_column_groups
from perpend._formula.parse import Factor
from perpend._formula.transforms import SCALERS
from perpend._formula.variables import Variables

_FIXED_KNOTS = frozenset(["knots", "degree", "lower_bound", "upper_bound"])


def depends_on_rows(observations: Observations, constrained: bool) -> list[Factor]:
    """The factors that could change the predictions if they learnt from other rows."""
    encoding = cast(FormulaEncoding, observations.encoding)
    # A constraint is on coefficients, so it changes with the basis even if the span does not.
    return [f for f in encoding.resolved.learnt if constrained or not _keeps_span(f, encoding)]


def relearn(
    observations: Observations, factors: Sequence[Factor], rows: Positions | None
) -> Observations:
    """Build the design again, after `factors` learn from `rows`. None keeps the fitted state."""
    encoding = cast(FormulaEncoding, observations.encoding)
    resolved, raw_columns = encoding.resolved, cast(RawColumns, observations.origin.raw_columns)
    if rows is not None:
        resolved = resolved.forgetting(factors)
        variables = Variables.of(resolved, observations, rows)
        learning = Evaluation(resolved, variables, chunk=False, fitted=True)
        for factor in factors:
            learning.value(factor)
        resolved = replace(resolved, states=learning.states)
    variables = Variables.of(resolved, observations, observations.used)
    evaluation = Evaluation(resolved, variables, chunk=False, extend=True, fitted=True)
    arrays = {f: encoding.array(f, evaluation.value(f), variables) for f in resolved.learnt}
    column_groups = build_column_groups(
        encoding.layout, encoding.codings, {**raw_columns.factors, **arrays}, observations.n_rows
    )
    response = arrays.get(resolved.parsed.responses[0], observations.response)
    return observations._replace(column_groups=tuple(column_groups), response=response)


def _keeps_span(factor: Factor, encoding: FormulaEncoding) -> bool:
    """Whether the design spans the same space, whichever rows a factor learns from."""
    resolved, expression = encoding.resolved, factor.expression
    (function, *keywords), parsed = expression.outermost, resolved.parsed
    # Calls are numbered from 1, so a second state means that transforms are nested.
    if (factor.text, 2) in resolved.states or function in resolved.captured:
        return False
    if factor in parsed.responses and not (function in SCALERS and _spans(frozenset(), encoding)):
        return False
    fixed = _FIXED_KNOTS.issuperset(keywords) and expression.options.isdisjoint(resolved.variables)
    if function not in (*SCALERS, "poly") and not (function == "bs" and fixed):
        return False
    return all(_spans(frozenset(t) - {factor}, encoding) for t in parsed.terms if factor in t)


def _spans(product: frozenset[Factor], encoding: FormulaEncoding) -> bool:
    """Whether the model has a product of factors, alone or split among the levels of categories."""
    parsed, codings = encoding.resolved.parsed, encoding.codings
    return (parsed.intercept and not product) or any(
        product.issubset(term)
        and all(
            codings[f].levels and codings[f].spans_intercept and not codings[f].custom
            for f in term
            if f not in product
        )
        for term in parsed.terms
    )
