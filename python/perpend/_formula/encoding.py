"""The encoding of a formula, which reads any rows as the fit read its own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from perpend._base.arrays import Numbers
from perpend._base.errors import InputError
from perpend._data.frames import Frame, as_frame, as_new_frame
from perpend._data.json_values import to_json
from perpend._data.label_columns import read_labels
from perpend._data.labels import LabelReader, is_blank
from perpend._data.level_matching import UNSEEN
from perpend._data.observations import Encoding, Observations
from perpend._data.raw_columns import RawColumns
from perpend._data.row_mask import RowMask, new_rows
from perpend._data.specification import Specification
from perpend._data.terms import Crossing, Recoding, Term, TermStructure
from perpend._formula.coding import Levels, numeric_coding
from perpend._formula.evaluate import Evaluation
from perpend._formula.layout import (
    Codings,
    Layout,
    build_column_groups,
    complete_categories,
    crossings,
    term_structure,
)
from perpend._formula.parse import Factor, Product, term_name
from perpend._formula.resolved import ResolvedFormula
from perpend._formula.sum_coding import sum_coding
from perpend._formula.values import Category, FactorValue
from perpend._formula.variables import Variables


@dataclass(frozen=True, eq=False)
class FormulaEncoding(Encoding):
    """A formula with the levels, codings and transform state of the fitted rows."""

    resolved: ResolvedFormula
    codings: Codings
    layout: Layout

    @classmethod
    def of(cls, resolved: ResolvedFormula, codings: Codings, layout: Layout) -> "FormulaEncoding":
        """An encoding whose names and terms come from the layout."""
        parsed = resolved.parsed
        responses = tuple(f.text + s for f in parsed.responses for s in codings[f].full)
        common = (layout.names, parsed.intercept, responses, resolved.formula, layout.terms)
        return cls(*common, resolved, codings, layout)

    def encode(
        self,
        new: Any,
        *,
        weights: Any = None,
        response: Any = None,
        label_reader: LabelReader = read_labels,
    ) -> Observations:
        """Match columns by name. A vector for `response` is on the scale of the left side."""
        frame = as_new_frame(new) or require_table(new, "new")
        rows = new_rows(frame, weights, self.absorbed, label_reader)
        given = None if response is None or response is True else rows.vector(response, "y")
        parsed = self.resolved.parsed
        return self._read(parsed.factors if response is True else parsed.predictors, rows, given)

    def observe(self, chunk: Specification) -> Observations:
        """Read one chunk of a source, which may be empty."""
        rows = RowMask.of(require_table(chunk.data), chunk)
        return self._read(self.resolved.parsed.factors, rows, None)

    def for_response(self, position: int) -> "FormulaEncoding":
        """The encoding that a fit of just one of the responses would have."""
        parsed = self.resolved.parsed
        response = parsed.responses[position]
        terms = ["1" if parsed.intercept else "0", *map(term_name, parsed.terms)]
        formula = f"{response.text} ~ {' + '.join(terms).removeprefix('1 + ')}"
        resolved = replace(
            self.resolved, formula=formula, parsed=parsed._replace(responses=(response,))
        )
        return FormulaEncoding.of(resolved, self.codings, self.layout).absorbing(self.absorbed)

    @cached_property
    def hidden_variables(self) -> Collection[str]:
        """The numeric variables that enter the design, but not as columns of their own."""
        terms = self._read_terms
        others = [f for term in terms for f in term if f.is_code or len(term) > 1]
        if not others:
            return ()
        own = {term[0].text for term in terms if len(term) == 1 and not term[0].is_code}
        return dict.fromkeys(name for f in others for name in self._inputs(f) if name not in own)

    def telling_columns(self, measured: Collection[str]) -> Sequence[int]:
        """The columns whose ranges show extrapolation, beside those of `measured` variables."""
        # Older saved models lack the ranges of hidden variables, so their terms stand in for them.
        unknown, columns = set(self.hidden_variables).difference(measured), list[int]()
        for term, factors in zip(self.terms, self.resolved.parsed.terms, strict=True):
            first, is_alone = factors[0], len(factors) == 1
            if is_alone and not first.is_code and self.codings[first].levels is None:
                columns += term.columns
            elif unknown.intersection(name for f in factors for name in self._inputs(f)):
                is_polynomial = is_alone and first.expression.outermost[0] == "poly"
                # A polynomial's first column is linear in its variable.
                columns += term.columns[:1] if is_polynomial else term.columns
        return columns

    def _inputs(self, factor: Factor) -> list[str]:
        """The numbers and times from which a factor is computed, unless it is a category."""
        numeric, times = self.resolved.numeric, self.resolved.times
        names = factor.expression.values.values() if self.codings[factor].levels is None else ()
        return [name for name in names if numeric.get(name) or name in times]

    @property
    def effect_terms(self) -> tuple[Term, ...]:
        """The terms made of categories alone that give each combination of levels an effect."""
        complete = complete_categories(self.layout, self.codings)
        return tuple(term for term in self.terms if term.factors <= complete) if complete else ()

    def crossings(self) -> list[Crossing]:
        """How factors make up the columns, and so their names."""
        return crossings(self.layout, self.codings, self.intercept)

    def variables_of(self, term: Term) -> frozenset[str]:
        """The columns of the data that a term is computed from."""
        return frozenset().union(*(self._variables[text] for text in term.factors))

    @property
    def response_variables(self) -> frozenset[str]:
        """The columns of the data that the responses are computed from."""
        return frozenset().union(*(self._variables[f.text] for f in self.resolved.parsed.responses))

    @cached_property
    def _variables(self) -> dict[str, frozenset[str]]:
        factors, columns = self.resolved.parsed.factors, self.resolved.variables
        return {factor.text: columns.intersection(factor.expression.names) for factor in factors}

    @property
    def term_structure(self) -> TermStructure | None:
        """What shows the solver the categories, or None if there are none."""
        return term_structure(
            self.layout, self.codings, self.terms, self.intercept, bool(self.absorbed)
        )

    def sum_coding(self) -> list[Recoding]:
        """The changes that put every category in sum-to-zero coding."""
        blocks = sum_coding(self.layout, self.codings, self.resolved.parsed.intercept)
        # The layout keeps the intercept, whose place the effects take.
        for k, (columns, matrix) in enumerate(blocks if self.absorbed else ()):
            first = int(columns[0] == 0)
            blocks[k] = Recoding([j - 1 for j in columns[first:]], matrix[first:, first:])
        return blocks

    def to_dict(self) -> dict[str, Any]:
        """The encoding as strict JSON. Code outside the allowlist is refused."""
        resolved, parsed = self.resolved, self.resolved.parsed
        resolved.check_savable()
        names = (name for factor in parsed.factors for name in factor.expression.names)
        times = {name: kind._asdict() for name, kind in resolved.times.items()}
        return {
            "formula": resolved.formula,
            "columns": [name for name in dict.fromkeys(names) if name in resolved.variables],
            "responses": to_json(parsed.responses),
            "intercept": parsed.intercept,
            "terms": to_json(parsed.terms),
            "numeric": dict(resolved.numeric),
            "states": to_json([(*key, state) for key, state in resolved.states.items()]),
            "shapes": [self.codings[factor].to_dict() for factor in parsed.factors],
            **({"times": times} if times else {}),
            **({"rules": parsed.rules} if parsed.rules else {}),
            **self._saved_effects(),
        }

    @cached_property
    def _with_blanks(self) -> set[str]:
        """The variables in which blank text is a label, as it was in release 0.2."""
        blank = (f for f, coding in self.codings.items() if any(map(is_blank, coding.levels or ())))
        old = (f.expression for f in self.codings if f.is_code and self.resolved.parsed.rules)
        computed = (name for code in old for name in code.names if name not in code.categories)
        return {name for factor in blank for name in factor.expression.names}.union(computed)

    @property
    def _read_terms(self) -> tuple[Product, ...]:
        """The terms of the design and, in a formula with instruments, the endogenous ones."""
        return self.resolved.parsed.terms + self.resolved.parsed.endogenous

    @cached_property
    def _is_plain(self) -> bool:
        """Whether nothing is learnt, and each term is a numeric column as the data have it."""
        terms = self._read_terms
        is_bare = (
            len(t) == 1 and not t[0].is_code and not self.codings[t[0]].levels for t in terms
        )
        return all(is_bare) and not self.resolved.learnt

    def _read(
        self, factors: Sequence[Factor], rows: RowMask, given: Numbers | None
    ) -> Observations:
        refuse_row_dependent(
            [factor for factor in factors if factor in self.resolved.row_dependent]
        )
        variables = Variables(
            self.resolved, factors, rows, chunk=False, with_blanks=self._with_blanks
        )
        evaluation = Evaluation(self.resolved, variables, chunk=False, fitted=True)
        values = {f: evaluation.value(f) for f in factors} if variables.n_used else {}
        refuse_row_dependent(list(evaluation.row_dependent))
        fitted = self.resolved.states
        if any(k not in fitted or len(v) > len(fitted[k]) for k, v in evaluation.states.items()):
            raise InputError("the model lacks the state of one of its transforms: fit it again")
        return self.assemble({f: values.get(f) for f in factors}, variables, given)

    def assemble(
        self,
        values: Mapping[Factor, FactorValue | None],
        variables: Variables,
        response: Numbers | None = None,
        by_group: tuple[Collection[Factor], Mapping[Factor, Levels]] | None = None,
    ) -> Observations:
        """Build the design from the factors' values (None if no row is used).

        `by_group` has the fields `learners` and `levels` of `RawColumns`, if groups will need them.
        """
        rows, parsed = variables.rows, self.resolved.parsed
        arrays = {f: self.array(f, value, variables) for f, value in values.items()}
        column_groups = build_column_groups(self.layout, self.codings, arrays, rows.frame.n_rows)
        if response is None and all(factor in arrays for factor in parsed.responses):
            columns = [arrays[factor] for factor in parsed.responses]
            response = columns[0] if len(columns) == 1 else np.column_stack(columns)
        products = {
            term.name: {f.text: arrays[f] for f in factors if self.codings[f].levels is None}
            for term, factors in zip(self.terms, parsed.terms, strict=True)
            if len(factors) > 1
        }
        observations = rows.observations(column_groups, response, self, products)
        if self.hidden_variables:
            hidden = variables.as_numbers(self.hidden_variables)
            observations = observations._replace(origin=observations.origin._replace(hidden=hidden))
        if self._is_plain and not by_group:
            return observations
        learners, levels = by_group or ((), {})
        learning = (*self.resolved.learnt, *learners)
        names = {name for factor in learning for name in factor.expression.names}
        # Slopes and means run code again. They find its numbers in `hidden` or among the factors.
        predictors = dict.fromkeys(factor for term in self._read_terms for factor in term)
        code = (f for f in predictors if f.is_code and self.codings[f].levels is None)
        read = names.union(*(factor.expression.names for factor in code))
        raw_columns = RawColumns(
            {
                name: column
                for name, column in variables.values.items()
                if name in (names if isinstance(column, np.ndarray) else read)
            },
            {name: column for name, column in variables.labels.items() if name in read},
            {factor: arrays[factor] for factor in predictors if factor in arrays},
            rows.frequency,
            frozenset(learners),
            levels,
        )
        return observations._replace(origin=observations.origin._replace(raw_columns=raw_columns))

    def array(self, factor: Factor, value: FactorValue | None, variables: Variables) -> Numbers:
        """A factor's numbers, or its codes among the model's levels."""
        coding, rows = self.codings[factor], variables.rows
        if value is None:
            if coding.levels is not None:
                return np.zeros(rows.frame.n_rows, dtype=np.int32)
            width = () if coding.full == ("",) else (len(coding.full),)
            return np.zeros((rows.frame.n_rows, *width))
        if isinstance(value, Category):
            if coding.levels is not None:
                counted = variables.counted
                codes = coding.codes(value.labels, counted.positions, factor.text, rows.offset)
                if counted.among_used is not None:
                    rows.leave_out(codes == UNSEEN)
                return codes
        elif coding.levels is None and numeric_coding(value).full == coding.full:
            return value.values
        raise InputError(
            f"the term {factor.text!r} gives other columns here than it did in the fit: "
            "give its variables the same types"
        )


def require_table(data: Any, name: str = "data") -> Frame:
    """View data as a `Frame`, or refuse them, since a formula needs named columns."""
    if (frame := as_frame(data, name)) is None:
        is_path = isinstance(data, str | PathLike)
        advice = ": read the file first, or run `perpend predict`" if is_path else ""
        raise TypeError(
            f"with a formula, {name} must be a table (pandas, polars, pyarrow or a dict of "
            f"columns), not {type(data).__name__}{advice}"
        )
    return frame


def refuse_row_dependent(factors: Sequence[Factor]) -> None:
    """Raise an error for the first of these row-dependent factors, if there is one."""
    if factors:
        raise InputError(
            f"the term {factors[0].text!r} has no fixed meaning for other rows, because its "
            "value for a row depends on the rest: use center() or scale(), which remember the "
            "fitted rows, or compute the column before the fit"
        )
