"""The commands and their options."""

import argparse
from collections.abc import Callable
from typing import NoReturn, TypeAlias

import perpend
from perpend._base.wording import counted
from perpend._engine.settings import machine

#: The `add_argument` of a group of options.
_Add: TypeAlias = Callable[..., object]

DEFAULT_LEVEL = 0.95
_LEVEL = f"of the intervals (default: {DEFAULT_LEVEL})"
_DATA = "a CSV, TSV, Parquet, Excel, Stata or SPSS file, a folder, or a quoted glob"
_COVARIANCES = ["classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "CR3"]
_COVARIANCES += ["HAC", "DriscollKraay"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"perpend: error: {message} (see '{self.prog} --help')\n")


def build_parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""
    parser = _Parser(prog="perpend", description=perpend.__doc__, allow_abbrev=False)
    instruction_set, threads = machine()
    runs_on = f"{instruction_set}, {counted(threads, 'thread')}"
    parser.add_argument(
        "--version", action="version", version=f"perpend {perpend.__version__} ({runs_on})"
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose, add_options in (
        ("fit", "fit a formula to a file, and print the summary", _add_fit_options),
        ("rolling", "fit the window that ends at each row, and write CSV", _add_rolling_options),
        ("predict", "apply a saved model to a file, and write CSV", _add_predict_options),
        ("demo", "fit a real data set, then time a fit of a million rows", None),
    ):
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if add_options:
            add_options(command)
            _add_file_options(command)
    return parser


def _add_fit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument(
        "formula",
        metavar="FORMULA",
        help="such as 'log(y) ~ x * C(g) | firm', or with instruments 'y ~ x + [d ~ z]'",
    )
    _add_model_options(parser.add_argument_group("model").add_argument)
    _add_answer_options(parser.add_argument_group("answers, each repeatable").add_argument)
    _add_bootstrap_options(parser.add_argument_group("wild bootstrap").add_argument)
    _add_result_options(parser.add_argument_group("output").add_argument)


def _add_model_options(add: _Add) -> None:
    _add_shared_options(add)
    add(
        "--cov",
        choices=_COVARIANCES,
        type=_covariance_name,
        help="the covariance (default: classical, or CR1 with --cluster)",
    )
    add("--lags", type=int, metavar="N", help="the last lag of --cov HAC or DriscollKraay")
    add("--time", metavar="COLUMN", help="the times that those lags follow")
    add("--unit", metavar="COLUMN", help="the units of a panel, for --cov HAC")
    add(
        "--cluster",
        action="append",
        default=[],
        metavar="COLUMN",
        help="cluster the errors; give it twice for two ways",
    )
    add("--sigma", metavar="COLUMN", help="each row's known error, or one number for all")
    add(
        "--collinear",
        choices=["drop", "min_norm", "raise"],
        default="drop",
        help="what to do with dependent columns (default: drop)",
    )
    add("--constraints", metavar="TEXT", help="such as 'a + b = 1, c >= 0'")
    add("--lower", type=float, metavar="NUMBER", help="a lower bound for every slope, such as 0")
    add("--upper", type=float, metavar="NUMBER", help="an upper bound for every slope")


def _add_answer_options(add: _Add) -> None:
    for flag, metavar, meaning in (
        ("--means", "VARIABLE", "adjusted means by level; 'g | h' gives them within h"),
        ("--pairwise", "VARIABLE", "their differences, by Tukey's method"),
        ("--slopes", "VARIABLE", "the mean derivative; 'x | g' gives it for each level of g"),
        ("--delta", "FUNCTION", "a function of the coefficients, such as 'a / b'"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=meaning)


def _add_bootstrap_options(add: _Add) -> None:
    add(
        "--bootstrap",
        action="append",
        default=[],
        metavar="HYPOTHESIS",
        help="such as 'x = 0'; needs --cluster or an HC covariance; repeatable",
    )
    add("--draws", type=int, metavar="N", help="the number of samples (default: 9999)")
    add("--seed", type=int, metavar="N", help="of the random weights (default: 0)")


def _add_result_options(add: _Add) -> None:
    add("--level", type=_level, metavar="SHARE", help=_LEVEL)
    add("--json", action="store_true", help="print the results as JSON, in place of the summary")
    add("--report", metavar="FILE", help="write a report as one HTML page")
    add("--save", metavar="FILE", help="save the model, for perpend predict")
    add("--no-effects", action="store_true", help="leave absorbed effects out of the saved model")
    add("--no-progress", action="store_true", help="show no progress bar")


def _add_rolling_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("formula", metavar="FORMULA", help="such as 'ret ~ market'")
    add = parser.add_argument_group("windows").add_argument
    add("--window", required=True, metavar="LENGTH", help="rows, a duration such as 30d, or 'all'")
    add("--min-rows", type=int, metavar="N", help="the fewest complete rows that give a fit")
    add("--on", metavar="COLUMN", help="the times or numbers that order the rows")
    add("--by", action="append", metavar="COLUMN", help="groups with their own windows; repeatable")
    _add_shared_options(parser.add_argument_group("model").add_argument)
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="FILE", help="write here, in place of standard output")
    add("--no-progress", action="store_true", help="show no progress bar")


def _add_shared_options(add: _Add) -> None:
    """The options of every command that fits."""
    add("--weights", metavar="COLUMN", help="non-negative weights")
    add(
        "--weight-kind",
        choices=["precision", "frequency"],
        default="precision",
        help="inverse variances (the default), or counts of repeats",
    )
    add(
        "--missing",
        choices=["raise", "drop"],
        default="raise",
        help="stop at a missing value (the default), or drop its row",
    )
    add("--threads", type=int, metavar="N", help="for the solver (default: see perpend --version)")


def _add_predict_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from perpend fit --save, or from Fit.save")
    add("data", metavar="DATA", help=_DATA)
    add("-o", "--output", metavar="FILE", help="write here, in place of standard output")
    add("--intervals", action="store_true", help="add intervals for the mean and a new response")
    add("--level", type=_level, metavar="SHARE", help=_LEVEL)
    add(
        "--weights",
        metavar="COLUMN",
        help="or one number: the new rows' weights, for the intervals of a weighted model",
    )
    add("--sigma", metavar="COLUMN", help="or one number: the new rows' known errors, likewise")


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading DATA").add_argument
    add("--delimiter", metavar="CHAR", help="between fields, or 'tab' (default: recognised)")
    add("--decimal", metavar="CHAR", help="the decimal mark, '.' or ','")
    add("--thousands", metavar="CHAR", help="between groups of digits")
    add("--encoding", metavar="NAME", help="such as cp1252 (default: utf-8)")
    add("--skip", type=int, metavar="N", help="lines above the header (default: recognised)")
    add("--na", action="append", default=[], metavar="WORD", help="means missing; repeatable")
    add(
        "--text",
        action="append",
        default=[],
        metavar="COLUMN",
        help="categories, as written; repeatable",
    )
    add("--date-format", metavar="FORMAT", help="how dates are written, such as %%d/%%m/%%Y")
    add(
        "--skip-after-header",
        type=int,
        default=0,
        metavar="N",
        help="rows between the header and the data",
    )
    add("--rows", type=int, metavar="N", help="read only the first N data rows")
    add("--sheet", metavar="NAME", help="of a workbook in which several sheets hold data")


def _covariance_name(text: str) -> str:
    names = {name.lower(): name for name in _COVARIANCES} | {"dk": "DriscollKraay"}
    return names.get(text.lower().replace("-", ""), text)


def _level(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must lie between 0 and 1, as 0.95 does, not {text!r}")
