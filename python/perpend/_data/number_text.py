"""What text looks like a number, in any locale or spreadsheet."""

import re
from functools import cache

_SPACES = " \u00a0\u202f\u2009"
_CURRENCIES = "$¢£¤¥֏؋৳฿៛\u20a0-\u20c0﷼＄￠￡￥￦"
_SIGN = f"[{_SPACES}]?(?:[%‰]|[A-Z]{{0,2}}[{_CURRENCIES}])?[{_SPACES}]?"
_DIGITS = (
    rf"(?:\d+(?:[,'’{_SPACES}]\d{{2,3}})*(?:\.\d*)?|\d+(?:[.'’{_SPACES}]\d{{3}})*,\d*"
    rf"|\d+(?:\.\d{{3}})+|[.,]\d+)(?:[eE][-+−]?\d+)?"
)
#: A number with any separators, signs, brackets, currency sign or percent sign.
NUMERIC = rf"\(?[-+−]?{_SIGN}[-+−]?{_DIGITS}{_SIGN}\)?-?"
#: A number that Python reads. It also reads 1_2 as twelve, which nobody means in a table.
PLAIN = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
#: Bounds such as <5, digits with stray separators, money such as $5k, and Fortran's 1.5D+02.
MISWRITTEN = (
    r"[-+−(<>≤≥]?[$€£¥]?\s?[-+]?[.,]?\d[\d.,'\s]*[%$€£)]?"
    rf"|[-+−]?[{_CURRENCIES}]\s?{_DIGITS}\s?/?[A-Za-z]{{1,8}}"
    r"|[-+]?\d*\.\d+[dD][-+]\d+"
)
_WORD = r"(?:°\s?)?[^\W\d_]{1,12}[\d²³]?\.?"
#: A letter right after digits is more often a label, as in 3B, unless it is a common unit.
_UNIT = (
    rf"(?!(?:st|nd|rd|th|[^\W\dghkKlLmMsVW])$)\s?"
    rf"(?:(?:{_WORD}|[%{_CURRENCIES}])(?:(?:/| per )\d*{_WORD}){{0,2}}|/{_WORD}|[°\"′″])"
)
_CLOCK = r"(?:-?\d+ days?,? \+?)?\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s?[AaPp]\.?[Mm]\.?)?"
#: An amount with a unit, such as 10 mg or USD 100, or a clock time.
MEASURE = rf"[-+−]?{_DIGITS}{_UNIT}|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)\s?-?{_DIGITS}|{_CLOCK}"
#: Longer text is no number that a person wrote, and is slow to match.
LONGEST = 100


@cache
def _numeric() -> re.Pattern[str]:
    return re.compile(NUMERIC, re.ASCII)


def looks_numeric(text: str) -> bool:
    """Whether a reader would take the text for a number, such as 1.234,5 or $1,200 or 12%."""
    return len(text) <= LONGEST and _numeric().fullmatch(text) is not None
