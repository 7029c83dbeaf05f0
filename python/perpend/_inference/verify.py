"""Measures the identities of an orthogonal projection on a finished fit."""

import math

import numpy as np

from perpend._base.arrays import Floats
from perpend._engine import linalg
from perpend._engine.rows import MemoryRows
from perpend._inference.estimate import Estimate
from perpend._inference.hat import project
from perpend._table.table import Table

_PURPOSE = "verify"
_TOLERANCE = 1e-10


def verify(estimate: Estimate) -> Table:
    """The relative error of each identity, in the inner product that the weights define."""
    rows = estimate.rows.in_memory(_PURPOSE)
    fitted = estimate.per_row("fitted", _PURPOSE)
    residuals = estimate.per_row("residuals", _PURPOSE)
    given = rows.weights()
    weights = np.ones(rows.n_used) if given is None else given
    roots = np.sqrt(weights / weights.max())
    probes = np.random.default_rng(0).standard_normal((rows.n_used, 2))
    once = project(estimate, np.column_stack([probes, residuals]), given)
    twice = project(estimate, once[:, 0], given)
    response = rows.response()

    def length(vector: Floats) -> float:
        return linalg.norm(roots * vector)

    # The residuals of a perfect fit are noise, and are judged against the response instead.
    size = length(response if estimate.perfect else residuals) or 1.0
    shares = roots * roots / (roots @ roots)
    deviations = response - response[weights.argmax()]
    deviations -= shares @ deviations
    first, second = (roots[:, None] * probes).T
    asymmetry = first @ (roots * once[:, 1]) - second @ (roots * once[:, 0])
    trace = math.nan if estimate.why_no_leverage else estimate.per_row("leverage", _PURPOSE).sum()
    errors = {
        "X'We = 0": _orthogonality(estimate, rows, roots, residuals / size),
        "H is symmetric": abs(asymmetry) / (linalg.norm(first) * linalg.norm(second)),
        "H is idempotent": length(twice - once[:, 0]) / (length(once[:, 0]) or 1.0),
        "He = 0": length(once[:, 2]) / size,
        "trace H = rank": abs(trace - estimate.total_rank) / max(estimate.total_rank, 1),
        "|y|² = |fit|² + |e|²": _pythagoras(length(response), length(fitted), length(residuals)),
        "tss = ess + rss": _pythagoras(
            length(deviations), length(deviations - residuals), length(residuals)
        ),
        "Σwe = 0": abs(shares @ residuals) * linalg.norm(roots) / size,
    }
    reasons = _exemptions(estimate, length(deviations) * math.sqrt(weights.max()))
    measured = np.array([math.nan if name in reasons else error for name, error in errors.items()])
    status = [
        f"does not apply {reasons[name]}" if name in reasons else _verdict(error)
        for name, error in errors.items()
    ]
    return Table(
        {"error": measured, "applies": [name not in reasons for name in errors], "status": status},
        index=list(errors),
        title="Projection identities",
        blanks={"error": [name in reasons for name in errors]},
        notes=[f"Errors are relative and weighted. An identity holds if within {_TOLERANCE:g}."],
    )


def _verdict(error: float) -> str:
    return "holds" if error <= _TOLERANCE else "FAILS"


def _pythagoras(whole: float, first: float, second: float) -> float:
    return abs((math.hypot(first, second) / whole) ** 2 - 1) if whole else math.hypot(first, second)


def _orthogonality(estimate: Estimate, rows: MemoryRows, roots: Floats, residuals: Floats) -> float:
    """The greatest cosine between the residuals and a column, taken from the rows themselves."""
    products, squares = np.zeros((2, len(estimate.names)))
    scale = estimate.system.column_scales
    for part, design in rows.chunks():
        weighted = design * roots[part, None] * scale
        products += (roots[part] * residuals[part]) @ weighted
        squares += np.einsum("ij,ij->j", weighted, weighted)
    # An aliased column lies in the fitted space only to within the rank rule's tolerance.
    kept = estimate.system.kept
    return float((np.abs(products[kept]) / np.sqrt(squares[kept])).max(initial=0))


def _exemptions(estimate: Estimate, spread: float) -> dict[str, str]:
    reasons = {}
    variation = estimate.variation
    if estimate.restricted:
        reasons["X'We = 0"] = "under constraints"
    if variation.explained is None:
        reasons["|y|² = |fit|² + |e|²"] = reasons["tss = ess + rss"] = "under these constraints"
    if estimate.why_no_leverage:
        reasons["trace H = rank"] = "to effects with too many levels for the leverage"
    if not variation.fits_constant:
        reasons["tss = ess + rss"] = reasons["Σwe = 0"] = "without an intercept"
    elif estimate.system.is_rounding(spread):
        reasons["tss = ess + rss"] = "to a constant response"
    return reasons
