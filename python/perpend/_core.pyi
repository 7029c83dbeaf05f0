"""The C++ core. Its headers, in cpp/include/perpend, document each field and function."""

from collections.abc import Callable
from enum import Enum
from typing import Any, Literal, Self, TypeAlias

from perpend._input.blocks import Block, Codes, Floats, Numbers, Positions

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
    serial = 9

class Method(Enum):
    cholesky = 0
    qr = 1
    svd = 2

class Dependencies(Enum):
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

class Tally(_Record):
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
    tally: Tally
    fingerprint: int

class Shape(_Record):
    num_predictors: int
    num_responses: int
    intercept: bool
    probe: bool

class TwoFloatMatrix(_Record):
    high: Floats
    low: Floats

class Frame(_Record):
    scale: Floats
    shift: Floats
    root_weight_scale: float

class Basis(_Record):
    inverse: Floats
    polish: Floats
    compensated: bool

class Model(_Record):
    frame: Frame
    order: list[int]
    coef: TwoFloatMatrix
    basis: Basis

class Options(_Record):
    method: Method
    rank_tolerance: float
    minimum_norm: bool
    free_intercept: bool
    inference: bool
    dependencies: Dependencies

class Inference(_Record):
    unit_errors: Floats
    explained_norm: Floats
    rounding_norm: Floats
    effects: Floats
    constant: Floats
    mean_effects: Floats
    basis_error: float

class Solution(_Record):
    method: Method
    coef: Floats
    residual_norm: Floats
    accurate: bool
    extreme_weights: bool
    inference: Inference
    tally: Tally
    fingerprint: int
    model: Model
    triangle: Floats
    norms: Floats
    independence: Floats
    dependencies: Floats
    remainders: Floats
    slack: Floats
    rows: Floats

class Factor(_Record):
    shape: Shape
    frame: Frame
    triangle: Partial

class Data:
    shape: Shape
    num_rows: int

def view(
    length: int,
    blocks: tuple[Block, ...],
    responses: Numbers | None,
    weights: Numbers | None,
    intercept: bool,
    probe: bool,
    rows: Positions | None,
    clusters: Codes | None,
    /,
) -> Data: ...
def solve(data: Data, options: Options, threads: int, /) -> Solution: ...
def solve_source(
    shape: Shape, run: Callable[[Pass, Model], Partial], options: Options, threads: int, /
) -> Solution: ...
def solve_factor(factor: Factor, options: Options, threads: int, /) -> Solution: ...
def solve_groups(data: Data, count: int, options: Options, threads: int, /) -> dict[str, Any]:
    """An array for each field of GroupSolutions."""

def factorize(data: Data, threads: int, /) -> Factor: ...
def merge_factors(earlier: Factor, later: Factor, /) -> Factor: ...
def run_pass(request: Pass, model: Model, data: Data, threads: int, /) -> Partial: ...
def merge(request: Pass, earlier: Partial, later: Partial, /) -> Partial: ...
def evaluate(model: Model, data: Data, what: _PerRow, threads: int, /) -> Floats: ...
def evaluate_with_fingerprint(
    model: Model, data: Data, what: _PerRow, threads: int, /
) -> tuple[Floats, int]: ...
def fingerprint(data: Data, threads: int, /) -> int: ...
def headline(solution: Solution, /) -> tuple[Floats, int, bool, float, int, float, float, Floats]:
    """coef, rank, accurate, residual_norm, rows, least independence, rounding_norm, unit_errors."""

def validate(solution: Solution, /) -> None: ...
def null_space(solution: Solution, /) -> Floats: ...
def compress(solution: Solution, /) -> Floats: ...
def singular_values(solution: Solution, /) -> Floats: ...
def moved(model: Model, step: Floats, /) -> Model: ...
def unscaled_model(num_columns: int, /) -> Model: ...
def unshifted_inverse(model: Model, /) -> Floats: ...
def default_threads() -> int: ...
def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str, /) -> None: ...
