"""A model's design as a function of its variables, to be computed at values of one's choice."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from perpend._base.arrays import Floats, Numbers
from perpend._base.errors import InputError
from perpend._base.wording import listed, misspelt
from perpend._data.column_groups import ColumnGroup
from perpend._data.columns import read_numbers
from perpend._data.labels import Labels
from perpend._data.observations import Encoding
from perpend._data.places import RowError
from perpend._data.raw_columns import RawColumns
from perpend._data.terms import Term
from perpend._data.times import Times
from perpend._formula.coding import NUMBER
from perpend._formula.derivatives import Differentiation
from perpend._formula.encoding import FormulaEncoding, refuse_row_dependent
from perpend._formula.layout import (
    Codings,
    Layout,
    Subterm,
    build_column_groups,
    category_name,
    category_variable,
    width,
)
from perpend._formula.parse import Factor
from perpend._formula.variables import Variables
from perpend._inference.parsing.names import spelling_key


class ProductColumns(NamedTuple):
    """The columns that one product of factors makes."""

    subterm: Subterm
    columns: slice

    @property
    def factors(self) -> list[Factor]:
        """The factors, whatever their rank."""
        return [factor for factor, _ in self.subterm]


class Predictors:
    """The variables, factors and products of a design. Without a formula, each column is all three.

    A *derived* category is computed from variables, as C(month(date)) is. It goes by its text.
    """

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.formula = None if encoding.formula is None else cast(FormulaEncoding, encoding)
        subterms: Iterable[Subterm]
        if self.formula is None:
            factors = [Factor(name, False) for name in encoding.names[encoding.intercept :]]
            self.codings: Codings = dict.fromkeys(factors, NUMBER)
            subterms, columns = (((factor, False),) for factor in factors), frozenset[str]()
        else:
            factors = list(self.formula.resolved.parsed.predictors)
            self.codings, columns = self.formula.codings, self.formula.resolved.variables
            subterms = chain(*self.formula.layout.subterms)
        self.products, start = list[ProductColumns](), int(encoding.intercept)
        for subterm in subterms:
            if size := width(subterm, self.codings):
                self.products.append(ProductColumns(subterm, slice(start, start := start + size)))
        #: The variables that each factor reads.
        self.inputs = {
            f: [name for name in f.expression.names if name in columns] if f.is_code else [f.text]
            for f in factors
        }
        self.variables = dict.fromkeys(chain(*self.inputs.values()))
        #: The factors whose levels are a variable's own values, by that variable.
        self.categories: dict[str, list[Factor]] = {}
        self.derived: dict[str, Factor] = {}
        for factor in factors:
            if self.codings[factor].levels is not None:
                if (variable := category_variable(factor)) is None:
                    self.derived[factor.text] = factor
                else:
                    self.categories.setdefault(variable, []).append(factor)

    def find(self, name: Any, argument: str) -> str:
        """The variable or derived category that a name stands for, in any spacing."""
        if not isinstance(name, str):
            raise TypeError(f"{argument} takes names of variables, not {type(name).__name__}")
        known = [*self.variables, *self.derived]
        if name in known:
            return name
        spellings = [(each, each) for each in known]
        for variable, factors in self.categories.items():
            spellings += [(f"C({variable})", variable), *((f.text, variable) for f in factors)]
        for text, factor in self.derived.items():
            if argument_text := category_name(factor):
                spellings += [(argument_text, text), (f"C({argument_text})", text)]
        found = {meant for text, meant in spellings if spelling_key(text) == spelling_key(name)}
        if len(found) == 1:
            return found.pop()
        self.refuse_absorbed([name])
        close = misspelt(name, known)
        hint = f"did you mean {close!r}?" if close else f"it has {listed(known, 12) or 'none'}"
        raise InputError(f"{argument} names {name!r}, which is no variable of the model: {hint}")

    def find_all(self, given: Any, argument: str) -> list[str]:
        """The variables in a name, a list of names, an interaction such as "a:b", or None."""
        if isinstance(given, str) and ":" in given:
            try:
                return [self.find(given, argument)]
            except InputError:
                given = given.split(":")
        names = given if isinstance(given, list | tuple) else [] if given is None else [given]
        return [self.find(name, argument) for name in names]

    def refuse_absorbed(self, names: Iterable[str]) -> None:
        """Refuse to vary what an absorbed set depends on."""
        for name in names:
            for each in self.encoding.absorbed:
                if name in (*each.variables, *each.slopes):
                    raise InputError(
                        f"{name!r} is in the absorbed set {each.name!r}, whose effects have no "
                        "standard errors: move that set before the bar, as a category in C()"
                    )

    def read(self, name: str, values: Sequence[Any]) -> Numbers | Labels | Times:
        """Read values that were chosen for a variable, as the fit read its column."""
        try:
            if self.formula is None:
                return read_numbers(values, name)
            return Variables.read_values(self.formula.resolved, name, values)
        except RowError as error:
            raise InputError(
                f"at gives {name!r} the value {values[error.row]!r}, which is not of its type"
            ) from None

    def values(self, factor: Factor, columns: RawColumns, n_rows: int) -> Numbers:
        """A factor's numbers or codes, which are computed unless the columns hold them."""
        if factor in columns.factors:
            return columns.factors[factor]
        if not factor.is_code:
            return cast(Numbers, columns.values[factor.text])
        formula, variables = self._variables(factor, columns, n_rows)
        try:
            value = Differentiation(formula.resolved, variables).value(factor)
            return formula.array(factor, value, variables)
        except RowError as error:
            raise self._undefined(factor, columns, error.row, "value") from None

    def derivative(self, factor: Factor, variable: str, columns: RawColumns, n_rows: int) -> Floats:
        """The derivative of a numeric factor's columns in a variable."""
        if not factor.is_code:
            return np.ones(n_rows)
        formula, variables = self._variables(factor, columns, n_rows)
        slopes = Differentiation(formula.resolved, variables).derivative(factor, variable)
        if not (finite := np.isfinite(slopes)).all():
            raise self._undefined(factor, columns, int(np.argwhere(~finite)[0, 0]), "derivative")
        return slopes

    def column_groups(
        self, product: ProductColumns, arrays: Mapping[Factor, Numbers], n_rows: int
    ) -> list[ColumnGroup]:
        """The columns of a product, from the numbers or codes of its factors."""
        term = Term(":".join(f.text for f in product.factors), range(0), frozenset())
        layout = Layout((), (term,), ((product.subterm,),))
        return build_column_groups(layout, self.codings, arrays, n_rows)

    def _variables(
        self, factor: Factor, columns: RawColumns, n_rows: int
    ) -> tuple[FormulaEncoding, Variables]:
        assert self.formula is not None
        refuse_row_dependent([factor] if factor in self.formula.resolved.row_dependent else [])
        if factor.expression.keeps_integers:
            _refuse_rounded(factor, [columns.values.get(name) for name in self.inputs[factor]])
        return self.formula, Variables.given(self.formula.resolved, columns, n_rows)

    def _undefined(self, factor: Factor, columns: RawColumns, row: int, what: str) -> InputError:
        shown = [
            f"{name} = {values[row]:.15g}"
            for name in self.inputs[factor]
            if isinstance(values := columns.values.get(name), np.ndarray)
        ]
        where = ", ".join(shown) or f"these values of {listed(self.inputs[factor])}"
        return InputError(
            f"the model's term {factor.text!r} has no {what} at {where}: choose others with at="
        )


def _refuse_rounded(factor: Factor, inputs: list[Any]) -> None:
    """Refuse integers that the fit subtracted exactly, and that floats cannot tell apart."""
    numbers = [values for values in inputs if isinstance(values, np.ndarray)]
    sizes = sorted(abs(float(values[0])) for values in numbers)
    if any(a >= 2.0**53 and b < a * (1 + 1e-6) for a, b in pairwise(sizes)):
        raise InputError(
            f"{factor.text!r} combines numbers so large that their means would round away what it "
            "measures: compute it as a column before the fit"
        )
