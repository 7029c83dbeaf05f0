"""The C++ core. Its headers, in cpp/include/perpend, document each field and function."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Literal, Self, TypeAlias

from perpend._base.arrays import Codes, Floats, Numbers, Positions
from perpend._data.column_groups import ColumnGroup

DEFAULT_RANK_TOLERANCE: float
_PerRow: TypeAlias = Literal["fitted", "residuals", "leverage", "whitened"]

class PassKind(Enum):
    sample = 0
    survey = 1
    gram = 2
    triangle = 3
    rows = 4
    gradient = 5
    whitened = 6
    scores = 7
    clusters = 8
    hac = 9

class SolveMethod(Enum):
    cholesky = 0
    qr = 1
    svd = 2

class DependencyPrecision(Enum):
    plain = 0
    exact = 1
    optional = 2

class _Record:
    def __init__(self, **fields: Any) -> None: ...
    def replace(self, **changes: Any) -> Self: ...
    def fields(self) -> dict[str, Any]: ...

class Pass(_Record):
    kind: PassKind
    ignore_weights: bool
    three_floats: bool
    frequency: bool
    as_triangle: bool
    power: float
    unit_gap: float
    count: int

class WeightTotals(_Record):
    num_rows: int
    sum: float
    sum_of_logs: float
    least: float
    greatest: float

class Partial(_Record):
    values: Floats
    squares: Floats
    extra: Floats
    reach: float
    weight_totals: WeightTotals
    fingerprint: int

class DataShape(_Record):
    num_predictors: int
    num_responses: int
    intercept: bool
    ones_column: bool

class TwoFloats(_Record):
    high: Floats
    low: Floats

class ColumnScaling(_Record):
    scale: Floats
    shift: Floats
    root_weight_scale: float

class OrthonormalBasis(_Record):
    inverse: Floats
    correction: Floats
    compensated: bool

class ScaledModel(_Record):
    scaling: ColumnScaling
    order: list[int]
    coef: TwoFloats
    basis: OrthonormalBasis

class SolveOptions(_Record):
    method: SolveMethod
    rank_tolerance: float
    minimum_norm: bool
    free_intercept: bool
    inference: bool
    dependencies: DependencyPrecision

class FitStatistics(_Record):
    unit_errors: Floats
    explained_norm: Floats
    rounding_norm: Floats
    effects: Floats
    constant: Floats
    mean_effects: Floats
    basis_error: float

class SolveResult(_Record):
    method: SolveMethod
    coef: Floats
    residual_norm: Floats
    accurate: bool
    extreme_weights: bool
    inference: FitStatistics
    weight_totals: WeightTotals
    fingerprint: int
    model: ScaledModel
    triangle: Floats
    norms: Floats
    independence: Floats
    dependencies: Floats
    remainders: Floats
    slack: Floats
    rows: Floats

class QrFactor(_Record):
    shape: DataShape
    scaling: ColumnScaling
    triangle: Partial

class Data:
    shape: DataShape
    num_rows: int

def view(
    length: int,
    blocks: tuple[ColumnGroup, ...],
    responses: Numbers | None,
    weights: Numbers | None,
    intercept: bool,
    ones_column: bool,
    rows: Positions | None,
    clusters: Codes | None,
    /,
) -> Data: ...
def solve(data: Data, options: SolveOptions, threads: int, /) -> SolveResult: ...
def solve_source(
    shape: DataShape,
    run: Callable[[Pass, ScaledModel], Partial],
    options: SolveOptions,
    threads: int,
    /,
) -> SolveResult: ...
def solve_factor(factor: QrFactor, options: SolveOptions, threads: int, /) -> SolveResult: ...
def solve_groups(data: Data, count: int, options: SolveOptions, threads: int, /) -> dict[str, Any]:
    """An array for each field of GroupSolutions."""

def factorize(data: Data, threads: int, /) -> QrFactor: ...
def merge_factors(earlier: QrFactor, later: QrFactor, /) -> QrFactor: ...
def run_pass(request: Pass, model: ScaledModel, data: Data, threads: int, /) -> Partial: ...
def merge(request: Pass, earlier: Partial, later: Partial, /) -> Partial: ...
def evaluate(model: ScaledModel, data: Data, what: _PerRow, threads: int, /) -> Floats: ...
def evaluate_with_fingerprint(
    model: ScaledModel, data: Data, what: _PerRow, threads: int, /
) -> tuple[Floats, int]: ...
def fingerprint(data: Data, threads: int, /) -> int: ...
def headline(
    solution: SolveResult, /
) -> tuple[Floats, int, bool, float, int, float, float, Floats]:
    """coef, rank, accurate, residual_norm, rows, least independence, rounding_norm, unit_errors."""

def validate(solution: SolveResult, /) -> None: ...
def null_space(solution: SolveResult, /) -> Floats: ...
def compress(solution: SolveResult, /) -> Floats: ...
def singular_values(solution: SolveResult, /) -> Floats: ...
def moved(model: ScaledModel, step: Floats, /) -> ScaledModel: ...
def unscaled_model(num_columns: int, /) -> ScaledModel: ...
def unshifted_inverse(model: ScaledModel, /) -> Floats: ...
def default_threads() -> int: ...
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str, /) -> None: ...
