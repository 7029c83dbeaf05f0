"""Finds what a factor's code reads, checks it against the allowlist, and compiles it."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from perpend._base.errors import InputError
from perpend._formula.transforms import ATTRIBUTES, KNOWN, STATEFUL

#: Compiled code finds functions under this prefix, so that no column can hide one.
FUNCTION = "_function_"
_LABELS = "_labels_"
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")
_AGGREGATE = re.compile(
    r"(nan)?(mean|average|median|std|var|sum|prod|min|max|ptp|quantile|percentile|cumsum|cumprod"
    r"|sort|argsort|diff|roll|unique|len)"
)
_MISSING_TESTS = ("np.isnan", "np.isfinite", "np.nan_to_num")
_INTEGER_FUNCTIONS = ("C", "I", "abs", "np.where", "np.minimum", "np.maximum")
_LOGICAL_HELPERS: dict[type, str] = {
    ast.BitAnd: "_truth_",
    ast.BitOr: "_truth_",
    ast.BitXor: "_xor_operand_",
}
_ALLOWED_NODES = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.Dict, ast.Constant, ast.Name),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.BitXor, ast.unaryop, ast.cmpop, ast.Load),
)


class Expression(NamedTuple):
    """A factor's code. `values` and `labels` map its identifiers to the names that they read."""

    #: None for a bare name.
    code: CodeType | None
    values: dict[str, str]
    #: Names that are read as labels whatever their type, as in C(g) or g == "1".
    labels: dict[str, str] = {}  # noqa: RUF012
    functions: frozenset[str] = frozenset()
    #: Whether the code is built only from names, literals, operators and known functions.
    allowlisted: bool = True
    #: Names whose missing values the code handles itself.
    missing_allowed: frozenset[str] = frozenset()
    #: Names that are aggregated over rows, as in x.mean().
    aggregated: frozenset[str] = frozenset()
    #: Names in the options of a transform, as in bs(x, knots=k).
    options: frozenset[str] = frozenset()
    #: Whether integer inputs give an integer result.
    keeps_integers: bool = False
    #: The outermost call: its function, then the keyword of each option ("" if positional).
    outermost: tuple[str, ...] = ("",)
    #: The names in `labels` that stand alone as the first argument of C().
    categories: frozenset[str] = frozenset()

    @property
    def names(self) -> list[str]:
        """Every name that is read as data."""
        return list(dict.fromkeys([*self.values.values(), *self.labels.values()]))


@lru_cache(maxsize=4096)
def analyse(text: str, is_code: bool) -> Expression:
    """Examine a factor without running it."""
    if not is_code:
        return Expression(None, {text: text})
    rewriter = _Rewriter()
    try:
        source = _QUOTED.sub(lambda match: match[1] or rewriter.alias(match[2]), text)
        return rewriter.compile(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"the term {text[:200]!r} cannot be read: {error}") from error


