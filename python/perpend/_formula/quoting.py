"""Protects the strings and names in a formula from parsers that would take them for syntax."""

import ast
import keyword
import re
from collections.abc import Callable

_TOKEN = re.compile(
    r"""(?P<string>(?:\b[bBrRuUfF]{1,2})?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'))"""
    # A quote that is never closed takes the rest, so that no later one searches it again.
    r"|`(?P<quoted>[^`]*)`|%in%|\w+|['\"`](?s:.*)|\S"
)
#: The keywords that join two operands. Where an operand is due, each is a name.
_INFIX = frozenset(["and", "or", "if", "else", "for", "in", "is"])
#: The keywords that begin an expression, and what must follow for them to do so.
_PREFIX = {
    "not": re.compile(r"\s*[-+~(\[\w`'\"]"),
    "lambda": re.compile(r"\s*([\w:]|\*[\w\s,*]{0,200}:)"),
}
_CONSTANTS = ("True", "False", "None")
_MASKED = re.compile(r"`?_perpend_(?P<kind>quoted|keyword)_(?P<hex>(?:[0-9a-f]{2})*)_`?")
_SYNTAX = re.compile(r"""[][(){}`'"\\]""")
_LOGIC = re.compile(r"[][(){},&|<>]|[=!]=|\b(?:and|or|if|else|for)\b")
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)
_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)"
#: Quoted names, braces and calls are matched only to be skipped.
_METHOD_CHAIN = re.compile(
    rf"`[^`]*`|\{{[^{{}}]*\}}"
    rf"|(?<![\w.])(?:(?P<chain>[\w.]*{_BRACKETS}(?:\.\w+(?:{_BRACKETS})?)+)|[\w.]+{_BRACKETS})"
)


def replace_names(
    text: str, name: Callable[[str, bool], str], string: Callable[[str], str] = str
) -> str:
    """Replace the names that Python cannot read, and the string literals.

    Those names are in backquotes, which the second argument of `name` tells, or are keywords
    that stand where an operand must, as in log(yield).
    """
    after_operand = False

    def replace(match: re.Match[str]) -> str:
        nonlocal after_operand
        token, follows_operand = match[0], after_operand
        after_operand = True
        if match["string"]:
            return string(token)
        if match["quoted"] is not None:
            return name(match["quoted"], True)
        if not keyword.iskeyword(token) or token in _CONSTANTS:
            after_operand = token[-1].isalnum() or token[-1] in "_)]}."
            return token
        if token in _PREFIX and _PREFIX[token].match(text, match.end()):
            # The `not` of `a not in b` leaves the `in` after an operand.
            after_operand = follows_operand
            return token
        if token in _INFIX and follows_operand:
            after_operand = False
            return token
        return name(token, False)

    return _TOKEN.sub(replace, text)


def first_argument(call: str) -> str:
    """The text of a call's first argument."""
    depth, start = 0, call.index("(") + 1
    for token in _TOKEN.finditer(call, start):
        if depth == 0 and token[0] in (",", ")"):
            return call[start : token.start()].strip()
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
    return call[start:]


def mask(formula: str) -> str:
    """Rewrite a formula for formulaic, which refuses keywords and counts brackets in strings.

    It also restores a quoted name by replacing text, within other names and strings too, so each
    becomes an identifier that occurs nowhere else. formulaic prints code in a standard form, which
    undoes the escapes. `unmask` does the rest.
    """
    return replace_names(formula, _mask_name, _escape)


def brace_method_chains(masked: str) -> str:
    """Put braces around code such as x.rolling(3).mean(), which formulaic would cut in two."""
    return _METHOD_CHAIN.sub(
        lambda match: f"{{{match[0]}}}" if match["chain"] else match[0], masked
    )


def unmask(text: str, is_code: bool = True) -> str:
    """Restore the names in a token of a masked formula. Only code keeps their backquotes."""

    def restore(match: re.Match[str]) -> str:
        name = bytes.fromhex(match["hex"]).decode(errors="replace")
        return f"`{name}`" if is_code and match["kind"] == "quoted" else name

    return _MASKED.sub(restore, text)


def has_bare_comparison(formula: str) -> bool:
    """Whether a comparison has no brackets of its own beside & or |, as in a > 1 & b.

    Only the text shows this, since a syntax tree keeps no brackets.
    """
    operators: list[set[str]] = [set()]
    for token in _LOGIC.findall(replace_names(formula, lambda *_: "name", lambda _: "text")):
        if token in "([{":
            operators.append(set())
        elif token in ")]}":
            operators = operators[:-1] or [set()]
        elif token == "," or token.isalpha():
            operators[-1].clear()
        else:
            operators[-1].add("logic" if token in "&|" else "comparison")
            if len(operators[-1]) > 1:
                return True
    return False


def bracket_compared_logic(masked: str) -> str:
    """Restore the brackets of (a | b) > 0, which Python does not need and so does not print."""
    if set(masked).isdisjoint("&|^") or set(masked).isdisjoint("<=>"):
        return masked

    def bracketed(side: ast.expr) -> ast.expr:
        is_logic = isinstance(side, ast.BinOp) and isinstance(side.op, _BITWISE)
        return ast.Name(f"({ast.unparse(side)})") if is_logic else side

    tree = ast.parse(replace_names(masked, lambda name, _: name))
    # Inner comparisons come first, since their text becomes part of the outer ones.
    for node in reversed(list(ast.walk(tree))):
        if isinstance(node, ast.Compare):
            node.left, *node.comparators = map(bracketed, (node.left, *node.comparators))
    return ast.unparse(tree)


def _mask_name(name: str, quoted: bool) -> str:
    digits = name.encode(errors="surrogatepass").hex()
    return f"`_perpend_quoted_{digits}_`" if quoted else f"_perpend_keyword_{digits}_"


def _escape(literal: str) -> str:
    """A literal of the same value, with no bracket or quote inside it."""
    if "f" in literal[: literal.index(literal[-1])].lower():
        return literal
    value = ast.literal_eval(literal)
    if isinstance(value, bytes):
        return 'b"' + "".join(f"\\x{byte:02x}" for byte in value) + '"'
    escaped = (f"\\U{ord(c):08x}" if _SYNTAX.match(c) or not c.isprintable() else c for c in value)
    return f'"{"".join(escaped)}"'
