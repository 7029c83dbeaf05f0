"""Finds what a factor's code reads, and compiles it."""

import ast
import copy
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple, TypeGuard, cast

import numpy as np

from perpend._base.errors import InputError
from perpend._formula import syntax
from perpend._formula.quoting import replace_names
from perpend._formula.time_functions import unambiguous_times
from perpend._formula.transforms import ATTRIBUTES

#: Compiled code finds functions under this prefix, so that no column can hide one.
FUNCTION = "_function_"
_LABELS = "_labels_"
_MISSING_TESTS = ("np.isnan", "np.isfinite", "np.nan_to_num")
_RELATIONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
#: The operators that keep large integers exact, each of which has a helper of its name.
_EXACT_OPERATORS = (ast.Add, ast.Sub, ast.USub, ast.FloorDiv, ast.Mod)
_LOGICAL_HELPERS: dict[type, str] = {
    ast.BitAnd: "_truth_",
    ast.BitOr: "_truth_",
    ast.BitXor: "_xor_operand_",
}


class Method(NamedTuple):
    """An attribute that NumPy's arrays lack, such as the shift of x.shift(1)."""

    attribute: str
    #: The names in the expression that has the attribute.
    owners: frozenset[str]
    #: The whole chain as pandas code, in which each of those names is a column of `data`.
    in_pandas: str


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
    #: Names that stand alone on one side of a comparison.
    compared: frozenset[str] = frozenset()
    methods: tuple[Method, ...] = ()

    @property
    def names(self) -> list[str]:
        """Every name that is read as data."""
        return list(dict.fromkeys([*self.values.values(), *self.labels.values()]))


