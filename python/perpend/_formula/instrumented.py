"""The encoding of a formula with instruments, which reads the rows of its first stages."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from perpend._base.arrays import Numbers
from perpend._base.errors import InputError
from perpend._base.wording import counted, listed
from perpend._data.column_groups import Coded, group_width
from perpend._data.observations import Observations
from perpend._data.terms import Term, TermStructure
from perpend._formula.coding import NUMBER, Levels
from perpend._formula.encoding import FormulaEncoding
from perpend._formula.layout import Codings, Layout, build_column_groups, lay_out, term_structure
from perpend._formula.limits import check_cells
from perpend._formula.parse import Factor, ParsedFormula, term_name
from perpend._formula.resolved import ResolvedFormula
from perpend._formula.values import FactorValue
from perpend._formula.variables import Variables


@dataclass(frozen=True, eq=False)
class InstrumentedEncoding(FormulaEncoding):
    """A design of the exogenous columns and then the instruments.

    Its responses are the endogenous columns, and last the model's own response.
    """

    #: The layout of the model itself, with the exogenous terms and then the endogenous ones.
    structural_layout: Layout
    #: Whether a category among the instruments counts as a set of effects, as in a first stage.
    instruments_are_effects: bool = field(default=True, kw_only=True)

    @classmethod
    def of(
        cls, resolved: ResolvedFormula, codings: Codings, layout: Layout
    ) -> "InstrumentedEncoding":
        """The encoding whose design has this layout. Too few instruments are an error."""
        parsed = resolved.parsed
        structural = lay_out(_structural(parsed), codings)
        start = layout.terms[-parsed.n_instruments].columns.start
        endogenous, instruments = structural.names[start:], layout.names[start:]
        if not endogenous:
            raise InputError(
                f"the endogenous term {term_name(parsed.endogenous[0])!r} has no column of its "
                "own, as happens to a category with one level"
            )
        if len(instruments) < len(endogenous):
            raise too_few_instruments(endogenous, instruments)
        responses = (*endogenous, parsed.responses[0].text)
        common = (layout.names, parsed.intercept, responses, resolved.formula, layout.terms)
        return cls(*common, resolved, codings, layout, structural)

    @property
    def endogenous_names(self) -> tuple[str, ...]:
        """The names of the endogenous columns."""
        return self.response_names[:-1]

    @property
    def instrument_terms(self) -> tuple[Term, ...]:
        """The terms that the model itself excludes."""
        return self.terms[self._n_exogenous_terms :]

    @property
    def n_exogenous(self) -> int:
        """The number of exogenous columns, any intercept included."""
        return self.instrument_terms[0].columns.start

    @cached_property
    def structural(self) -> FormulaEncoding:
        """The encoding of the model itself, which reads no instrument."""
        resolved = replace(self.resolved, parsed=_structural(self.resolved.parsed))
        encoding = FormulaEncoding.of(resolved, self.codings, self.structural_layout)
        return encoding.absorbing(self.absorbed)

    def first_stage(self, position: int) -> FormulaEncoding:
        """The encoding that `ols` would have for one endogenous column."""
        resolved, parsed, codings = self.resolved, self.resolved.parsed, self.codings
        name = self.response_names[position]
        response = next((f for f, *rest in parsed.endogenous if f.text == name and not rest), None)
        if response is None:
            # No formula can spell one dummy or product as a response, so it counts as a column.
            response = Factor(name, False)
            codings = {**codings, response: NUMBER}
            variables, numeric = resolved.variables | {name}, {**resolved.numeric, name: True}
            resolved = replace(resolved, variables=variables, numeric=numeric)
        own = ParsedFormula((response,), parsed.intercept, parsed.terms)
        encoding = FormulaEncoding.of(replace(resolved, parsed=own), codings, self.layout)
        return encoding.for_response(0).absorbing(self.absorbed)

    @property
    def effect_terms(self) -> tuple[Term, ...]:
        """The terms made of categories alone that give each combination of levels an effect."""
        excluded = () if self.instruments_are_effects else self.instrument_terms
        return tuple(term for term in super().effect_terms if term not in excluded)

    @property
    def term_structure(self) -> TermStructure | None:
        """The structure of the exogenous terms only, so that no instrument can alias one."""
        count = self._n_exogenous_terms
        layout = self.layout._replace(subterms=self.layout.subterms[:count])
        return term_structure(
            layout, self.codings, self.terms[:count], self.intercept, bool(self.absorbed)
        )

    def assemble(
        self,
        values: Mapping[Factor, FactorValue | None],
        variables: Variables,
        response: Numbers | None = None,
        by_group: tuple[Collection[Factor], Mapping[Factor, Levels]] | None = None,
    ) -> Observations:
        """Build the design, and one matrix of the responses."""
        parsed, n_rows = self.resolved.parsed, variables.rows.frame.n_rows
        factors = dict.fromkeys(chain(parsed.responses, *parsed.endogenous))
        arrays = {factor: self.array(factor, values[factor], variables) for factor in factors}
        names, terms, subterms = self.structural_layout
        start = self._n_exogenous_terms
        endogenous = Layout(names, terms[start:], subterms[start:])
        check_cells(terms[start].name, n_rows * len(self.endogenous_names))
        matrix, column = np.empty((n_rows, len(self.response_names)), order="F"), 0
        for group in build_column_groups(endogenous, self.codings, arrays, n_rows):
            part = matrix[:, column : (column := column + group_width(group))]
            if isinstance(group, Coded):
                part[:] = group.table.take(group.codes, axis=0, mode="clip")
                with np.errstate(all="ignore"):
                    part *= 1 if group.factor is None else group.factor[:, None]
            else:
                part[:] = np.asarray(group).reshape(part.shape)
        matrix[:, -1] = arrays[parsed.responses[0]]
        return super().assemble(values, variables, matrix, by_group)

    @property
    def _n_exogenous_terms(self) -> int:
        return len(self.terms) - self.resolved.parsed.n_instruments


def too_few_instruments(endogenous: tuple[str, ...], instruments: tuple[str, ...]) -> InputError:
    """The error for a model that counting alone shows to be unidentified."""
    return InputError(
        f"there are too few instruments: {counted(len(endogenous), 'endogenous column')} "
        f"({listed(endogenous)}) and {counted(len(instruments), 'instrument')} "
        f"({listed(instruments) or 'none has a column of its own'}). Each endogenous column "
        "needs one: add instruments, or move a term out of the bracket"
    )


def _structural(parsed: ParsedFormula) -> ParsedFormula:
    terms = parsed.terms[: -parsed.n_instruments] + parsed.endogenous
    return ParsedFormula(parsed.responses, parsed.intercept, terms)
