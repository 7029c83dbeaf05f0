"""What the syntax tree of a factor's code shows, and whether it is on the allowlist."""

import ast
import re
from collections.abc import Iterator

from perpend._formula.time_functions import CALENDAR
from perpend._formula.transforms import ATTRIBUTES, KNOWN, STATEFUL

_AGGREGATE = re.compile(
    r"(nan)?(mean|average|median|std|var|sum|prod|min|max|ptp|quantile|percentile|cumsum|cumprod"
    r"|sort|argsort|diff|roll|unique|len)"
)
_INTEGER_FUNCTIONS = ("C", "I", "abs", "np.where", "np.minimum", "np.maximum", *CALENDAR)
_ALLOWED_NODES = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.Dict, ast.Constant, ast.Name),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.BitXor, ast.unaryop, ast.cmpop, ast.Load),
)


def first_arguments(calls: list[ast.Call], functions: tuple[str, ...]) -> list[ast.expr]:
    """The first argument of each call of one of these functions."""
    return [call.args[0] for call in calls if call.args and ast.unparse(call.func) in functions]


def keeps_integers(tree: ast.expr) -> bool:
    """Whether integer inputs give an integer result."""
    return not any(map(_makes_fractions, ast.walk(_calendar_category(tree) or tree)))


def _calendar_category(node: ast.expr) -> ast.expr | None:
    """The first argument of a C() around a part of a date, whose options do not change it."""
    match node:
        case ast.Call(ast.Name("C"), [first, *_]):
            calls = (part.func for part in ast.walk(first) if isinstance(part, ast.Call))
            return first if any(ast.unparse(name) in CALENDAR for name in calls) else None
    return None


def _makes_fractions(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) not in _INTEGER_FUNCTIONS
    return isinstance(node, ast.Div) or (
        isinstance(node, ast.Constant) and type(node.value) is float
    )


def outermost_call(node: ast.expr) -> tuple[str, ...]:
    """The function that is called last, then the keyword of each option ("" if positional)."""
    match node:
        case ast.Call(ast.Name(function), [_, *options], keywords):
            return (function, *[""] * len(options), *(word.arg or "" for word in keywords))
    return ("",)


def options_of(call: ast.Call) -> list[ast.expr]:
    """The arguments that follow the data in a call of C() or of a transform with a state."""
    if isinstance(call.func, ast.Name) and (call.func.id in STATEFUL or call.func.id == "C"):
        return [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    return []


def aggregates(node: ast.AST) -> Iterator[ast.expr]:
    """The calls that combine rows, except in a transform's options, which become its state."""
    remembered = []
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", "len" if ast.unparse(node.func) == "len" else "")
        if _AGGREGATE.fullmatch(name) and not any(word.arg == "axis" for word in node.keywords):
            yield node
        remembered = options_of(node)
    for child in ast.iter_child_nodes(node):
        if (child.value if isinstance(child, ast.keyword) else child) not in remembered:
            yield from aggregates(child)


def is_allowlisted(node: ast.AST) -> bool:
    """Whether code is built only from names, literals, operators and known functions."""
    match node:
        case ast.Attribute(ast.Name(module), name):
            return name in ATTRIBUTES.get(module, ())
        case ast.Call(function, arguments, keywords):
            known = function.id in KNOWN if isinstance(function, ast.Name) else False
            known = known or (isinstance(function, ast.Attribute) and is_allowlisted(function))
            return known and all(map(is_allowlisted, [*arguments, *keywords]))
        case ast.keyword(name, value):
            is_plain = name not in (None, "out", "where") and str(name)[0] != "_"
            return is_plain and is_allowlisted(value)
    children = ast.iter_child_nodes(node)
    return isinstance(node, _ALLOWED_NODES) and all(map(is_allowlisted, children))
