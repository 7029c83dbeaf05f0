"""Rebuilds the parts of a fit from the current format.

The checksum finds accidents. The checks here only keep an edited file from causing a crash.
"""

from typing import cast

import numpy as np

from perpend._base.saved_values import FINITE, SCALED, Section, expect
from perpend._data.known_errors import VECTOR_NAMES, WeightSource
from perpend._engine.settings import Settings, read_settings
from perpend._formula.saved import load as load_encoding
from perpend._inference.constraints.equalities import ConstrainedEstimate
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.cluster_sandwich import ClusterSandwich
from perpend._inference.covariance.driscoll_kraay import PeriodSandwich
from perpend._inference.covariance.sandwich import Sandwich
from perpend._inference.estimate import Estimate
from perpend._inference.fitted_range import FittedRange
from perpend._inference.hypothesis import independent_equations
from perpend._inference.ordinary import OrdinaryEstimate
from perpend._inference.parsing.equations import Equations
from perpend._storage.absorbed import read_absorbed, read_explaining_sets
from perpend._storage.inequalities import read_inequalities
from perpend._storage.instruments import read_instruments
from perpend._storage.sample import read_rows, read_typical, read_weights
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
    is_weighted = sample.typed("weighted", bool)
    expect(is_weighted or settings.weights_from == "weights", "weights beside known errors")
    expect(not (settings.correlated and encoding.absorbed), "no absorbed effects beside noise_cov")
    absorbed = read_absorbed(model.section("absorbed"), encoding) if encoding.absorbed else None
    weights = read_weights(sample, settings.frequency)
    system = read_system(model.section("solution"), size, weights, absorbed)
    estimate: Estimate = OrdinaryEstimate(read_rows(sample, encoding, _NO_ROWS), system, settings)
    if "means" in model:
        estimate.rows.typical = read_typical(model.typed("means", list))
    expect(estimate.df_resid >= 0, "no more independent columns than observations")
    if "instruments" in model:
        model.expect(not model.has("constraints"), "constraints", "null beside instruments")
        estimate = read_instruments(model.section("instruments"), estimate)
    if "inequalities" in model:
        model.expect(not model.has("constraints"), "constraints", "null beside inequalities")
        model.expect("instruments" not in model, "instruments", "absent beside inequalities")
        estimate = read_inequalities(model.section("inequalities"), estimate)
    elif model.has("constraints"):
        estimate = _constrained(model.section("constraints"), estimate)
    if absorbed is not None:
        estimate.explaining_sets.update(read_explaining_sets(model.section("absorbed"), estimate))
    total = estimate.variation.total_norm
    in_range = estimate.system.is_rounding(total) or estimate.residual_norm < SCALED * total
    expect(in_range, "residuals that leave R² within range")
    saved = model.section("covariance") if model.has("covariance") else None
    covariance = _covariance(saved, estimate)
    fitted_range = _fitted_range(model.section("extent"), size) if model.has("extent") else None
    return estimate, covariance, fitted_range


def _settings(saved: Section) -> Settings:
    source = saved.typed("weights_from", str) if "weights_from" in saved else "weights"
    saved.expect(source in VECTOR_NAMES, "weights_from", "weights, sigma or noise_cov")
    saved.expect(source != "sigma" or saved["sigma"] == 1, "sigma", "1 beside errors by row")
    return read_settings(
        saved.typed("method", str),
        saved.number("rank_tol"),
        None,
        saved.typed("collinear", str),
        saved.typed("weight_kind", str),
        saved.number("sigma") if saved.has("sigma") else None,
        cast(WeightSource, source),
    )


def _covariance(saved: Section | None, estimate: Estimate) -> Covariance:
    """Rebuild what `Covariance.save` described."""
    if saved is None:
        return Covariance(estimate)
    expect(not estimate.settings.correlated, "no robust covariance beside noise_cov")
    if "by_period" in saved:
        return PeriodSandwich.load(saved, estimate)
    return (ClusterSandwich if "clusters" in saved else Sandwich).load(saved, estimate)


def _constrained(saved: Section, free: Estimate) -> Estimate:
    size = len(free.names)
    estimate = ConstrainedEstimate(free, _equations(saved, size))
    if "coefficients" in saved:
        saved.expect(free.full_rank, "coefficients", "absent beside dependent columns")
        estimate.coef = saved.vector("coefficients", size, FINITE)
    return estimate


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
