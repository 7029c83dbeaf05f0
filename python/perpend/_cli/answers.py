"""The flags of ``perpend fit`` that ask for means, comparisons, slopes and other functions."""

from argparse import Namespace
from collections.abc import Callable

from perpend._api.fit import Fit
from perpend._cli.arguments import DEFAULT_LEVEL
from perpend._table.table import Table

_OF_A_VARIABLE: dict[str, Callable[..., Table]] = {
    "means": Fit.means,
    "pairwise": Fit.pairwise,
    "slopes": Fit.slopes,
}


def asks_for_answers(arguments: Namespace) -> bool:
    """Whether any of the flags is given."""
    return any(getattr(arguments, flag) for flag in (*_OF_A_VARIABLE, "delta"))


def answers(fit: Fit, arguments: Namespace) -> list[tuple[str, str, Table]]:
    """Each flag with its text and its table. In "g | h", the variable h is `by`."""
    found, level = [], arguments.level or DEFAULT_LEVEL
    for flag, member in _OF_A_VARIABLE.items():
        for text in getattr(arguments, flag):
            variable, _, by = text.partition("|")
            found.append(
                (flag, text, member(fit, variable.strip(), by.strip() or None, level=level))
            )
    return found + [("delta", text, fit.delta(text, level)) for text in arguments.delta]
