"""The `perpend` command. It reports each failure as one line and an exit status."""

import errno
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from perpend._base.errors import PerpendError
from perpend._cli.arguments import build_parser

# Shells report a process that a signal ended as 128 plus the signal's number.
_FAILED, _INTERRUPTED, _PIPE_CLOSED = 1, 130, 141

_PYTHON_OPTION = re.compile(r"\b(missing|collinear|weight_kind|cov)=['\"](\w+)['\"]")
_IV_CALL = re.compile(r"perpend\.iv\((.*), data\)")
_PANEL_OPTION = re.compile(r"(?<=add )(time|unit)=")
_FILE_OPTION = re.compile(r"File\(path, \w+=.*?\) or (?=--)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if sys.stdout is None:
        _say("error", "standard output is closed")
        return _FAILED
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), _noting_interrupts() as interrupts:
        warnings.showwarning = _show_warning
        try:
            return _run(argv)
        except (Exception, KeyboardInterrupt) as error:
            # A library may catch the interrupt and raise an error of its own.
            message, status = ("interrupted", _INTERRUPTED) if interrupts else _explain(error)
            _say("error", message)
            _discard_unwritable_output()
            return status


def _run(argv: Sequence[str] | None) -> int:
    try:
        arguments = build_parser().parse_args(argv)
    except SystemExit as done:
        sys.stdout.flush()
        return int(done.code or 0)
    if arguments.command == "fit":
        from perpend._cli.fitting import fit

        fit(arguments)
    elif arguments.command == "rolling":
        from perpend._cli.windows import rolling

        rolling(arguments)
    elif arguments.command == "predict":
        from perpend._cli.predicting import predict

        predict(arguments)
    else:
        from perpend._cli.demo import show_stack_loss, time_large_fit

        show_stack_loss()
        time_large_fit()
    sys.stdout.flush()
    return 0


@contextmanager
def _noting_interrupts() -> Iterator[list[int]]:
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    # Shells start background jobs with SIGINT ignored, and it must stay ignored.
    signal.signal(signal.SIGINT, before if before is signal.SIG_IGN else interrupt)
    try:
        yield received
    finally:
        signal.signal(signal.SIGINT, before)


def _explain(error: BaseException) -> tuple[str, int]:
    if _is_closed_pipe(error):
        return "the output was closed before all of it was written", _PIPE_CLOSED
    if isinstance(error, OSError) and error.strerror:
        place = "" if error.filename is None else f"{error.filename}: "
        return place + error.strerror, _FAILED
    if isinstance(error, MemoryError):
        return str(error) or "out of memory", _FAILED
    if isinstance(error, PerpendError | ImportError | TypeError):
        return str(error), _FAILED
    return f"{type(error).__name__}: {error}", _FAILED


def _is_closed_pipe(error: BaseException) -> bool:
    # Windows reports a write to one as an invalid argument.
    if os.name == "nt" and isinstance(error, OSError) and error.filename is None:
        return error.errno in (errno.EINVAL, errno.EPIPE)
    return isinstance(error, BrokenPipeError)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", str(message))


def _say(kind: str, message: str) -> None:
    """Write one line to standard error, with Python options respelled as flags."""
    message = _FILE_OPTION.sub("", message).replace("as ols does with", "with")
    message = _PYTHON_OPTION.sub(lambda m: f"--{m[1].replace('_', '-')} {m[2]}", message)
    message = _PANEL_OPTION.sub(r"--\1", message)
    message = message.replace("perpend.DriscollKraay(time)", "--cov DriscollKraay")
    message = _IV_CALL.sub(r"\1", message)
    # A value from a file may hold line breaks, or terminal control codes.
    line = "".join(c if c.isprintable() else " " for c in message)
    with suppress(OSError):
        print(f"perpend: {kind}: {line}", file=sys.stderr)


def _discard_unwritable_output() -> None:
    """Drop output that cannot be flushed, or Python would retry at exit and print an error."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
