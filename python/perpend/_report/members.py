"""A fit as plain data."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from perpend._table.json import json_ready

if TYPE_CHECKING:
    from perpend._api.fit import Fit

_MEMBERS = (
    *("names", "coef", "se", "t", "p", "vcov"),
    *("nobs", "rank", "df_model", "df_resid", "aliased"),
    *("sigma", "sigma_mle", "rss", "ess", "tss", "r2", "adj_r2"),
    *("loglik", "aic", "bic", "condition_number"),
)


def members_of(fit: Fit) -> dict[str, Any]:
    """The members that need no rows. ``summary`` holds the words that go with the numbers."""
    digest = fit.summary().digest
    members = {name: getattr(fit, name) for name in _MEMBERS}
    members["conf_int"] = fit.conf_int()
    members["f_test"] = asdict(fit.f_test)
    members["summary"] = {
        "title": digest.title,
        **{name.lower(): fact for name, fact in digest.setup.items()},
        "notes": digest.notes,
    }
    return {name: json_ready(value) for name, value in members.items()}
