"""Brings the model in an older file up to the current format, one version at a time."""

from collections.abc import Callable
from typing import Any


def _from_version_1(model: dict[str, Any]) -> dict[str, Any]:
    covariance = model.get("covariance")
    if isinstance(covariance, dict) and "own_effects" in covariance:
        # These were the directions whose clustered errors were printed with a caveat.
        covariance = covariance | {"unmeasured": covariance["own_effects"], "clusters": {}}
        model = model | {"covariance": covariance}
    design = model.get("design")
    if isinstance(design, dict) and design.get("formula") is not None:
        model = model | {"design": design | {"rules": "0.2"}}
    return model | {"absorbed": None}


#: The step from each version to the next, starting with version 1.
_STEPS: tuple[Callable[[dict[str, Any]], dict[str, Any]], ...] = (_from_version_1,)
VERSION = len(_STEPS) + 1


def migrate(model: dict[str, Any], version: int) -> dict[str, Any]:
    """The model as the current version would hold it."""
    for step in _STEPS[version - 1 :]:
        model = step(model)
    return model
