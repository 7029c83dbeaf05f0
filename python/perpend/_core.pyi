"""The C++ core. Its headers, in cpp/include/perpend, document each field and function."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Literal, Self, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Floats, Numbers, Positions
from perpend._data.column_groups import ColumnGroup

DEFAULT_RANK_TOLERANCE: float
_PerRow: TypeAlias = Literal["fitted", "residuals", "leverage", "whitened", "within"]
_EffectSet: TypeAlias = tuple[Codes, int, tuple[Numbers, ...]]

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

class WeightTotals(_Record):
    num_rows: int
    sum: float
    sum_of_logs: float
    least: float
    greatest: float

class _Request(_Record):
    @property
    def takes_fingerprint(self) -> bool: ...

class _Result(_Record):
    weight_totals: WeightTotals
    fingerprint: int

class SamplePass(_Request):
    ignore_weights: bool

class ColumnSample(_Result):
    statistics: Floats
    greatest_weight: float

class RangePass(_Request): ...

class ColumnRanges(_Result):
    least: Floats
    greatest: Floats

class GramPass(_Request):
    ignore_weights: bool

class GramMatrix(_Result):
    products: Floats
    response_squares: Floats

class TrianglePass(_Request):
    ignore_weights: bool

class TriangularFactor(_Result):
    triangle: Floats
    leftover_squares: Floats

class RowsPass(_Request):
    ignore_weights: bool

class DenseRows(_Result):
    rows: Floats

class GradientPass(_Request):
    three_floats: bool

class GradientSums(_Result):
    gradients: Floats
    residual_squares: Floats

class WhitenedPass(_Request): ...

class WhitenedGram(_Result):
    products: Floats

class ScoresPass(_Request):
    frequency: bool
    power: float
    unit_gap: float
    as_triangle: bool

class ScoreSums(_Result):
    products: Floats
    squared_errors: Floats
    unit_leverage_rows: Floats
    max_row_norm: float
    num_saturated_rows: int

class ClusterPass(_Request):
    num_clusters: int
    functions: Floats

class ClusterSums(_Result):
    scores: Floats
    sizes: Floats
    shares: Floats

class ClusterStackPass(_Request):
    num_clusters: int

class ClusterStacks(_Result):
    rows: Floats
    clusters: Codes

class HacPass(_Request):
    lags: int

class HacSums(_Result):
    lagged_products: Floats
    edge_scores: Floats

class LevelSumsPass(_Request):
    compensated: bool
    with_gram: bool

class LevelSums(_Result):
    nodes: Positions
    high: Floats
    low: Floats
    products: Floats
    squares: Floats

Pass: TypeAlias = (
    SamplePass
    | RangePass
    | GramPass
    | TrianglePass
    | RowsPass
    | GradientPass
    | WhitenedPass
    | ScoresPass
    | ClusterPass
    | ClusterStackPass
    | HacPass
    | LevelSumsPass
)
PassResult: TypeAlias = (
    ColumnSample
    | ColumnRanges
    | GramMatrix
    | TriangularFactor
    | DenseRows
    | GradientSums
    | WhitenedGram
    | ScoreSums
    | ClusterSums
    | ClusterStacks
    | HacSums
    | LevelSums
)
_SameResult = TypeVar("_SameResult", bound=PassResult)

class DataShape(_Record):
    num_predictors: int
    num_responses: int
    intercept: bool
    ones_column: bool
    @property
    def num_columns(self) -> int: ...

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

class EffectStructure(_Record):
    offsets: Positions
    widths: Positions
    levels: Positions
    redundant: Positions
    singletons: Positions
    rank: int
    rank_is_exact: bool
    centres: Floats
    component: NDArray[np.int32]
    is_singleton: NDArray[np.uint8]
    null_vectors: Floats

class EffectValues(_Record):
    structure: EffectStructure
    shift: Floats
    high: Floats
    low: Floats

class EffectLeverage(_Record):
    largest: int
    starts: Positions
    columns: Codes
    coupling: Floats
    inverse: Floats

class ScaledModel(_Record):
    scaling: ColumnScaling
    order: list[int]
    coef: TwoFloats
    basis: OrthonormalBasis
    effects: EffectValues | None
    effect_leverage: EffectLeverage | None

class TermStructure(_Record):
    starts: list[int]
    categories: list[list[int]]
    constant: int

class SolveOptions(_Record):
    method: SolveMethod
    rank_tolerance: float
    minimum_norm: bool
    free_intercept: bool
    inference: bool
    dependencies: DependencyPrecision
    frequency: bool
    terms: TermStructure

class FitStatistics(_Record):
    unit_errors: Floats
    explained_norm: Floats
    rounding_norm: Floats
    effects: Floats
    constant: Floats
    mean_effects: Floats
    basis_error: float

class AbsorbedNorms(_Record):
    total_norm: Floats
    within_norm: Floats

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
    absorbed: AbsorbedNorms | None

class QrFactor(_Record):
    shape: DataShape
    scaling: ColumnScaling
    triangle: Floats
    leftover_squares: Floats
    weight_totals: WeightTotals

class ThreeFloats(_Record):
    high: Floats
    middle: Floats
    low: Floats

class LongGram(_Record):
    products: ThreeFloats
    exponents: Positions

class LongSums(_Record):
    shape: DataShape
    weighted: LongGram
    unweighted: LongGram
    weight_totals: WeightTotals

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
    effect_sets: tuple[_EffectSet, ...] = (),
    /,
) -> Data: ...
def solve(data: Data, options: SolveOptions, threads: int, /) -> SolveResult: ...
def solve_correlated(
    data: Data, covariance: Floats, options: SolveOptions, threads: int, /
) -> SolveResult: ...
def solve_source(
    shape: DataShape,
    run: Callable[[Pass, ScaledModel], PassResult],
    options: SolveOptions,
    threads: int,
    /,
    cells: Data | None = None,
    repeats: Floats | None = None,
) -> SolveResult: ...
def solve_factor(factor: QrFactor, options: SolveOptions, threads: int, /) -> SolveResult: ...
def solve_groups(data: Data, count: int, options: SolveOptions, threads: int, /) -> dict[str, Any]:
    """An array for each field of GroupSolutions."""

def solve_windows(
    data: Data,
    starts: Positions,
    ends: Positions,
    places: Positions,
    min_rows: int,
    remainders: bool,
    options: SolveOptions,
    threads: int,
    /,
) -> dict[str, Any]:
    """An array for each field of WindowSolutions."""

def evaluate_own_fits(
    data: Data, fit_of_row: Positions, high: Floats, low: Floats, residuals: bool, threads: int, /
) -> Floats: ...
def factorize(data: Data, threads: int, /) -> QrFactor: ...
def merge_factors(earlier: QrFactor, later: QrFactor, /) -> QrFactor: ...
def long_sums(data: Data, threads: int, /) -> LongSums: ...
def sums_of_factor(factor: QrFactor, /) -> LongSums: ...
def merge_sums(earlier: LongSums, later: LongSums, /) -> LongSums: ...
def reordered(sums: LongSums, order: Sequence[int], /) -> LongSums: ...
def solve_bounded(
    source: Data | LongSums | tuple[DataShape, Callable[[Pass, ScaledModel], Any]],
    unconstrained: SolveResult,
    rows: Floats,
    lower: Floats,
    upper: Floats,
    rank_tolerance: float,
    loadings: bool,
    threads: int,
    /,
) -> tuple[
    list[tuple[int, bool]], Floats, Floats, NDArray[np.int8], bool, ScaledModel, list[Floats]
]:
    """Any conflict, coef, residual norms, standings, the accuracy, the model and loadings."""

def solve_sums(sums: LongSums, options: SolveOptions, threads: int, /) -> SolveResult: ...
@overload
def run_pass(
    request: SamplePass, model: ScaledModel, data: Data, threads: int, /
) -> ColumnSample: ...
@overload
def run_pass(
    request: RangePass, model: ScaledModel, data: Data, threads: int, /
) -> ColumnRanges: ...
@overload
def run_pass(request: GramPass, model: ScaledModel, data: Data, threads: int, /) -> GramMatrix: ...
@overload
def run_pass(
    request: TrianglePass, model: ScaledModel, data: Data, threads: int, /
) -> TriangularFactor: ...
@overload
def run_pass(request: RowsPass, model: ScaledModel, data: Data, threads: int, /) -> DenseRows: ...
@overload
def run_pass(
    request: GradientPass, model: ScaledModel, data: Data, threads: int, /
) -> GradientSums: ...
@overload
def run_pass(
    request: WhitenedPass, model: ScaledModel, data: Data, threads: int, /
) -> WhitenedGram: ...
@overload
def run_pass(request: ScoresPass, model: ScaledModel, data: Data, threads: int, /) -> ScoreSums: ...
@overload
def run_pass(
    request: ClusterPass, model: ScaledModel, data: Data, threads: int, /
) -> ClusterSums: ...
@overload
def run_pass(
    request: ClusterStackPass, model: ScaledModel, data: Data, threads: int, /
) -> ClusterStacks: ...
@overload
def run_pass(request: HacPass, model: ScaledModel, data: Data, threads: int, /) -> HacSums: ...
@overload
def run_pass(
    request: LevelSumsPass, model: ScaledModel, data: Data, threads: int, /
) -> LevelSums: ...
def merge(request: Pass, earlier: _SameResult, later: _SameResult, /) -> _SameResult: ...
def evaluate(model: ScaledModel, data: Data, what: _PerRow, threads: int, /) -> Floats: ...
def evaluate_with_fingerprint(
    model: ScaledModel, data: Data, what: _PerRow, threads: int, /
) -> tuple[Floats, int]: ...
def fingerprint(data: Data, threads: int, /) -> int: ...
def design(data: Data, /) -> Floats: ...
def check_values(data: Data, threads: int, /) -> None: ...
def triangle(matrix: Floats, threads: int, /) -> Floats: ...
def lagged_products(
    scores: Floats, order: Positions, times: Positions, lags: int, threads: int, /
) -> Floats: ...
def long_product(left: Floats, right: Floats, /) -> tuple[Floats, Floats]: ...
def key_results(
    solution: SolveResult, /
) -> tuple[Floats, int, bool, float, int, float, float, Floats]:
    """coef, rank, accurate, residual_norm, rows, least independence, rounding_norm, unit_errors."""

def validate(solution: SolveResult, /) -> None: ...
def null_space(solution: SolveResult, scaled: bool) -> Floats: ...
def compress(solution: SolveResult, /) -> Floats: ...
def singular_values(solution: SolveResult, centred: bool) -> Floats: ...
def select_response(solution: SolveResult, index: int, /) -> SolveResult: ...
def moved(model: ScaledModel, step: Floats, /) -> ScaledModel: ...
def rotated(model: ScaledModel, directions: Floats, /) -> ScaledModel: ...
def unshifted_inverse(model: ScaledModel, /) -> Floats: ...
def effects_of(model: ScaledModel, column_weights: Floats | None, /) -> Floats: ...
def rank_of_effects(cells: Data, threads: int, /) -> int: ...
def with_effect_leverage(model: ScaledModel, cells: Data, threads: int, /) -> ScaledModel: ...
def code_integers(
    labels: NDArray[Any], /
) -> tuple[NDArray[np.int32], NDArray[np.int64] | None, int, int]:
    """Codes, their integers, first, count. Without the integers, code c stands for first + c."""

def code_strings(
    objects: NDArray[Any], /
) -> tuple[NDArray[np.int32], bytes, NDArray[np.int64]] | None:
    """Codes, the distinct texts with a null after each, and their starts, if all are text."""

def code_arrow_text(column: Any, /) -> tuple[NDArray[np.int32], bytes, NDArray[np.int64]]: ...
def default_threads() -> int: ...
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str, /) -> None: ...

class EffectRows(_Record):
    nodes: Codes
    values: Floats

def effect_rows(leverage: EffectLeverage, cells: Data, threads: int, /) -> EffectRows: ...
def sparse_basis(
    model: ScaledModel, data: Data, threads: int, /
) -> tuple[Any, Floats, Floats, int] | None: ...
def adjust_for_leverage(
    basis: Floats,
    clusters: Codes,
    num_clusters: int,
    noise: float,
    leverage: EffectLeverage | None,
    effects: EffectRows | None,
    design: Any,
    columns: Floats,
    power: float,
    threads: int,
    /,
) -> tuple[Floats, Floats]: ...

MOST_SPARSE_DEPENDENCIES: int

def solve_sparse(
    matrix: Any,
    responses: Floats,
    weights: Floats,
    rank_tolerance: float,
    most_bytes: float,
    most_products: float,
    threads: int,
    /,
) -> tuple[str, int, float, int, Floats, Floats, Floats]:
    """The outcome, a dependent column, the bytes counted, rank, coef, residuals and their norms."""
