"""Learns the encoding of a formula, from one table or from repeated scans of chunks."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from perpend._base.errors import InputError
from perpend._data.census import Census
from perpend._data.frames import Frame
from perpend._data.level_matching import warn_of_lookalikes
from perpend._data.observations import Observations
from perpend._data.row_mask import RowMask, keep_table
from perpend._data.specification import Specification
from perpend._data.times import TimeKind
from perpend._formula.bracket import find_bracket
from perpend._formula.coding import FactorCoding, Levels, numeric_coding
from perpend._formula.encoding import FormulaEncoding, require_table
from perpend._formula.errors import NeedsScan
from perpend._formula.evaluate import Evaluation
from perpend._formula.instrumented import InstrumentedEncoding
from perpend._formula.layout import lay_out
from perpend._formula.parse import Factor
from perpend._formula.resolved import ResolvedFormula, check_removed, is_vector, resolve
from perpend._formula.transforms import Scaling
from perpend._formula.values import FactorValue, Numeric, SpotCheck, merge_spot_checks
from perpend._formula.variables import Variables, decide

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
#: The names that polars, pandas and pyarrow give to a stored index that had none.
_ROW_LABELS = re.compile(r"|Unnamed: 0(?:\.\d+)?|__index_level_\d+__")


class ScanResult(NamedTuple):
    """What a scan learnt about a formula from some chunks. Results merge in row order."""

    n_counted: int
    numeric: dict[str, bool]
    times: dict[str, TimeKind]
    states: dict[tuple[str, int], dict[Any, Any]]
    codings: dict[Factor, FactorCoding]
    censuses: dict[str, Census]
    scalings: dict[tuple[str, int], Scaling]
    levels: dict[Factor, Levels]
    spot_checks: dict[Factor, tuple[SpotCheck, ...]]

    def merge(self, other: "ScanResult") -> "ScanResult":
        """The result for these chunks followed by the other's."""
        return ScanResult(
            self.n_counted + other.n_counted,
            self.numeric | other.numeric,
            other.times | self.times,
            self.states | other.states,
            self.codings | other.codings,
            _merge(self.censuses, other.censuses, Census.merge),
            _merge(self.scalings, other.scalings, Scaling.merge),
            _merge(self.levels, other.levels, Levels.merge),
            _merge(self.spot_checks, other.spot_checks, merge_spot_checks),
        )


@dataclass(frozen=True)
class EncodingBuilder:
    """An encoding that is still being learnt from a source of chunks. It is picklable.

    Start it with `plan`. While it is not `complete`, `scan` every chunk and `learn` from the
    merged results. Then `encoding().observe` reads each chunk.
    """

    resolved: ResolvedFormula
    codings: Mapping[Factor, FactorCoding]
    levels: Mapping[Factor, Levels]

    @property
    def complete(self) -> bool:
        """Whether nothing is left to learn."""
        return len(self.codings) + len(self.levels) == len(self.resolved.parsed.factors)

    def scan(self, chunk: Specification) -> ScanResult:
        """Compute on one chunk each factor that is not yet learnt."""
        return self._scan(chunk, skip_empty=True)

    def learn(self, scan: ScanResult) -> "EncodingBuilder":
        """A builder that has also learnt from the merged scan of all chunks."""
        if not scan.n_counted:
            raise InputError(
                "the data have no complete rows with a positive weight: a fit needs one"
            )
        numeric, times = dict(scan.numeric), dict(scan.times)
        for name, census in scan.censuses.items():
            decide(self.resolved, name, census, numeric, times)
        states = scan.states | {key: found.state() for key, found in scan.scalings.items()}
        checks = {**self.resolved.spot_checks, **scan.spot_checks}
        return EncodingBuilder(
            replace(self.resolved, numeric=numeric, times=times, states=states, spot_checks=checks),
            {**self.codings, **scan.codings},
            {**self.levels, **scan.levels},
        )

    def encoding(self, several: bool = False, quiet: bool = False) -> FormulaEncoding:
        """The finished encoding. Unless `quiet`, it warns of levels that look alike."""
        parsed = self.resolved.parsed
        for factor in parsed.responses:
            if factor in self.levels:
                raise InputError(
                    f"the response {factor.text!r} is a category, but must be numbers: compare "
                    "the column with one of its levels, as in I(y == 'yes')"
                )
        codings = {**self.codings, **{f: levels.coding() for f, levels in self.levels.items()}}
        layout = lay_out(parsed, codings)
        codings.update({f: levels.with_matrix(codings[f]) for f, levels in self.levels.items()})
        if not several and [codings[factor].full for factor in parsed.responses] != [("",)]:
            raise InputError(
                "the left side of the formula gives several responses: use ols_many for them, "
                "or write I(a + b) for their sum"
            )
        if not quiet:
            warn_of_lookalikes({f.text: codings[f].levels or () for f in self.levels})
        kind = InstrumentedEncoding if parsed.endogenous else FormulaEncoding
        return kind.of(self.resolved, codings, layout)

    def _scan(self, chunk: Specification, skip_empty: bool) -> ScanResult:
        rows = RowMask.of(require_table(chunk.data), chunk)
        factors = self.resolved.parsed.factors
        variables = Variables(self.resolved, factors, rows, chunk=True)
        evaluation = Evaluation(self.resolved, variables, chunk=True)
        values = {}
        for factor in factors:
            # Only allowlisted code is sure to work on zero rows.
            runs = variables.n_counted or (not skip_empty and self.resolved.is_allowlisted(factor))
            if runs and factor not in self.codings and factor not in self.levels:
                try:
                    values[factor] = evaluation.value(factor)
                except NeedsScan:
                    continue
        return summarise(values, variables, evaluation, values)