class _Rewriter(ast.NodeTransformer):
    """Records the names that code reads, and routes its calls and operators through helpers.

    The helpers, in `evaluate`, give transforms their state and make arithmetic use float64.
    """

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._local: set[str] = set()
        self._values: dict[str, str] = {}
        self._labels: dict[str, str] = {}
        self._functions: set[str] = set()

    def alias(self, name: str) -> str:
        identifier = f"_quoted_{len(self._aliases)}"
        self._aliases[identifier] = name
        return f" {identifier} "

    def compile(self, tree: ast.expr) -> Expression:
        tree = _Unquoter(self).visit(tree)
        nodes = list(ast.walk(tree))
        self._local = {node.arg for node in nodes if isinstance(node, ast.arg)} | {
            node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
        }
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        tests = [call for call in calls if ast.unparse(call.func) in _MISSING_TESTS]
        missing_allowed = self._names([argument for call in tests for argument in call.args[:1]])
        aggregated = self._names(list(_aggregates(tree)))
        options = self._names([option for call in calls for option in _options(call)])
        allowlisted = _is_allowlisted(tree)
        keeps_integers = not any(map(_makes_fractions, nodes))
        outermost = _outermost(tree)
        firsts = [call.args[0] for call in calls if ast.unparse(call.func) == "C" and call.args]
        categories = self._names([first for first in firsts if self._is_free(first)])
        rewritten = ast.fix_missing_locations(ast.Expression(self.visit(tree)))
        code = compile(rewritten, "<formula>", "eval")
        names = (self._values, self._labels, frozenset(self._functions))
        return Expression(
            code,
            *names,
            allowlisted,
            missing_allowed,
            aggregated,
            options,
            keeps_integers,
            outermost,
            categories,
        )

    def _names(self, trees: list[ast.expr]) -> frozenset[str]:
        found = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name))
        return frozenset(self._aliases.get(node.id, node.id) for node in found)

    def _is_free(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id not in self._local

    def _function(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.Name) or not self._is_free(node):
            visited: ast.expr = self.visit(node)
            return visited
        self._functions.add(node.id)
        return ast.Name(FUNCTION + node.id, ast.Load())

    def _label(self, node: ast.expr, helper: str) -> ast.expr:
        if not isinstance(node, ast.Name) or not self._is_free(node):
            visited: ast.expr = self.visit(node)
            return visited
        self._labels[_LABELS + node.id] = self._aliases.get(node.id, node.id)
        name = ast.Name(_LABELS + node.id, ast.Load())
        return _call(helper, name) if helper else name

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if self._is_free(node):
            self._values[node.id] = self._aliases.get(node.id, node.id)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        is_module = isinstance(node.value, ast.Name) and node.value.id in ATTRIBUTES
        node.value = self._function(node.value) if is_module else self.visit(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        is_category = isinstance(node.func, ast.Name) and node.func.id == "C"
        arguments = [
            self._label(argument, "") if is_category and position == 0 else self.visit(argument)
            for position, argument in enumerate(node.args)
        ]
        call = _call("_call_", self._function(node.func), *arguments)
        call.keywords = [self.visit(keyword) for keyword in node.keywords]
        return call

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [node.left, *node.comparators]
        if not any(map(_is_text, sides)):
            self.generic_visit(node)
            return node
        equality = len(sides) == 2 and isinstance(node.ops[0], ast.Eq | ast.NotEq)
        helper = "_texts_" if equality else "_objects_"
        node.left, *node.comparators = (self._label(side, helper) for side in sides)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        helper = _LOGICAL_HELPERS.get(type(node.op), "_number_")
        node.left = _call("_base_" if type(node.op) is ast.Pow else helper, self.visit(node.left))
        node.right = _call(helper, self.visit(node.right))
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        helper = "_truth_" if type(node.op) is ast.Invert else "_number_"
        node.operand = _call(helper, self.visit(node.operand))
        return node


class _Unquoter(ast.NodeTransformer):
    """Makes Q("a b") a name, as backquotes do."""

    def __init__(self, rewriter: _Rewriter) -> None:
        self._rewriter = rewriter

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                return ast.Name(self._rewriter.alias(name).strip(), ast.Load())
        return self.generic_visit(node)


def _call(helper: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(helper, ast.Load()), list(arguments), [])


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _makes_fractions(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) not in _INTEGER_FUNCTIONS
    return isinstance(node, ast.Div) or (
        isinstance(node, ast.Constant) and type(node.value) is float
    )


def _outermost(node: ast.expr) -> tuple[str, ...]:
    match node:
        case ast.Call(ast.Name(function), [_, *options], keywords):
            return (function, *[""] * len(options), *(word.arg or "" for word in keywords))
    return ("",)


def _options(call: ast.Call) -> list[ast.expr]:
    if isinstance(call.func, ast.Name) and (call.func.id in STATEFUL or call.func.id == "C"):
        return [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    return []


def _aggregates(node: ast.AST) -> Iterator[ast.expr]:
    """The calls that combine rows, except in a transform's options, which become its state."""
    remembered = []
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", "len" if ast.unparse(node.func) == "len" else "")
        if _AGGREGATE.fullmatch(name) and not any(word.arg == "axis" for word in node.keywords):
            yield node
        remembered = _options(node)
    for child in ast.iter_child_nodes(node):
        if (child.value if isinstance(child, ast.keyword) else child) not in remembered:
            yield from _aggregates(child)


def _is_allowlisted(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(ast.Name(module), name):
            return name in ATTRIBUTES.get(module, ())
        case ast.Call(function, arguments, keywords):
            known = function.id in KNOWN if isinstance(function, ast.Name) else False
            known = known or (isinstance(function, ast.Attribute) and _is_allowlisted(function))
            return known and all(map(_is_allowlisted, [*arguments, *keywords]))
        case ast.keyword(name, value):
            return (
                name not in (None, "out", "where")
                and str(name)[0] != "_"
                and _is_allowlisted(value)
            )
    return isinstance(node, _ALLOWED_NODES) and all(
        map(_is_allowlisted, ast.iter_child_nodes(node))
    )
