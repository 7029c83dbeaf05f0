"""The command ``perpend fit``."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from perpend._api.fit import Fit
from perpend._api.ols import ols
from perpend._base.errors import InputError
from perpend._cli.paths import check_outputs, data_file, standard_output
from perpend._inference.covariance.clustered import Cluster
from perpend._inference.covariance.hac import HAC
from perpend._inference.covariance.kinds import Cov


def fit(arguments: Namespace) -> None:
    """Fit, write the files that were asked for, and then print."""
    if arguments.json and arguments.level:
        raise InputError("--level is for the summary, which --json replaces: give only one")
    if arguments.no_effects and arguments.save is None:
        raise InputError("--no-effects is for the saved model: add --save, or leave it out")
    if "~" in arguments.data and "~" not in arguments.formula:
        raise InputError("the file comes before the formula, as in: perpend fit data.csv 'y ~ x'")
    job = partial(
        ols,
        arguments.formula,
        data_file(arguments),
        weights=arguments.weights,
        weight_kind=arguments.weight_kind,
        sigma=arguments.sigma,
        cov=_covariance(arguments),
        missing=arguments.missing,
        collinear=arguments.collinear,
        constraints=arguments.constraints,
        threads=arguments.threads,
        progress=not arguments.no_progress,
    )
    check_outputs({"--save": arguments.save, "--report": arguments.report}, arguments.data)
    result = _without_variables(job)
    if arguments.save is not None:
        result.save(arguments.save, effects=not arguments.no_effects)
    if arguments.report is not None:
        result.report(arguments.report)
    if arguments.json:
        text = json.dumps(result.to_dict(), indent=2, allow_nan=False)
    else:
        text = str(result.summary(arguments.level or 0.95))
    with standard_output() as output:
        output.write(f"{text}\n".encode(sys.stdout.encoding, "backslashreplace"))


def _covariance(arguments: Namespace) -> Cov:
    if arguments.lags is not None and arguments.cov != "HAC":
        raise InputError("--lags is for --cov HAC: add that, or leave --lags out")
    if not arguments.cluster:
        return HAC(arguments.lags) if arguments.cov == "HAC" else arguments.cov or "classical"
    if arguments.cov is not None:
        raise InputError("--cluster and --cov each choose the covariance: give only one")
    if len(arguments.cluster) > 2:
        raise InputError("errors are clustered in one way or two: give --cluster at most twice")
    return Cluster(*arguments.cluster)


def _without_variables(job: Callable[[], Fit]) -> Fit:
    """Run the fit from an empty namespace, since a formula can see its caller's variables."""
    # The code is compiled first: after Ctrl-C inside `eval` of a string, Python kills itself with
    # SIGINT at exit, even if the interrupt was handled.
    result: Fit = eval(compile("job()", "<command>", "eval"), {"__builtins__": {"job": job}})
    return result