def formula_columns(specification: Specification, columns: Collection[str]) -> list[str]:
    """Which of a source's columns the formula reads."""
    resolved = _resolve(specification, columns)
    check_removed(resolved.parsed, columns)
    return [name for name in columns if name in resolved.variables]


def plan(head: Specification) -> EncodingBuilder:
    """Start to learn an encoding from a source's first rows. It may have no rows, only types."""
    columns = dict.fromkeys((*require_table(head.data).names, *head.index_columns))
    resolved = _resolve(head, columns).with_categories(head.categories)
    found = EncodingBuilder(resolved, {}, {})._scan(head, skip_empty=False)
    resolved = replace(resolved, numeric=found.numeric, times=found.times, states=found.states)
    # The first rows of sorted data make a poor spot check, so such factors wait for a scan.
    codings = {f: coding for f, coding in found.codings.items() if f not in found.spot_checks}
    return EncodingBuilder(resolved, codings, {})


def observe_formula(specification: Specification) -> Observations:
    """Learn the encoding from a table in memory and read it, computing each factor once."""
    frame = require_table(specification.data)
    resolved = _resolve(specification, frame.names, frame)
    check_removed(resolved.parsed, specification.source_columns or frame.names)
    if specification.categories:
        resolved = resolved.with_categories(specification.categories)
    if specification.absorbed:
        _add_callers_vectors(specification, frame)
    rows = RowMask.of(frame, specification)
    factors = resolved.parsed.factors
    variables = Variables(resolved, factors, rows, chunk=False)
    rows.check_some()
    evaluation = Evaluation(resolved, variables, chunk=False)
    values = {factor: evaluation.value(factor) for factor in factors}
    if evaluation.row_dependent:
        resolved = replace(resolved, row_dependent=frozenset(evaluation.row_dependent))
    builder = EncodingBuilder(resolved, {}, {}).learn(
        summarise(values, variables, evaluation, values)
    )
    encoding = builder.encoding(specification.several_responses)
    by_group = None
    is_divided = specification.roles.by or specification.windowed
    if is_divided and (evaluation.learners or builder.levels):
        by_group = (evaluation.learners, builder.levels)
    return keep_table(encoding.assemble(values, variables, by_group=by_group), frame)


def _resolve(
    specification: Specification, columns: Collection[str], frame: Frame | None = None
) -> ResolvedFormula:
    """Resolve the formula. Its dot leaves out row labels, and the columns that have a role."""
    formula, reserved = specification.formula or "", specification.reserved_columns()
    if "." in formula:
        reserved += filter(_ROW_LABELS.fullmatch, columns)
    if not specification.instrumented and "[" in formula and find_bracket(formula):
        raise InputError(
            "a bracket with a '~' asks for instruments, which least squares does not use: give "
            "this formula to perpend.iv"
        )
    resolved = resolve(formula, columns, reserved, specification.context or {}, frame)
    if specification.absorbed:
        # The effects span a constant, so categories are coded as beside an intercept.
        return replace(resolved, parsed=resolved.parsed._replace(intercept=True))
    return resolved


def _add_callers_vectors(specification: Specification, frame: Frame) -> None:
    """Let the names after the bar stand for the caller's vectors, as those before it may."""
    roles, context = specification.roles, specification.context or {}
    for name in (*roles.effects, *roles.effect_slopes):
        if isinstance(name, str) and name not in frame and is_vector(context.get(name), frame):
            frame.extra[name] = frame.pair(context[name], f"the variable {name!r}")


def summarise(
    values: Mapping[Factor, FactorValue],
    variables: Variables,
    evaluation: Evaluation,
    evaluated: Collection[Factor],
) -> ScanResult:
    """The scan result of some factors' values. `evaluation` computed those in `evaluated`."""
    codings, levels = {}, {}
    checks: dict[Factor, tuple[SpotCheck, ...]] = {}
    for factor, value in values.items():
        if factor.is_code and factor in evaluated and evaluation.needs_spot_check(factor):
            checks[factor] = (evaluation.spot_check(factor),)
        if isinstance(value, Numeric):
            codings[factor] = numeric_coding(value)
        else:
            levels[factor] = Levels.of(factor.text, value, variables.counted.positions)
    return ScanResult(
        variables.n_counted,
        variables.numeric,
        variables.times,
        evaluation.states,
        codings,
        variables.undecided,
        evaluation.scalings,
        levels,
        checks,
    )


def _merge(
    first: dict[_Key, _Value], second: dict[_Key, _Value], merge: Callable[[_Value, _Value], _Value]
) -> dict[_Key, _Value]:
    both = {key: merge(first[key], second[key]) for key in first if key in second}
    return first | second | both
