"""Turns the flags that choose a covariance into what ``cov=`` takes."""

from argparse import Namespace
from typing import Any

from perpend._base.errors import InputError
from perpend._inference.covariance.clustered import Cluster
from perpend._inference.covariance.driscoll_kraay import DriscollKraay
from perpend._inference.covariance.hac import HAC
from perpend._inference.covariance.kinds import Cov

_CLUSTERED = ("CR1", "CR2", "CR3")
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
        return _clustered(arguments.cluster, name or "CR1")
    if name == "HAC":
        return HAC(arguments.lags, time=arguments.time, unit=arguments.unit)
    if name == "DriscollKraay":
        if arguments.time is None:
            raise InputError("--cov DriscollKraay needs the period of each row: add --time COLUMN")
        return DriscollKraay(arguments.time, arguments.lags)
    if name in _CLUSTERED:
        raise InputError(f"--cov {name} needs the cluster of each row: add --cluster COLUMN")
    return name or "classical"


def _clustered(columns: list[str], kind: Any) -> Cluster:
    if kind not in _CLUSTERED:
        raise InputError(
            f"--cluster and --cov {kind} each choose the covariance: give only one, or choose "
            "among CR1, CR2 and CR3"
        )
    if len(columns) > 2:
        raise InputError("errors are clustered in one way or two: give --cluster at most twice")
    return Cluster(*columns, kind=kind)
