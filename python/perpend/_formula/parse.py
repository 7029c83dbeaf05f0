"""Expands the text of a formula into terms, within limits."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from perpend._base.errors import InputError
from perpend._base.limits import MAX_COLUMNS
from perpend._formula.expressions import Expression, analyse
from perpend._formula.limits import MAX_CHARACTERS
from perpend._formula.quoting import (
    brace_method_chains,
    bracket_compared_logic,
    has_bare_comparison,
    mask,
    unmask,
)

if TYPE_CHECKING:
    from formulaic.parser.types import ASTNode, Token

_MAX_STEPS = 100 * MAX_COLUMNS
_NAME = r"(?!in\b)[A-Za-z]\w*"
_SUM_OF_NAMES = re.compile(rf" *({_NAME}) *~ *(\.|{_NAME}(?: *\+ *{_NAME})*) *", re.ASCII)
#: What to write, by the operator that formulaic complains of.
_ADVICE = {
    r"operator '[<>=!&]": " Put a condition in I(...), as in I(x > 0).",
    r"Operator `\|`": " There are no random effects. For fixed ones, write 'y ~ x | group'.",
}


class Factor(NamedTuple):
    """One operand of a term: a column's name, or Python code."""

    text: str
    is_code: bool

    @property
    def expression(self) -> Expression:
        """What the factor reads and how it is computed."""
        return analyse(self.text, self.is_code)


class Factor02(Factor):
    """A factor of a model that release 0.2 saved, which is computed as `rules_0_2` says."""

    @property
    def expression(self) -> Expression:
        """What the factor read in that release."""
        return analyse(self.text, self.is_code, rules_0_2=True)


Product: TypeAlias = tuple[Factor, ...]
#: Products in the order written, under a key that ignores the order of their factors.
_Sum: TypeAlias = dict[frozenset[Factor], Product]


class ParsedFormula(NamedTuple):
    """The two sides of a formula."""

    responses: Product
    intercept: bool
    terms: tuple[Product, ...]
    #: The names in subtracted terms that matched no term.
    unmatched: tuple[str, ...] = ()
    #: With a bracket, the terms before its tilde. Those after it are the last of `terms`.
    endogenous: tuple[Product, ...] = ()
    n_instruments: int = 0
    #: "0.2" if the factors are `Factor02`. They equal other factors, so caches need this field.
    rules: str | None = None

    @property
    def predictors(self) -> Product:
        """The distinct factors of the right side."""
        return tuple(dict.fromkeys(chain.from_iterable(self.terms)))

    @property
    def factors(self) -> Product:
        """The distinct factors of both sides."""
        return tuple(dict.fromkeys(chain(self.responses, *self.terms, *self.endogenous)))


def term_name(term: Product) -> str:
    """The name that formulaic gives a term."""
    return ":".join(f"`{f.text}`" if ":" in f.text and not f.is_code else f.text for f in term)


@lru_cache(maxsize=128)
def parse(formula: str, columns: tuple[str, ...]) -> ParsedFormula:
    """Parse a formula, in which a dot stands for the `columns` that the left side does not use."""
    if len(formula) > MAX_CHARACTERS:
        raise InputError(
            f"the formula has {len(formula):,} characters, and the limit is {MAX_CHARACTERS:,}: "
            "write 'y ~ .' for all columns"
        )
    # Importing formulaic takes longer than most fits, and a sum of names does not need it.
    names_only = _SUM_OF_NAMES.fullmatch(formula)
    left, right = names_only.groups() if names_only else _sides(formula)
    left_side = _Expansion(())
    responses = list(left_side.expand(left).values())
    if not responses or left_side.unmatched or any(len(response) != 1 for response in responses):
        raise InputError(
            "the left side of the formula must be a column or an expression like I(a - b)"
        )
    taken = {name for (response,) in responses for name in response.expression.names}
    right_side = _Expansion([name for name in columns if name not in taken])
    terms = right_side.expand(right)
    intercept = terms.pop(frozenset(), None) is not None or names_only is not None
    unmatched = tuple(f.text for f in chain(*right_side.unmatched) if not f.is_code)
    ordered = tuple(sorted(terms.values(), key=len))
    return ParsedFormula(tuple(chain(*responses)), intercept, ordered, unmatched)


