"""Decides whether a column with value labels, as Stata and SPSS have them, is a category."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from perpend._base.errors import InputError
from perpend._sources.files.engine import library
from perpend._sources.files.options import advice

#: A stored value. The codes of one column are all numbers or all text.
Code: TypeAlias = Any

_NO_ANSWER = re.compile(
    r"\b(missing|refus\w+|declined|unknown|(do ?n.?t|do not) know|no (answer|response|data)"
    r"|not (applicable|asked|available|stated|known|reported)|inapplicable|n/?a|dk|iap|niu)\b",
    re.IGNORECASE,
)
_CUSTOMARY_MISSING_CODE = re.compile(r"9+[0-9]?|7{2,}|8{2,}")


class Coding(NamedTuple):
    """The codes of a category in order, and the level of each."""

    codes: list[Code]
    levels: list[str]

    def apply(self, values: Any) -> Any:
        """Convert an Arrow array of codes to a dictionary array."""
        arrow, compute = library("pyarrow"), library("pyarrow.compute")
        positions = compute.index_in(values, arrow.array(self.codes, values.type))
        levels = arrow.array(self.levels, arrow.string())
        return arrow.DictionaryArray.from_arrays(positions, levels, ordered=True)


def choose_coding(
    name: str,
    owner: str,
    codes: Sequence[Code],
    labels: Mapping[Code, str],
    is_category: bool | None,
) -> Coding | None:
    """The coding of a category, or None for a measurement.

    `codes` are the sorted values that occur, and `is_category` is None unless it is known.
    """
    unlabelled = [code for code in codes if code not in labels]
    if is_category is None and (not unlabelled or isinstance(codes[0], str)):
        is_category = True
    if is_category:
        return _coding(codes, labels)
    labelled = [code for code in codes if code in labels]
    as_category = f"To read the column as a category, pass {advice('text', name)}"
    for code in labelled:
        if _is_missing_code(code, labels[code], unlabelled):
            raise InputError(
                f"column {name!r} of {owner} holds numbers, but its value {_spelled(code)} has "
                f"the label {labels[code]!r} and looks like a code for a missing value. "
                f"{as_category} instead. To make the value missing, pass "
                f"{advice('na', labels[code])}"
            )
    if is_category is False:
        return None
    # A scale has labels at its ends and perhaps its middle, but not on neighbouring values.
    if len(labelled) > len(unlabelled) and any(
        low in labels and high in labels for low, high in pairwise(codes)
    ):
        raise InputError(
            f"column {name!r} of {owner} has labels for most of its values, but none for "
            f"{_spelled(unlabelled[0])}, so it could be a category or a measurement. {as_category}"
        )
    return None


def missing_codes(words: Iterable[str], labels: Mapping[Code, str], is_text: bool) -> list[Code]:
    """The stored values that the words of `na=` name, by their label or as they are written."""
    codes: list[Code] = []
    for word in words:
        codes += [code if is_text else float(code) for code in labels if labels[code] == word]
        with suppress(ValueError):
            codes.append(word if is_text else float(word))
    return codes


def _coding(codes: Sequence[Code], labels: Mapping[Code, str]) -> Coding:
    """Codes that share a label stay apart, as "Other (7)" and "Other (8)"."""
    names = {code: _spelled(code) for code in codes} | dict(labels)
    uses = Counter(names.values())
    levels = [
        names[code] if uses[names[code]] == 1 else f"{names[code]} ({_spelled(code)})"
        for code in codes
    ]
    return Coding(list(codes), levels)


def _is_missing_code(code: float, label: str, unlabelled: Sequence[float]) -> bool:
    """Judge by the label, or by a customary code outside the range of the unlabelled values."""
    if _NO_ANSWER.search(label):
        return True
    # A label such as "99 or older" describes a measurement.
    if not unlabelled or re.search(rf"(?<![\d.]){re.escape(_spelled(code))}(?![\d.])", label):
        return False
    is_customary = _CUSTOMARY_MISSING_CODE.fullmatch(_spelled(code)) is not None
    return code < 0 <= unlabelled[0] or (is_customary and code > unlabelled[-1] + 1)


def _spelled(code: Code) -> str:
    return str(int(code)) if isinstance(code, float) and code.is_integer() else str(code)
