"""Turns the flags that choose a covariance into what ``cov=`` takes."""

from argparse import Namespace

from perpend._base.errors import InputError
from perpend._inference.covariance.clustered import Cluster
from perpend._inference.covariance.driscoll_kraay import DriscollKraay
from perpend._inference.covariance.hac import HAC
from perpend._inference.covariance.kinds import Cov

#: The flags that only some covariances take, with those covariances.
_TAKEN_BY = {"lags": ("HAC", "DriscollKraay"), "time": ("HAC", "DriscollKraay"), "unit": ("HAC",)}


def chosen_covariance(arguments: Namespace) -> Cov:
    """The covariance that the flags ask for. A flag that would have no effect is an error."""
    name = arguments.cov
    for flag, names in _TAKEN_BY.items():
        if getattr(arguments, flag) is not None and name not in names:
            choices = " or ".join(f"--cov {each}" for each in names)
            raise InputError(f"--{flag} is for {choices}: add that, or leave --{flag} out")
    if arguments.cluster:
        return _clustered(arguments.cluster, name)
    if name == "HAC":
        return HAC(arguments.lags, time=arguments.time, unit=arguments.unit)
    if name == "DriscollKraay":
        if arguments.time is None:
            raise InputError("--cov DriscollKraay needs the period of each row: add --time COLUMN")
        return DriscollKraay(arguments.time, arguments.lags)
    return name or "classical"


def _clustered(columns: list[str], name: str | None) -> Cluster:
    if name is not None:
        raise InputError("--cluster and --cov each choose the covariance: give only one")
    if len(columns) > 2:
        raise InputError("errors are clustered in one way or two: give --cluster at most twice")
    return Cluster(*columns)