def _sides(formula: str) -> tuple[Any, Any]:
    """The syntax trees to the left and to the right of the tilde."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.types import ASTNode

    try:
        parser = DefaultFormulaParser()
        try:
            tokens = list(parser.get_tokens(mask(formula)))
        except SyntaxError:
            tokens = list(parser.get_tokens(brace_method_chains(mask(formula))))
        for token in tokens:
            is_code = token.kind is token.Kind.PYTHON
            text = bracket_compared_logic(token.token) if is_code else token.token
            token.token = unmask(text, is_code)
        tree = parser.get_ast_from_tokens(tokens, context={})
    except AttributeError as error:
        # formulaic raises this where a round bracket closes a square one.
        raise InputError(f"the brackets of the formula {formula[:200]!r} do not match") from error
    except (FormulaicError, SyntaxError, ValueError, IndexError, RecursionError, MemoryError) as e:
        reason = unmask(str(e).partition("\n")[0])
        advice = next((text for sign, text in _ADVICE.items() if re.search(sign, reason)), "")
        raise InputError(f"the formula {formula[:200]!r} cannot be read: {reason}{advice}") from e
    if not isinstance(tree, ASTNode) or tree.operator.symbol != "~" or len(list(tree.args)) != 2:
        raise InputError(f"the formula {formula[:200]!r} needs a response: write 'y ~ x'")
    if has_bare_comparison(formula):
        raise InputError(
            "& and | bind more tightly than comparisons, so a > 1 & b would mean a > (1 & b): "
            "put each comparison in brackets, as in I((a > 1) & b)"
        )
    left, right = tree.args
    return left, right


class _Operand(NamedTuple):
    """The terms of a part of a formula."""

    terms: _Sum
    #: Whether it removes a term that it does not have, as x - z does. That looks like arithmetic.
    subtracts: bool = False
    has_dot: bool = False


class _Expansion:
    """The algebra of terms. Unlike formulaic's, it stops as soon as a limit is passed."""

    def __init__(self, dot: Iterable[str]) -> None:
        self._dot = [(Factor(name, False),) for name in dot]
        self._steps = 0
        self.unmatched: list[Product] = []

    def expand(self, side: Any) -> _Sum:
        """Expand a syntax tree, or the text of a sum of names."""
        if not isinstance(side, str):
            return self._expand_tree(side)
        named = [(Factor(name.strip(), False),) for name in side.split("+")]
        return self._collect({}, self._dot if side == "." else named)

    def _expand_tree(self, tree: Any) -> _Sum:
        from formulaic.parser.types import ASTNode

        # A long sum is a deep tree, so this keeps its own stack.
        order, pending = [], [tree]
        while pending:
            order.append(node := pending.pop())
            if isinstance(node, ASTNode):
                pending.extend(list(node.args)[:1] if _is_power(node) else node.args)
        values: list[_Operand] = []
        for node in reversed(order):
            if not isinstance(node, ASTNode):
                values.append(_Operand(self._collect({}, [_leaf(node)])))
            elif _is_power(node):
                base = values.pop()
                values.append(base._replace(terms=self._power(base, *node.args)))
            elif node.operator.arity == 0:
                values.append(_Operand(self._collect({}, self._dot), has_dot=True))
            else:
                right = values.pop()
                left = values.pop() if node.operator.arity == 2 else _Operand({})
                values.append(self._combine(node.operator.symbol, left, right))
        return values[0].terms

    def _combine(self, symbol: str, left: _Operand, right: _Operand) -> _Operand:
        subtracts = left.subtracts or right.subtracts
        if subtracts and symbol not in ("+", "-"):
            raise InputError(
                "a minus sign or 0 inside brackets removes a term that is not there, and does not "
                "subtract: for arithmetic, write I((a - b) * c), or else remove the term outside "
                "the brackets"
            )
        # A dot may already lack a column that is removed from it, such as the weights.
        if symbol == "-" and not left.has_dot:
            subtracts = subtracts or any(key not in left.terms for key in right.terms)
        terms = self._apply(symbol, left.terms, right.terms)
        return _Operand(terms, subtracts, left.has_dot or right.has_dot)

    def _apply(self, symbol: str, left: _Sum, right: _Sum) -> _Sum:
        if symbol == "+":
            return self._collect(left, right.values())
        if symbol == "-":
            self.unmatched += [term for key, term in right.items() if left.pop(key, None) is None]
            return left
        if symbol == ":":
            return self._collect({}, _products(left, right))
        if symbol == "*":
            return self._collect(dict(left), chain(right.values(), _products(left, right)))
        if symbol in ("/", "in"):
            outer, inner = (left, right) if symbol == "/" else (right, left)
            common = tuple(chain.from_iterable(outer.values()))
            if outer and not common:
                raise InputError("/ nests terms, and does not divide: write I(1 / x)")
            return self._collect(outer, (common + term for term in inner.values()))
        raise InputError(f"{symbol!r} has no meaning here: for arithmetic or logic, use I(...)")

    def _power(self, base: _Operand, written: Any, exponent: Any) -> _Sum:
        text = getattr(exponent, "token", "")
        if not text.isdecimal() or len(text) > 9 or int(text) == 0:
            raise InputError("** needs a positive whole number: for arithmetic, write I(x ** 0.5)")
        if (single := getattr(written, "token", None)) and int(text) > 1:
            raise InputError(
                f"** and ^ make interactions, and leave the single term {single[:200]!r} as it "
                f"is: for a power, write I(x ** {text})"
            )
        if int(text) > 1 and (base.subtracts or _is_shift(written)):
            raise InputError(f"** and ^ make interactions: for a power, write I((...) ** {text})")
        result = base.terms
        for _ in range(min(int(text), len(base.terms) + 1) - 1):
            result = self._collect({}, _products(result, base.terms))
        return result

    def _collect(self, terms: _Sum, more: Iterable[Product]) -> _Sum:
        for term in more:
            if (key := frozenset(term)) not in terms:
                terms[key] = tuple(dict.fromkeys(term))
            self._steps += 1 + len(term) // 8
            if len(terms) > MAX_COLUMNS or self._steps > _MAX_STEPS:
                raise InputError(
                    f"the formula expands past the limit of {MAX_COLUMNS:,} terms (or "
                    f"{_MAX_STEPS:,} products) at {term_name(terms[key])[:200]!r}: "
                    "use fewer interactions"
                )
        return terms


def _is_power(node: "ASTNode[Any]") -> bool:
    return node.operator.symbol in ("**", "^")


def _is_shift(node: Any) -> bool:
    """Whether a tree is like x - z or x + 1, which looks like arithmetic but is the term x."""
    tokens = [getattr(operand, "token", ".") for operand in getattr(node, "args", ())]
    if len(tokens) != 2 or "." in tokens:
        return False
    return node.operator.symbol == "-" or (node.operator.symbol == "+" and "1" in tokens)


def _products(left: _Sum, right: _Sum) -> Iterable[Product]:
    return (first + second for first in left.values() for second in right.values())


def _leaf(token: "Token") -> Product:
    if token.kind is not token.Kind.VALUE:
        return (Factor(token.token, token.kind is token.Kind.PYTHON),)
    if token.token != "1":
        raise InputError(
            f"the constant {token.token} cannot be a term: put arithmetic in I(...), as in "
            "I(2 * x), and an unusual column name in backquotes"
        )
    return ()
