"""Builds the table of several fits that papers print."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._base.wording import abridged, listed
from perpend._data.observations import Encoding
from perpend._inference import quality
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.cluster_ways import ways_of, without_ways
from perpend._inference.effects import RANK_IS_A_BOUND
from perpend._inference.estimate import Estimate
from perpend._inference.parsing.names import names_of
from perpend._report.known_errors import describe_errors, noise_measures
from perpend._report.paper_numbers import USUAL_DECIMALS, rounded, row_format
from perpend._report.paper_rows import (
    Renaming,
    chosen_baselines,
    default_labels,
    effect_sets,
    hidden_terms,
    shown_names,
)
from perpend._table.table import Table

_HIDDEN_NAMED = 8


class FitColumn(NamedTuple):
    """The fit that one column of the table shows."""

    estimate: Estimate
    covariance: Covariance
    se: Floats
    p: Floats

    @property
    def encoding(self) -> Encoding:
        """The names and terms of the fit."""
        return self.estimate.rows.encoding


class TableOptions(NamedTuple):
    """The options of `side_by_side`, once they are checked."""

    keep: list[str] | None
    drop: list[str]
    rename: Mapping[str, str]
    digits: int | None
    #: The level of p for each further star, from the largest down.
    stars: Sequence[float]
    caption: str
    label: str


def table_of_fits(fits: dict[str, FitColumn], options: TableOptions) -> Table:
    """A column for each title, with each standard error under its coefficient."""
    columns = list(fits.values())
    encodings = [fit.encoding for fit in columns]
    names = shown_names(encodings, options.keep, options.drop)
    clusters = [name for fit in columns for name, _ in ways_of(fit.covariance.description)]
    renaming = Renaming(encodings, options.rename, clusters)
    body = _body(columns, names, renaming, options)
    footer = list(_footer(columns, set(names), renaming, options.digits))
    labels, cells = zip(*body, *footer, strict=True)
    return Table(
        dict(zip(fits, zip(*cells, strict=True), strict=True)),
        index=labels,
        title=options.caption,
        notes=list(_notes(fits, set(names), renaming, options.stars)),
        kinds=dict.fromkeys(fits, "formatted"),
        footer=len(footer),
        label=options.label,
    )


def _body(
    fits: list[FitColumn], names: list[str], renaming: Renaming, options: TableOptions
) -> Iterator[tuple[str, Sequence[str]]]:
    """Two rows for each label. Coefficients of different fits share them if renamed alike."""
    defaults = default_labels([fit.encoding for fit in fits], names)
    labels = {name: renaming.coefficient(name, default) for name, default in defaults.items()}
    numbers = [_numbers_by_label(fit, labels) for fit in fits]
    for label, name in {label: name for name, label in labels.items()}.items():
        row = [own.get(label) for own in numbers]
        if not any(row):
            # `keep` has named a baseline level.
            yield label, ["baseline" * bool(names_of(fit.encoding).find(name)) for fit in fits]
            yield "", [""] * len(fits)
            continue
        spec = row_format(((cell[0], cell[1]) for cell in row if cell), options.digits)
        estimates, errors = zip(*(_cells(cell, spec, options.stars) for cell in row), strict=True)
        yield label, estimates
        yield "", errors


def _numbers_by_label(fit: FitColumn, labels: dict[str, str]) -> dict[str, tuple[float, ...]]:
    """The estimate, the standard error and the p-value of each coefficient that is shown."""
    # The errors of a perfect fit are rounding noise, which must not choose the decimals.
    errors = np.full(len(fit.se), np.nan) if fit.covariance.untestable else fit.se
    numbers = zip(fit.estimate.coef.tolist(), errors.tolist(), fit.p.tolist(), strict=True)
    found: dict[str, tuple[float, ...]] = {}
    for name, own in zip(fit.estimate.names, numbers, strict=True):
        if (label := labels.get(name)) is not None:
            if label in found:
                raise InputError(
                    f"rename labels two coefficients of one fit {label!r}: give each its own label"
                )
            found[label] = own
    return found


def _cells(numbers: tuple[float, ...] | None, spec: str, stars: Sequence[float]) -> tuple[str, str]:
    if numbers is None:
        return "", ""
    estimate, error, p = numbers
    if math.isnan(estimate):
        return "aliased", ""
    marks = "*" * sum([p < level for level in stars])
    return format(estimate, spec) + marks, "" if math.isnan(error) else f"({error:{spec}})"


def _footer(
    fits: list[FitColumn], shown: set[str], renaming: Renaming, digits: int | None
) -> Iterator[tuple[str, Sequence[str]]]:
    estimates = [fit.estimate for fit in fits]
    yield "Response", [renaming.variable(fit.encoding.response_names[0]) for fit in fits]
    for name, held in effect_sets([fit.encoding for fit in fits], shown).items():
        yield f"{renaming.variable(name)} effects", ["yes" if has else "no" for has in held]
    ways = [ways_of(fit.covariance.description) for fit in fits]
    if any(ways):
        yield "Clustered by", [", ".join(renaming.variable(n) for n, _ in own) for own in ways]
        yield "Clusters", [", ".join(str(count) for _, count in own) for own in ways]
    yield "Observations", [str(estimate.nobs) for estimate in estimates]
    spec = f"z.{USUAL_DECIMALS if digits is None else digits}f"
    yield "R²", [rounded(quality.r_squared(each), spec) for each in estimates]
    yield "Adjusted R²", [rounded(quality.adjusted_r_squared(each), spec) for each in estimates]
    if any(each.absorbed is not None for each in estimates):
        within = (None if e.absorbed is None else quality.within_r_squared(e) for e in estimates)
        yield "Within R²", ["" if value is None else rounded(value, spec) for value in within]
    measures = [_measures(estimate, renaming) for estimate in estimates]
    for label in dict.fromkeys(label for own in measures for label in own):
        values = [own.get(label) for own in measures]
        spec = row_format(((value, math.nan) for value in values if value is not None), digits)
        yield label, ["" if value is None else rounded(value, spec) for value in values]


def _measures(estimate: Estimate, renaming: Renaming) -> dict[str, float]:
    """The last rows of the footer, which differ with the kind of fit."""
    strengths = estimate.first_stage_strengths()
    return noise_measures(estimate) | {
        "First-stage F" + f": {renaming.coefficient(name)}" * (len(strengths) > 1): statistic
        for name, statistic in strengths.items()
    }


def _notes(
    fits: dict[str, FitColumn], shown: set[str], renaming: Renaming, stars: Sequence[float]
) -> Iterator[str]:
    levels = map(np.format_float_positional, stars)
    key = ", ".join(f"{'*' * count} p < {level}" for count, level in enumerate(levels, start=1))
    yield "Standard errors are in parentheses." + (key and f" {key}.")
    titles_by_remark: dict[str, list[str]] = {}
    for title, fit in fits.items():
        for remark in _remarks(fit, shown, renaming):
            titles_by_remark.setdefault(remark, []).append(title)
    for remark, titles in sorted(titles_by_remark.items()):
        yield f"{remark}." if len(titles) == len(fits) else f"{remark} ({', '.join(titles)})."


def _remarks(fit: FitColumn, shown: set[str], renaming: Renaming) -> Iterator[str]:
    estimate, covariance = fit.estimate, fit.covariance
    yield f"Covariance: {without_ways(covariance.description)}"
    yield from estimate.remarks(renaming.coefficient)
    for variable, level in dict.fromkeys(chosen_baselines(fit.encoding, shown)):
        yield f"Baseline: {renaming.variable(variable)} = {level}"
    if hidden := [renaming.coefficient(name) for name in hidden_terms(fit.encoding, shown)]:
        yield f"Not shown: {abridged(hidden[:_HIDDEN_NAMED], len(hidden))}"
    if estimate.settings.weights_from != "weights":
        yield f"Errors: {describe_errors(estimate)}"
    elif estimate.rows.weighted:
        yield f"Weights: {'frequency' if estimate.settings.frequency else 'precision'}"
    if labels := estimate.constraint_labels:
        yield f"Constraints: {', '.join(labels)}"
    if estimate.active_set is not None and (active := estimate.active_set.active):
        yield f"Active, and treated as equalities: {listed(active)}"
    if estimate.absorbed is not None and not estimate.absorbed.rank_is_exact:
        yield RANK_IS_A_BOUND.removesuffix(".")
    if not estimate.variation.centred:
        yield "R² is uncentred"
    if covariance.untestable:
        yield f"There are no tests, because {covariance.untestable}"
        return
    names = (estimate.names[j] for j in np.flatnonzero(np.isnan(fit.se) & ~estimate.undetermined))
    if lacking := [renaming.coefficient(name) for name in names if name in shown]:
        yield f"No standard error for {listed(lacking)}: {covariance.why_no_error()}"