@lru_cache(maxsize=4096)
def analyse(text: str, is_code: bool, rules_0_2: bool = False) -> Expression:
    """Examine a factor without running it."""
    if not is_code:
        return Expression(None, {text: text})
    rewriter = _Rewriter02() if rules_0_2 else _Rewriter()
    try:
        source = replace_names(text, lambda name, _: rewriter.alias(name))
        return rewriter.compile(ast.parse(source.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"the term {text[:200]!r} cannot be read: {error}") from error


class _Rewriter(ast.NodeTransformer):
    """Records the names that code reads, and routes its calls and operators through helpers.

    The helpers, in `evaluate` and `operators`, give transforms their state and define arithmetic.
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
        comparisons = [node for node in nodes if isinstance(node, ast.Compare)]
        sides = [side for node in comparisons for side in (node.left, *node.comparators)]
        allowlisted = syntax.is_allowlisted(tree)
        as_written = Expression(
            code=None,
            values={},
            allowlisted=allowlisted,
            missing_allowed=self._names(syntax.first_arguments(calls, _MISSING_TESTS)),
            aggregated=self._names(syntax.aggregates(tree)),
            options=self._names(option for call in calls for option in syntax.options_of(call)),
            keeps_integers=syntax.keeps_integers(tree),
            outermost=syntax.outermost_call(tree),
            categories=self._names(filter(self._is_free, syntax.first_arguments(calls, ("C",)))),
            compared=self._names(filter(self._is_free, sides)),
            methods=() if allowlisted else tuple(self._methods(tree, tree)),
        )
        # Visiting changes the tree in place, so it comes last.
        rewritten = ast.fix_missing_locations(ast.Expression(self.visit(tree)))
        return as_written._replace(
            code=compile(rewritten, "<formula>", "eval"),
            values=self._values,
            labels=self._labels,
            functions=frozenset(self._functions),
        )

    def _names(self, trees: Iterable[ast.expr]) -> frozenset[str]:
        found = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name))
        return frozenset(self._aliases.get(node.id, node.id) for node in found)

    def _methods(self, node: ast.AST, chain: ast.AST) -> Iterator[Method]:
        """Find the methods under a node, which is a link of `chain`."""
        if isinstance(node, ast.Attribute) and not hasattr(np.ndarray, node.attr):
            parts = list(ast.walk(node.value))
            if not any(isinstance(part, ast.Call | ast.Attribute) for part in parts):
                owners = self._names([p for p in parts if isinstance(p, ast.Name)])
                if owners and owners.isdisjoint([*ATTRIBUTES, *self._local]):
                    yield Method(node.attr, owners, self._in_pandas(chain, owners))
        link = node.func if isinstance(node, ast.Call) else getattr(node, "value", None)
        for child in ast.iter_child_nodes(node):
            is_link = child is link and not isinstance(node, ast.keyword)
            yield from self._methods(child, chain if is_link else child)

    def _in_pandas(self, tree: ast.AST, columns: frozenset[str]) -> str:
        tree = copy.deepcopy(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                name = self._aliases.get(node.id, node.id)
                node.id = f"data[{name!r}]" if name in columns else name
        return ast.unparse(tree)

    def _is_free(self, node: ast.AST) -> TypeGuard[ast.Name]:
        """Whether a node is a name that no lambda or comprehension in the code binds."""
        return isinstance(node, ast.Name) and node.id not in self._local

    def _function(self, node: ast.expr) -> ast.expr:
        """Visit a node that is called, or that is a module such as np."""
        if self._is_free(node):
            self._functions.add(node.id)
            return ast.Name(FUNCTION + node.id, ast.Load())
        return cast(ast.expr, self.visit(node))

    def _label(self, node: ast.expr) -> ast.expr:
        """Visit a node that, if it is a column, is read as labels."""
        if self._is_free(node):
            self._labels[_LABELS + node.id] = self._aliases.get(node.id, node.id)
            return ast.Name(_LABELS + node.id, ast.Load())
        return cast(ast.expr, self.visit(node))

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
            self._label(argument) if is_category and position == 0 else self.visit(argument)
            for position, argument in enumerate(node.args)
        ]
        call = _call("_call_", self._function(node.func), *arguments)
        call.keywords = [self.visit(keyword) for keyword in node.keywords]
        return call

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) > 1 or not isinstance(relation := node.ops[0], _RELATIONS):
            self.generic_visit(node)
            return node
        sides = [node.left, *node.comparators]
        is_level = isinstance(relation, ast.Eq | ast.NotEq) and any(map(_is_level, sides))
        operands = []
        for side in sides:
            operand = self._label(side) if is_level else self.visit(side)
            if isinstance(operand, ast.Name) and self._is_free(side):
                operand = _call("_compared_", ast.Constant(operand.id), operand)
            operands.append(operand)
        return _call(_helper(relation), *operands)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, _EXACT_OPERATORS):
            return _call(_helper(node.op), self.visit(node.left), self.visit(node.right))
        helper = _LOGICAL_HELPERS.get(type(node.op), "_number_")
        node.left = _call("_base_" if type(node.op) is ast.Pow else helper, self.visit(node.left))
        node.right = _call(helper, self.visit(node.right))
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, _EXACT_OPERATORS):
            return _call(_helper(node.op), self.visit(node.operand))
        helper = "_truth_" if type(node.op) is ast.Invert else "_number_"
        node.operand = _call(helper, self.visit(node.operand))
        return node


class _Rewriter02(_Rewriter):
    """Release 0.2 read a column as labels wherever it was compared with text."""

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [node.left, *node.comparators]
        if not any(isinstance(s, ast.Constant) and isinstance(s.value, str) for s in sides):
            return super().visit_Compare(node)
        is_equality = len(sides) == 2 and isinstance(node.ops[0], ast.Eq | ast.NotEq)
        helper = "_texts_" if is_equality else "_objects_"
        node.left, *node.comparators = (
            _call(helper, self._label(s)) if self._is_free(s) else self.visit(s) for s in sides
        )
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


def _helper(operator: ast.AST) -> str:
    return f"_{type(operator).__name__}_"


def _is_level(node: ast.AST) -> bool:
    """Whether a node is text other than a date."""
    match node:
        case ast.Constant(str(text)):
            return unambiguous_times([text]) is None
    return False
