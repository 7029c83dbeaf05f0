"""Rebuilds the parts of a fit from the current format.

The checksum finds accidents. The checks here only keep an edited file from causing a crash.
"""

import math

import numpy as np

from perpend._base.saved_values import FINITE, SCALED, Section, expect
from perpend._data.observations import Encoding
from perpend._engine.rows import AbsentRows, RowCounts
from perpend._engine.settings import Settings, read_settings
from perpend._engine.system import WeightTotals
from perpend._formula.saved import load as load_encoding
from perpend._inference.constraints import ConstrainedEstimate
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.kinds import load_covariance
from perpend._inference.equations import Equations
from perpend._inference.estimate import Estimate, OrdinaryEstimate
from perpend._inference.fitted_range import FittedRange
from perpend._inference.hypothesis import independent_equations
from perpend._storage.absorbed import read_absorbed, read_explaining_sets
from perpend._storage.system import read_system

_NO_ROWS = "was loaded from a file, which holds none: fit again to the data"


@np.errstate(all="ignore")
def read_model(model: Section) -> tuple[Estimate, Covariance, FittedRange | None]:
    """The arguments of `Fit`."""
    encoding = load_encoding(model["design"])
    model.expect(model.items("names", str) == list(encoding.names), "names", "the design's")
    expect(len(encoding.response_names) == 1, "one response")
    size = len(encoding.names)
    settings, sample = _settings(model.section("options")), model.section("sample")
    model.expect(model.has("absorbed") == bool(encoding.absorbed), "absorbed", "as in the design")
    absorbed = read_absorbed(model.section("absorbed"), encoding) if encoding.absorbed else None
    system = read_system(model.section("solution"), size, _weights(sample, settings), absorbed)
    estimate: Estimate = OrdinaryEstimate(_rows(sample, encoding), system, settings)
    expect(estimate.df_resid >= 0, "no more independent columns than observations")
    if model.has("constraints"):
        estimate = ConstrainedEstimate(estimate, _equations(model.section("constraints"), size))
    if absorbed is not None:
        estimate.explaining_sets.update(read_explaining_sets(model.section("absorbed"), estimate))
    total = estimate.variation.total_norm
    in_range = estimate.system.is_rounding(total) or estimate.residual_norm < SCALED * total
    expect(in_range, "residuals that leave R² within range")
    saved = model.section("covariance") if model.has("covariance") else None
    covariance = load_covariance(saved, estimate)
    fitted_range = _fitted_range(model.section("extent"), size) if model.has("extent") else None
    return estimate, covariance, fitted_range


def _settings(saved: Section) -> Settings:
    return read_settings(
        saved.typed("method", str),
        saved.number("rank_tol"),
        None,
        saved.typed("collinear", str),
        saved.typed("weight_kind", str),
        saved.number("sigma") if saved.has("sigma") else None,
    )


def _weights(sample: Section, settings: Settings) -> WeightTotals:
    count = sample.count("positive_weights", 1, sample.count("complete_rows"))
    least = sample.number("least_weight", math.ulp(0), FINITE)
    # Frequencies add up to the number of observations.
    bounds = (count, 2.0**63) if settings.frequency else (least, math.inf)
    return WeightTotals(
        num_rows=count,
        sum=sample.number("weight_sum", *bounds),
        sum_of_logs=sample.number("log_weight_sum"),
        least=least,
        greatest=sample.number("greatest_weight", least),
    )


def _rows(sample: Section, encoding: Encoding) -> AbsentRows:
    variables, counts = sample.items("missing_variables", str), sample.items("missing_counts", int)
    sample.expect(len(counts) == len(variables), "missing_counts", "one for each variable")
    n_used, n_dropped = sample.count("complete_rows"), sample.count("dropped_rows")
    dropped = tuple(zip(variables, counts, strict=True))
    weighted = sample.typed("weighted", bool)
    return AbsentRows(encoding, weighted, RowCounts(n_used, n_dropped, dropped), _NO_ROWS)


def _equations(saved: Section, size: int) -> Equations:
    labels = tuple(saved.items("labels", str))
    saved.expect(0 < len(labels) <= size, "labels", "at most one for each coefficient")
    equations = Equations(
        saved.matrix("left", len(labels), size, FINITE),
        saved.vector("right", len(labels), FINITE),
        labels,
    )
    independent = len(independent_equations(equations, "constraints")) == len(labels)
    saved.expect(independent, "left", "of full rank")
    return equations


def _fitted_range(saved: Section, size: int) -> FittedRange:
    listed = saved.typed("variables", list) if "variables" in saved else []
    variables = [Section(each, "a variable of model.extent") for each in listed]
    return FittedRange(
        least=saved.vector("least", size),
        greatest=saved.vector("greatest", size),
        max_row_norm=saved.number("reach", 0),
        press_norm=saved.number("press_norm"),
        hidden={v.typed("name", str): (v.number("least"), v.number("greatest")) for v in variables},
    )
