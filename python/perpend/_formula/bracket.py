"""Reads the bracket of a formula with instruments, as in ``y ~ x + [d1 + d2 ~ z1 + z2]``."""

from functools import lru_cache
from typing import NamedTuple

from perpend._base.errors import InputError
from perpend._formula.bar import bracketed, split_outside_brackets
from perpend._formula.limits import MAX_CHARACTERS
from perpend._formula.parse import Factor, ParsedFormula, Product, parse, term_name

EXAMPLE = "'y ~ x + [d ~ z1 + z2]'"
#: Within the bracket a dot expands to this one column, so that it can be found and refused.
_DOT = "."


class Bracket(NamedTuple):
    """A formula, cut at its bracket and at the tilde inside."""

    before: str
    endogenous: str
    instruments: str
    after: str


@lru_cache(maxsize=128)
def find_bracket(formula: str) -> Bracket | None:
    """The bracket, if there is one. An index such as ``x[~mask]`` is none."""
    found = []
    for start, stop in bracketed(formula) if len(formula) <= MAX_CHARACTERS else ():
        before, sides = formula[:start], split_outside_brackets(formula[start + 1 : stop - 1], "~")
        is_index = before[-1:].isalnum() or before.endswith(("_", ")", "]", "`"))
        if len(sides) > 1 and not is_index:
            if len(sides) > 2 or not all(map(str.strip, sides)):
                raise InputError(
                    "the bracket needs endogenous terms, one '~' and then instruments, as in "
                    + EXAMPLE
                )
            found.append(Bracket(before, sides[0], sides[1], formula[stop:]))
    if found[1:]:
        raise InputError(
            "the formula has several brackets, but every instrument serves every endogenous "
            "term: join them, as in 'y ~ x + [d1 + d2 ~ z1 + z2]'"
        )
    return found[0] if found else None


def parse_model(formula: str, columns: tuple[str, ...]) -> ParsedFormula:
    """Parse a formula that may have a bracket. A dot leaves out the bracket's columns too."""
    if "[" not in formula or find_bracket(formula) is None:
        return parse(formula, columns)
    return _parse_with_bracket(formula, columns)


@lru_cache(maxsize=128)
def _parse_with_bracket(formula: str, columns: tuple[str, ...]) -> ParsedFormula:
    bracket = find_bracket(formula)
    assert bracket is not None
    marker = "bracket"
    while marker in formula or marker in columns:
        marker += "_"
    left = f"{marker}_response"
    endogenous, instruments = (_parse_side(left, side) for side in bracket[1:3])
    taken = _variables(*endogenous.terms, *instruments.terms)
    if len(split_outside_brackets(bracket.before, "~")) == 1:
        raise InputError(f"the bracket must follow the response and its '~', as in {EXAMPLE}")
    outside = parse(
        bracket.before + marker + bracket.after, tuple(c for c in columns if c not in taken)
    )
    own = (Factor(marker, False),)
    if [term for term in outside.terms if marker in _variables(term)] != [own]:
        raise InputError(
            "the bracket must be added as a term of its own. Interactions go inside it, as in "
            "'y ~ x + [d + d:x ~ z + z:x]'"
        )
    exogenous = tuple(term for term in outside.terms if term != own)
    _check_roles(outside.responses, exogenous, endogenous.terms, instruments.terms)
    # An exogenous term is its own instrument, whether or not the bracket repeats it.
    known = set(map(frozenset, exogenous))
    excluded = tuple(term for term in instruments.terms if frozenset(term) not in known)
    if not excluded:
        raise InputError(
            f"the instrument {term_name(instruments.terms[0])!r} is also an exogenous term, and "
            "no other is left: an instrument must not enter the model by itself"
        )
    return outside._replace(
        terms=exogenous + excluded,
        unmatched=outside.unmatched + endogenous.unmatched + instruments.unmatched,
        endogenous=endogenous.terms,
        n_instruments=len(excluded),
    )


def _parse_side(left: str, text: str) -> ParsedFormula:
    parsed = parse(f"{left} ~ {text}", (_DOT,))
    if any(Factor(_DOT, False) in term for term in parsed.terms):
        raise InputError("a dot cannot stand inside the bracket: name the columns")
    if not (parsed.intercept and parsed.terms):
        raise InputError(
            f"{text.strip()[:200]!r} cannot stand inside the bracket, where each side needs a "
            "term and the intercept has no place: for none, write 'y ~ 0 + x + [d ~ z]'"
        )
    return parsed


def _check_roles(
    responses: Product,
    exogenous: tuple[Product, ...],
    endogenous: tuple[Product, ...],
    instruments: tuple[Product, ...],
) -> None:
    """Refuse a term whose role contradicts another's."""
    for term in (*endogenous, *instruments):
        if term == responses:
            raise InputError(f"the response {term_name(term)!r} cannot stand inside the bracket")
    excluded = set(map(frozenset, instruments))
    outside = [(term, _variables(term)) for term in exogenous]
    for term in endogenous:
        name, variables = term_name(term), _variables(term)
        if frozenset(term) in excluded:
            raise InputError(
                f"{name!r} is its own instrument, so it is exogenous: move it out of the bracket"
            )
        for other, uses in outside:
            if frozenset(other) == frozenset(term):
                raise InputError(
                    f"{name!r} is both endogenous and exogenous: write it once, inside the "
                    "bracket or outside it"
                )
            if variables and variables <= uses:
                raise InputError(
                    f"the term {term_name(other)!r} is made from the endogenous {name!r}, so it "
                    "is endogenous too: move it into the bracket, with an instrument of its own. "
                    "If it is exogenous all the same, compute it as a column first"
                )


def _variables(*terms: Product) -> set[str]:
    return {name for term in terms for factor in term for name in factor.expression.names}
