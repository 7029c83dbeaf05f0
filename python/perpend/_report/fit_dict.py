"""A fit as plain data."""

from dataclasses import asdict
from typing import Any, Protocol

from perpend._base.arrays import Floats
from perpend._inference.distributions import Test
from perpend._report.summary import Summary
from perpend._table.json import json_ready
from perpend._table.table import Table

_MEMBERS = (
    *("names", "coef", "se", "t", "p", "vcov"),
    *("nobs", "rank", "df_model", "df_resid", "aliased"),
    *("sigma", "sigma_mle", "rss", "ess", "tss", "r2", "adj_r2"),
    *("loglik", "aic", "bic", "condition_number"),
)


class _Fit(Protocol):
    """A `Fit`, which also has each attribute in `_MEMBERS`."""

    @property
    def f_test(self) -> Test: ...
    @property
    def goodness_of_fit(self) -> Test: ...
    @property
    def r2_within(self) -> float: ...
    @property
    def absorbed(self) -> Table: ...
    @property
    def active(self) -> tuple[str, ...]: ...
    def conf_int(self) -> Floats: ...
    def summary(self) -> Summary: ...


def describe_test(test: Test) -> dict[str, Any]:
    """The fields that a test has, as strict JSON."""
    return {name: json_ready(each) for name, each in asdict(test).items() if each is not None}


def describe_rows(table: Table) -> dict[str, Any]:
    """Each row of a table under its label, as strict JSON."""
    return {
        str(name): {column: json_ready(table[column][row]) for column in table.columns}
        for row, name in enumerate(table.index)
    }


def fit_dict(fit: _Fit) -> dict[str, Any]:
    """The attributes that need no rows, with the summary's title and notes under ``summary``."""
    digest = fit.summary().digest
    members = {name: getattr(fit, name) for name in _MEMBERS}
    members["conf_int"] = fit.conf_int()
    members["f_test"] = describe_test(fit.f_test)
    if digest.goodness_of_fit:
        members["goodness_of_fit"] = describe_test(fit.goodness_of_fit)
    if len((sets := fit.absorbed).index):
        members["r2_within"] = fit.r2_within
        members["absorbed"] = describe_rows(sets)
    if "Active" in digest.setup:
        members["active"] = fit.active
    members["summary"] = {
        "title": digest.title,
        **{name.lower(): fact for name, fact in digest.setup.items()},
        "notes": digest.notes,
    }
    return {name: json_ready(value) for name, value in members.items()}
