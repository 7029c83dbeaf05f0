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
from perpend._formula.variables import Variables

_SCALERS = ("center", "scale", "standardize")
_FIXED_KNOTS = frozenset(["knots", "degree", "lower_bound", "upper_bound"])


def depends_on_rows(observations: Observations, constrained: bool) -> list[Factor]:
    """The factors that could change the predictions if they learnt from other rows."""
    encoding = cast(FormulaEncoding, observations.encoding)
    # A constraint is on coefficients, so it changes with the basis even if the span does not.
    return [f for f in encoding.recipe.learnt if constrained or not _keeps_span(f, encoding)]


def relearn(
    observations: Observations, factors: Sequence[Factor], rows: Positions | None
) -> Observations:
    """Build the design again, after `factors` learn from `rows`. None keeps the fitted state."""
    encoding = cast(FormulaEncoding, observations.encoding)
    recipe, raw_columns = encoding.recipe, cast(RawColumns, observations.origin.raw_columns)
    if rows is not None:
        forgotten = {factor.text for factor in factors}
        kept = {key: state for key, state in recipe.states.items() if key[0] not in forgotten}
        recipe = replace(recipe, states=kept, spot_checks={})
        learning = Evaluation(
            recipe, Variables.of(recipe, raw_columns, observations.n_rows, rows), False
        )
        for factor in factors:
            learning.value(factor)
        recipe = replace(recipe, states=learning.states)
    variables = Variables.of(recipe, raw_columns, observations.n_rows, observations.used)
    evaluation = Evaluation(recipe, variables, chunk=False, extend=True)
    arrays = {f: encoding.array(f, evaluation.value(f), variables) for f in recipe.learnt}
    blocks = build_column_groups(
        encoding.layout, encoding.codings, {**raw_columns.factors, **arrays}, observations.n_rows
    )
    response = arrays.get(recipe.model.responses[0], observations.response)
    return observations._replace(blocks=tuple(blocks), response=response)


def _keeps_span(factor: Factor, encoding: FormulaEncoding) -> bool:
    """Whether the design spans the same space, whichever rows a factor learns from."""
    recipe, expression = encoding.recipe, factor.expression
    (function, *keywords), model = expression.outermost, recipe.model
    # Calls are numbered from 1, so a second state means that transforms are nested.
    if (factor.text, 2) in recipe.states or function in recipe.captured:
        return False
    if factor in model.responses and not (function in _SCALERS and _spans(frozenset(), encoding)):
        return False
    fixed = _FIXED_KNOTS.issuperset(keywords) and expression.options.isdisjoint(recipe.variables)
    if function not in (*_SCALERS, "poly") and not (function == "bs" and fixed):
        return False
    return all(_spans(frozenset(t) - {factor}, encoding) for t in model.terms if factor in t)


def _spans(product: frozenset[Factor], encoding: FormulaEncoding) -> bool:
    """Whether the model has a product of factors, alone or split among the levels of categories."""
    model, codings = encoding.recipe.model, encoding.codings
    return (model.intercept and not product) or any(
        product.issubset(term)
        and all(
            codings[f].levels and codings[f].spans_intercept and not codings[f].custom
            for f in term
            if f not in product
        )
        for term in model.terms
    )
