"""The command ``perpend fit``."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from perpend._api.fit import Fit
from perpend._api.instrumented_fit import InstrumentedFit
from perpend._api.iv import iv
from perpend._api.ols import ols
from perpend._base.errors import InputError
from perpend._cli.answers import answers, asks_for_answers
from perpend._cli.arguments import DEFAULT_LEVEL
from perpend._cli.covariances import chosen_covariance
from perpend._cli.paths import check_outputs, data_file, standard_output
from perpend._formula.bracket import find_bracket
from perpend._report.fit_dict import describe_rows, describe_test
from perpend._table.table import Table

Result = TypeVar("Result")


def fit(arguments: Namespace) -> None:
    """Fit, write the files that were asked for, and then print."""
    _check_output_flags(arguments)
    check_order(arguments)
    resampling = _bootstrap_options(arguments)
    instrumented = find_bracket(arguments.formula) is not None
    job = partial(
        iv if instrumented else ols,
        arguments.formula,
        data_file(arguments),
        weights=arguments.weights,
        weight_kind=arguments.weight_kind,
        cov=chosen_covariance(arguments),
        missing=arguments.missing,
        collinear=arguments.collinear,
        threads=arguments.threads,
        progress=not arguments.no_progress,
        **_options_of_ols(arguments, instrumented),
    )
    check_outputs({"--save": arguments.save, "--report": arguments.report}, arguments.data)
    result = without_variables(job)
    tests = {text: result.bootstrap(text, **resampling) for text in arguments.bootstrap}
    tables = answers(result, arguments)
    of_instruments = cast(InstrumentedFit, result).instrument_tests() if instrumented else None
    if arguments.save is not None:
        result.save(arguments.save, effects=not arguments.no_effects)
    if arguments.report is not None:
        result.report(arguments.report)
    if arguments.json:
        text = _as_json(result, tests, of_instruments, tables)
    else:
        parts: list[object] = [result.summary(arguments.level or DEFAULT_LEVEL)]
        parts += [f"Test of {hypothesis}\n  {test}" for hypothesis, test in tests.items()]
        parts += [] if of_instruments is None else [of_instruments]
        text = "\n\n".join(map(str, [*parts, *(table for _, _, table in tables)]))
    with standard_output() as output:
        output.write(f"{text}\n".encode(sys.stdout.encoding, "backslashreplace"))


def _check_output_flags(arguments: Namespace) -> None:
    json_has_intervals = arguments.bootstrap or asks_for_answers(arguments)
    if arguments.json and arguments.level and not json_has_intervals:
        raise InputError("--level is for the summary, which --json replaces: give only one")
    if arguments.no_effects and arguments.save is None:
        raise InputError("--no-effects is for the saved model: add --save, or leave it out")


def _as_json(
    result: Fit,
    tests: dict[str, Any],
    of_instruments: Table | None,
    tables: list[tuple[str, str, Table]],
) -> str:
    members = result.to_dict()
    if tests:
        members["bootstrap"] = {text: describe_test(test) for text, test in tests.items()}
    if of_instruments is not None:
        members["instrument_tests"] = describe_rows(of_instruments)
    for flag, asked, table in tables:
        members.setdefault(flag, {})[asked] = table.to_dict()
    return json.dumps(members, indent=2, allow_nan=False)


def _number_or_name(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def check_order(arguments: Namespace) -> None:
    """Refuse a formula in the place of the file."""
    if "~" in arguments.data and "~" not in arguments.formula:
        example = f"perpend {arguments.command} data.csv 'y ~ x'"
        raise InputError(f"the file comes before the formula, as in: {example}")


def _options_of_ols(arguments: Namespace, instrumented: bool) -> dict[str, Any]:
    """The keywords that `iv` lacks. With instruments, their flags are refused."""
    options = {"sigma": _number_or_name(arguments.sigma), "constraints": arguments.constraints}
    ends = {"lower": arguments.lower, "upper": arguments.upper}
    if not instrumented:
        is_bounded = any(end is not None for end in ends.values())
        return options | {"bounds": tuple(ends.values()) if is_bounded else None}
    for flag, value in (options | ends | {"bootstrap": arguments.bootstrap or None}).items():
        if value is not None:
            raise InputError(f"--{flag} does not apply to a formula with instruments: leave it out")
    return {}


def _bootstrap_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords for `Fit.bootstrap`. Flags that cannot work are refused before the fit."""
    for flag in ("draws", "seed"):
        if getattr(arguments, flag) is not None and not arguments.bootstrap:
            raise InputError(f"--{flag} is for --bootstrap: add that, or leave --{flag} out")
    if arguments.bootstrap and not (arguments.cluster or str(arguments.cov).startswith("HC")):
        raise InputError(
            "--bootstrap resamples clusters, or the rows of an HC fit: give --cluster COLUMN, or "
            "--cov HC1"
        )
    given = {flag: getattr(arguments, flag) for flag in ("draws", "seed", "level")}
    return {flag: value for flag, value in given.items() if value is not None}


def without_variables(job: Callable[[], Result]) -> Result:
    """Run the fit from an empty namespace, since a formula can see its caller's variables."""
    # The code is compiled first: after Ctrl-C inside `eval` of a string, Python kills itself with
    # SIGINT at exit, even if the interrupt was handled.
    result: Result = eval(compile("job()", "<command>", "eval"), {"__builtins__": {"job": job}})
    return result
