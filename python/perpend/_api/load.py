"""Opens a saved model or accumulator."""

import os
import stat
from typing import Any

from perpend._api.accumulator import read_accumulator
from perpend._api.fit import Fit
from perpend._api.instrumented_fit import InstrumentedFit
from perpend._base.checks import file_name
from perpend._base.errors import InputError
from perpend._storage.envelope import MODEL, check_bytes, unseal
from perpend._storage.reading import read_model


def load(path: str | os.PathLike[str]) -> Any:
    """Open what `Fit.save` or `Accumulator.save` wrote, in this release or an earlier one.

    No code from the file is run. A fit gives the summary, contrasts, tests and predictions that
    it gave before, and refuses whatever needs the fitted rows, such as `Fit.residuals`. An
    accumulator goes on taking rows.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    Fit or Accumulator
        Whichever was saved.

    Raises
    ------
    InputError
        If the file cannot be read, is damaged, is larger than 1 GiB or comes from a newer format.
    """
    name = file_name(path)
    contents = _contents(name)
    try:
        kind, saved = unseal(contents, name)
        if kind is not MODEL:
            return read_accumulator(saved)
        return (InstrumentedFit if "instruments" in saved else Fit)(*read_model(saved))
    except InputError:
        raise
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(
            f"{name} is damaged, or is not a saved model ({error}): restore it from a copy, or "
            "fit and save again"
        ) from error


def _contents(name: str) -> bytes:
    try:
        status = os.stat(name)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{name} is not a regular file: give a file that Fit.save wrote")
        check_bytes(status.st_size, name)
        with open(name, "rb") as stream:
            return stream.read(status.st_size)
    except OSError as error:
        raise InputError(f"{name} cannot be read ({error.strerror}): check the path") from error
