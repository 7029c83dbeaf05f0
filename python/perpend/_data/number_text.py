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
#: Longer text is no number that a person wrote, and is slow to match.
LONGEST = 100


@cache
def _numeric() -> re.Pattern[str]:
    return re.compile(NUMERIC, re.ASCII)


def looks_numeric(text: str) -> bool:
    """Whether a reader would take the text for a number, such as 1.234,5 or $1,200 or 12%."""
    return len(text) <= LONGEST and _numeric().fullmatch(text) is not None
