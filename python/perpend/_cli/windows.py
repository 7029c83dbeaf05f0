"""The command ``perpend rolling``."""

import re
from argparse import Namespace
from datetime import timedelta
from functools import partial

from perpend._api.many.fits import labelled_table
from perpend._api.many.rolling import ols_rolling
from perpend._base.errors import InputError
from perpend._cli.fitting import check_order, without_variables
from perpend._cli.paths import check_outputs, data_file, standard_output

_UNITS = {"w": "weeks", "d": "days", "h": "hours", "min": "minutes", "s": "seconds"}
_UNITS |= {"ms": "milliseconds", "us": "microseconds"}


def rolling(arguments: Namespace) -> None:
    """Write a line of CSV for the window of each row."""
    check_order(arguments)
    window = _read_window(arguments.window)
    if isinstance(window, timedelta) and arguments.on is None:
        raise InputError("a window of time needs each row's time: add --on COLUMN")
    job = partial(
        ols_rolling,
        arguments.formula,
        data_file(arguments),
        window=window,
        min_rows=arguments.min_rows,
        on=arguments.on,
        by=arguments.by or None,
        weights=arguments.weights,
        weight_kind=arguments.weight_kind,
        missing=arguments.missing,
        threads=arguments.threads,
        progress=not arguments.no_progress,
    )
    check_outputs({"--output": arguments.output}, arguments.data)
    fits = without_variables(job)
    columns = {name: getattr(fits, name) for name in ("status", "nobs", "r2", "sigma")}
    for member, values in ("coef", fits.coef), ("se", fits.se):
        columns |= {f"{member}_{name}": values[:, j] for j, name in enumerate(fits.names)}
    table = labelled_table(fits._fit_set.labels(), columns)
    if (text := table.to_csv(arguments.output)) is not None:
        with standard_output() as output:
            output.write(text.encode())


def _read_window(text: str) -> int | timedelta | None:
    if text == "all":
        return None
    found = re.fullmatch(r"(\d{1,8}) ?([a-z]*)", text.lower(), re.ASCII)
    if found is None or found[2] not in ("", *_UNITS):
        raise InputError(
            f"--window must be a number of rows, 'all', or a duration such as 30d, not {text!r}: "
            f"the units are {', '.join(_UNITS)}"
        )
    return timedelta(**{_UNITS[found[2]]: int(found[1])}) if found[2] else int(found[1])
