"""Rebuilds the parts of a fit from format version 1, trusting nothing in it."""

import math

import numpy as np

from perpend import _core
from perpend._data.encoding import Encoding
from perpend._engine.observe import load_encoding
from perpend._engine.rows import AbsentRows
from perpend._inference.constraints import ConstrainedEstimate
from perpend._inference.covariance import Covariance
from perpend._inference.equations import Equations
from perpend._inference.estimate import Estimate
from perpend._inference.extent import Extent
from perpend._inference.hypothesis import independent_equations
from perpend._inference.settings import Settings, read_settings
from perpend._storage.coherence import check_coherence, check_misfit
from perpend._storage.covariance import read_covariance
from perpend._storage.solution import FINITE, read_solution
from perpend._storage.values import Section, expect

_NO_ROWS = "was loaded from a file, which holds none: fit again to the data"


@np.errstate(all="ignore")
def read_model(model: Section) -> tuple[Estimate, Covariance, Extent | None]:
    """The arguments of `Fit`."""
    encoding = load_encoding(model["design"])
    model.expect(model.items("names", str) == list(encoding.names), "names", "the design's")
    expect(len(encoding.response_names) == 1, "one response")
    size = len(encoding.names)
    settings, sample = _settings(model.section("options")), model.section("sample")
    solution = read_solution(model.section("solution"), size, _tally(sample, settings))
    estimate = Estimate(_rows(sample, encoding), solution, settings)
    expect(estimate.df_resid >= 0, "no more independent columns than observations")
    check_coherence(estimate)
    if model.has("constraints"):
        estimate = ConstrainedEstimate(estimate, _equations(model.section("constraints"), size))
        check_misfit(estimate)
    covariance = (
        read_covariance(model.section("covariance"), estimate)
        if model.has("covariance")
        else Covariance(estimate)
    )
    extent = _extent(model.section("extent"), size) if model.has("extent") else None
    return estimate, covariance, extent


def _settings(saved: Section) -> Settings:
    return read_settings(
        saved.typed("method", str),
        saved.number("rank_tol"),
        None,
        saved.typed("collinear", str),
        saved.typed("weight_kind", str),
        saved.number("sigma") if saved.has("sigma") else None,
    )


def _tally(sample: Section, settings: Settings) -> _core.WeightTotals:
    count = sample.count("positive_weights", 1, sample.count("complete_rows"))
    least = sample.number("least_weight", math.ulp(0), FINITE)
    # Frequencies add up to the number of observations.
    bounds = (count, 2.0**63) if settings.frequency else (least, math.inf)
    return _core.WeightTotals(
        num_rows=count,
        sum=sample.number("weight_sum", *bounds),
        sum_of_logs=sample.number("log_weight_sum", -FINITE, FINITE),
        least=least,
        greatest=sample.number("greatest_weight", least, FINITE),
    )


def _rows(sample: Section, encoding: Encoding) -> AbsentRows:
    variables, counts = sample.items("missing_variables", str), sample.items("missing_counts", int)
    sample.expect(len(counts) == len(variables), "missing_counts", "one for each variable")
    return AbsentRows(
        encoding,
        _NO_ROWS,
        weighted=sample.typed("weighted", bool),
        n_used=sample.count("complete_rows"),
        n_dropped=sample.count("dropped_rows"),
        dropped=tuple(zip(variables, counts, strict=True)),
    )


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


def _extent(saved: Section, size: int) -> Extent:
    return Extent(
        least=saved.vector("least", size, FINITE),
        greatest=saved.vector("greatest", size, FINITE),
        reach=saved.number("reach", 0),
        press_norm=saved.number("press_norm"),
    )
