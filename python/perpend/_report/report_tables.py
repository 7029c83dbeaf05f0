"""The report's tables of diagnostics."""

from perpend._diagnostics import serial, shape, variance
from perpend._diagnostics.refit import observed
from perpend._inference.estimate import Estimate
from perpend._inference.verify import verify
from perpend._report.sample import Sample, largest
from perpend._table.table import Table

_INFLUENTIAL_ROWS = 5


def residual_tests(sample: Sample) -> Table:
    """One test for each assumption."""
    estimate = observed(sample.estimate, "the report")
    tests = {
        "RESET": ("linearity", shape.reset(estimate)),
        "Breusch-Pagan": ("equal variance", variance.breusch_pagan(estimate, koenker=True)),
        "Durbin-Watson": ("independence", serial.durbin_watson(estimate, "two-sided")),
        "Jarque-Bera": ("normality", shape.jarque_bera(estimate)),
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


def checks(estimate: Estimate) -> Table:
    """The projection identities, without the column that their status repeats."""
    table = verify(estimate)
    columns = {name: table[name] for name in ("error", "status")}
    return Table(
        columns, index=table.index, title=table.title, notes=table.notes, kinds={"error": "rough"}
    )


def influential_rows(sample: Sample) -> Table:
    """The rows with the largest Cook's distance."""
    standardized = sample.standardized
    rows = largest(sample.measure("cooks_distance"), _INFLUENTIAL_ROWS)
    columns = {
        "leverage": sample.measure("leverage")[rows],
        "standardized": standardized[rows],
        "cooks_distance": sample.measure("cooks_distance")[rows],
    }
    return Table(
        columns,
        index=sample.labels(rows),
        index_name="row",
        title="Most influential rows",
        kinds=dict.fromkeys(columns, "rough"),
    )
