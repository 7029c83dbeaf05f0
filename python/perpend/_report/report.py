"""Chooses what the report holds, and writes it."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from perpend._base.atomic_write import atomic_write
from perpend._base.errors import InputError, require
from perpend._base.version import __version__
from perpend._diagnostics.diagnosis import diagnose
from perpend._diagnostics.inflation import vif
from perpend._inference.anova import anova
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate
from perpend._inference.instruments import wording
from perpend._inference.instruments.estimate import InstrumentedEstimate
from perpend._inference.instruments.evidence import Evidence
from perpend._report import report_tables
from perpend._report.curve_variable import has_one_variable
from perpend._report.digest import digest
from perpend._report.model_charts import CONFIDENCE, strongest
from perpend._report.plot import prepare
from perpend._report.plot_data import PlotData
from perpend._report.report_page import Picture, Report, report_html
from perpend._table.table import Table

_Part = TypeVar("_Part")

_CAPTIONS = {
    "fit": "The inner band is for the mean response. The outer one should hold most of the rows.",
    "residuals": "A sound model leaves a level band. A bend suggests a missing term, and a funnel "
    "suggests unequal variance.",
    "qq": "Normal errors follow the line. Ends that peel away from it show skew or heavy tails.",
    "scale_location": "A trend that rises or falls means that the variance changes with the mean.",
    "leverage": "The further a row lies beyond a contour, the more the fit would move without it.",
    "coefficients": "Each coefficient is in its own units, so sizes need not be comparable.",
    "added_variable": "The evidence for the column with the largest |t|, dummies aside. The "
    "slope is its coefficient, and should not rest on a few rows.",
    "projection": "The fit is the point of the fitted space nearest to the response, so the "
    "residual stands at a right angle to it.",
}
_NEED_NO_ROWS = ("coefficients", "projection")


def write_report(estimate: Estimate, covariance: Covariance, path: str | os.PathLike[str]) -> None:
    """Write the page atomically: a failure leaves the path as it was."""
    with atomic_write(path) as file:
        file.write(report_html(_ReportBuilder(PlotData(estimate, covariance)).report()).encode())


class _ReportBuilder:
    """Makes each part that the fit allows, and keeps the reason for each that it does not."""

    def __init__(self, data: PlotData) -> None:
        self.data = data
        self.omissions: dict[str, list[str]] = {}
        try:
            data.estimate.rows.in_memory("each of these")
        except InputError as error:
            self.has_rows = False
            self.omissions[str(error)] = ["Residual tests", "Plots of the rows", "Checks"]
        else:
            self.has_rows = True
            # This raises if the data have changed, which `_attempt` would list as an omission.
            _ = data.residuals

    def report(self) -> Report:
        data = self.data
        estimate, covariance = data.estimate, data.covariance
        if isinstance(estimate, InstrumentedEstimate):
            return self._of_instruments(estimate.evidence)
        tables = [("Analysis of variance", partial(anova, estimate, covariance, 2))]
        if len(estimate.rows.encoding.terms) > 1:
            tables.append(("Variance inflation", partial(vif, estimate)))
        if self.has_rows:
            tables.append(("Residual tests", partial(report_tables.residual_tests, data)))
            tables.append(("Influential rows", partial(report_tables.influential_rows, data)))
        return Report(
            digest(estimate, covariance, CONFIDENCE),
            diagnose(estimate, covariance),
            "Terms and residuals",
            self._attempt(tables),
            self._pictures(_CAPTIONS if self.has_rows else _NEED_NO_ROWS),
            self._checks(),
            report_tables.conventions(estimate, covariance),
            self.omissions,
            __version__,
        )

    def _checks(self) -> Table | None:
        makers = [("Checks", partial(report_tables.checks, self.data.estimate))]
        return next(iter(self._attempt(makers)), None) if self.has_rows else None

    def _of_instruments(self, evidence: Evidence) -> Report:
        estimate, covariance = self.data.estimate, self.data.covariance
        reason = "these rest on ordinary least squares, and do not hold for a fit with instruments"
        self.omissions = {reason: ["Findings", "Analysis of variance", "Residual tests", "Checks"]}
        tables = [("Tests of the instruments", partial(wording.table_of_tests, evidence))]
        if len(evidence.strength) == 1:
            tables.append(("Anderson-Rubin", partial(wording.table_of_set, evidence, CONFIDENCE)))
        return Report(
            digest(estimate, covariance, CONFIDENCE),
            None,
            "Instruments",
            self._attempt(tables),
            self._pictures(["coefficients"]),
            None,
            report_tables.conventions(estimate, covariance),
            self.omissions,
            __version__,
        )

    def _pictures(self, kinds: Iterable[str]) -> list[Picture]:
        try:
            require("matplotlib", extra="plot", purpose="drawing")
        except ImportError as error:
            self.omissions[str(error)] = ["Plots"]
            return []
        encoding = self.data.estimate.rows.encoding
        needless = {"added_variable" if has_one_variable(encoding) else "fit"}
        if not encoding.terms:
            needless = {"added_variable", "fit", "projection"}
        if not encoding.names:
            needless.add("coefficients")
        return self._attempt(
            (f"Plot '{kind}'", partial(self._picture, kind))
            for kind in kinds
            if kind not in needless
        )

    def _picture(self, kind: str) -> Picture:
        data = self.data
        column = strongest(data) if kind == "added_variable" else None
        caption = _CAPTIONS[kind]
        if kind == "fit" and data.estimate.absorbed is not None and not data.covariance.classical:
            caption = "The band is for the shape of the curve, and not for its height."
        return Picture(prepare(data, kind, column), caption)

    def _attempt(self, makers: Iterable[tuple[str, Callable[[], _Part]]]) -> list[_Part]:
        parts = []
        for name, make in makers:
            try:
                parts.append(make())
            except InputError as error:
                self.omissions.setdefault(str(error), []).append(name)
        return parts
