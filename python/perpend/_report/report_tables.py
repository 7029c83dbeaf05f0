"""The report's tables: residual tests, checks, influential rows and conventions."""

import math
from collections.abc import Callable
from functools import partial

from perpend._base.errors import LeverageLimitError
from perpend._diagnostics import serial, shape, variance
from perpend._diagnostics.refit import for_tests
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test, chi2_test
from perpend._inference.estimate import Estimate
from perpend._inference.verify import verify
from perpend._report.known_errors import error_conventions
from perpend._report.plot_data import PlotData, largest
from perpend._table.table import Table

_INFLUENTIAL_ROWS = 5
_FREQUENCY = (
    "A row counts as many times as its weight. Leverage and the deletion measures are those of "
    "one repeat."
)
_ABSORBED = (
    "The fit is the model with a dummy for each level, and its rank, R² and leverage count them. "
    "The within R², the variance inflation, the condition number and the projection are of what "
    "the effects leave. Residual tests and plots leave singletons out."
)
_PRECISION = (
    "A row's variance is σ² over its weight, and every diagnostic respects that. The likelihood "
    "includes ½ Σ log w."
)
_WITH_INSTRUMENTS = {
    "Residuals and R²": "They use the endogenous columns themselves, and not their fits.",
    "Instruments": "Tests use the fit's covariance. The first-stage F tests the instruments given "
    "the exogenous columns, the test of endogeneity is Wu and Hausman's, and that of "
    "overidentification is Sargan's or, if robust, Hansen's.",
    "Condition number": "Of the exogenous columns and the first stages' fits, each of unit length.",
    "NaN": "The value is undefined, or does not apply.",
}


def residual_tests(data: PlotData) -> Table:
    """One test for each assumption."""
    estimate = for_tests(data.estimate, "each residual test")
    breusch_pagan = partial(variance.breusch_pagan, estimate, koenker=True)
    tests = {
        "RESET": ("linearity", shape.reset(estimate)),
        "Breusch-Pagan": ("equal variance", _test_or_nan(breusch_pagan)),
        "Durbin-Watson": ("independence", serial.durbin_watson(estimate, "two-sided")),
        "Jarque-Bera": ("normality", _test_or_nan(partial(shape.jarque_bera, estimate))),
    }
    reasons = [f"{name} is NaN: {test.reason}." for name, (_, test) in tests.items() if test.reason]
    return Table(
        {
            "checks": [assumption for assumption, _ in tests.values()],
            "statistic": [test.statistic for _, test in tests.values()],
            "p": [test.p for _, test in tests.values()],
        },
        index=list(tests),
        title="Residual tests",
        notes=[
            "With many rows, a trifling fault gives a small p, so the findings also weigh its "
            "size. Durbin-Watson depends on the order of the rows.",
            *reasons,
        ],
        kinds={"statistic": "rough"},
    )


def _test_or_nan(run: Callable[[], Test]) -> Test:
    """The test, or NaN with the reason if it needs a leverage that is out of reach."""
    try:
        return run()
    except LeverageLimitError as error:
        return chi2_test(math.nan, 0, str(error))


def checks(estimate: Estimate) -> Table:
    """The table of `verify`, with only each identity's error and status."""
    estimate.require_ordinary("verify")
    table = verify(estimate)
    columns = {name: table[name] for name in ("error", "status")}
    return Table(
        columns,
        index=table.index,
        title=table.title,
        notes=table.notes,
        kinds={"error": "rough"},
        blanks={"error": ~table["applies"]},
    )


def influential_rows(data: PlotData) -> Table:
    """The rows with the largest Cook's distance."""
    standardized, distances = data.standardized, data.measure("cooks_distance")
    rows = largest(distances, _INFLUENTIAL_ROWS)
    columns = {
        "leverage": data.measure("leverage")[rows],
        "standardized": standardized[rows],
        "cooks_distance": distances[rows],
    }
    return Table(
        columns,
        index=data.labels(rows),
        index_name="row",
        title="Most influential rows",
        kinds=dict.fromkeys(columns, "rough"),
    )


def conventions(estimate: Estimate, covariance: Covariance) -> dict[str, str]:
    """Each topic with its rule."""
    sigma_known = covariance.df == math.inf
    reference = "the normal and χ² distributions" if sigma_known else "the t and F distributions"
    tests = f"Covariance: {covariance.description}. Tests use {reference}; p-values are two-sided."
    if estimate.instrumented:
        return {"Inference": tests, **_WITH_INSTRUMENTS}
    if not covariance.classical:
        tests += " Standardized residuals and the deletion measures use the classical variance."
    rules = {"Inference": tests}
    if estimate.settings.weights_from != "weights":
        rules["Errors"] = error_conventions(estimate)
    elif estimate.rows.weighted:
        kind = _FREQUENCY if estimate.settings.frequency else _PRECISION
        rules["Weights"] = f"{kind} A row of weight 0 is no observation."
    centring = "Centred: they compare the fit with the mean."
    if not estimate.variation.centred:
        centring = "Uncentred: they compare the fit with zero, not with the mean."
    if estimate.absorbed is not None:
        rules["Absorbed effects"] = _ABSORBED
        centring = "R² compares the fit with the mean, and the test with the effects alone."
    counted = "the rank" if sigma_known else "the rank, and one more parameter for the variance"
    return rules | {
        "R² and overall test": centring,
        "AIC and BIC": f"They rest on the normal likelihood, and count {counted}.",
        "Analysis of variance": "Type II tests each term after all that do not contain it.",
        "Condition number": "Of the weighted design, with each column scaled to unit length.",
        "Rows": "Named by the pandas index if there is one, or else by position, from 0.",
        "NaN": "The value is undefined.",
    }
