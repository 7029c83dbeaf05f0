"""Makes any text literal in LaTeX."""

import re
import unicodedata

from perpend._table.display import ELLIPSIS

# pdfLaTeX rejects these characters, which are common in variable names, so they become commands.
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_SYMBOLS = {"−": "-", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "≈": r"\approx", "∞": r"\infty"}


def _greek_command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return "\\" + (name.capitalize() if letter.isupper() else name.lower())


_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {letter: rf"\ensuremath{{{_greek_command(letter)}}}" for letter in _GREEK}
    | {char: rf"\ensuremath{{{command}}}" for char, command in _SYMBOLS.items()}
    | {char: rf"\textsubscript{{{digit}}}" for digit, char in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {char: rf"\textsuperscript{{{digit}}}" for digit, char in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        ELLIPSIS: r"\ldots{}",
    }
)
_LIGATURE = re.compile(r"([-',])(?=\1)")
#: At the start of a row, these would be read as arguments of the line break or rule before it.
_ARGUMENT = re.compile(r"\s*[\[*]")


def escape(text: str) -> str:
    """Make printable text literal in LaTeX's text mode."""
    escaped = _LIGATURE.sub(r"\1{}", text.translate(_ESCAPES))
    return "{}" + escaped if _ARGUMENT.match(escaped) else escaped
