"""Random problems of every kind, each scored in digits against exact arithmetic.

A kind's function takes a seed, and gives the digits of each thing that it measures.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy import sparse

import perpend
from perpend import _core
from perpend._engine import sparse_factor
from perpend._inference.constraints import equalities as constrained
from support import panels
from support.constrained_cases import ConstrainedCase
from support.correlated import ExactGls, covariances
from support.exact import digits, exact_fit, exact_r2
from support.exact_inequalities import ExactProblem, optimum_at
from support.instrumented import ExactIV, bartlett, dummies, same_label
from support.planted_digits import planted_digits
from support.random_cases import RandomCase, draw
from support.rational import independent_columns, minimum_norm

TALL_CELLS = 2**20
WRONG = {"coef": 0.0}


def _generator(seed):
    """Numbers that are independent of those which `draw` takes for the same seed."""
    return np.random.default_rng([seed, 1])


def _score(fit, case, repeats=1):
    """Coefficients, errors and R², if the fit has dropped just the planted columns."""
    if fit.aliased != tuple(f"x{j}" for j in case.planted):
        return WRONG
    kept, exact = ~np.isnan(fit.coef), exact_fit(case.design, case.y, case.weights)
    n = len(case.y) if case.weights is None else np.count_nonzero(case.weights)
    errors = exact.stderr * np.sqrt((n - kept.sum()) / (n * repeats - kept.sum()))
    found = {"coef": digits(fit.coef[kept], exact.coef), "se": digits(fit.se[kept], errors)}
    # Residuals below about 10⁻³¹ of the terms are promised as 0.
    if fit.sigma == 0 and exact.sigma * np.sqrt(n) < 2.0**-48 * fit._estimate.system.rounding_norm:
        del found["se"]
    if not np.isnan(fit.r2):
        centred = fit._estimate.variation.centred
        found["r2"] = digits(fit.r2, exact_r2(exact, case.y, case.weights, centred))
    return found


def dense(seed):
    case = draw(seed)
    return _score(case.fit(), case)


def spanned_constant(seed):
    """No intercept, but shares that sum to 1, exactly or to rounding."""
    case, rng = draw(seed, small=True, dependent=False), _generator(seed)
    parts = rng.gamma(2, size=(len(case.y), 3))
    shares = parts / parts.sum(axis=1, keepdims=True)
    if rng.random() < 0.3:
        shares = np.eye(3)[np.arange(len(parts)) % 3]
    case = case._replace(X=np.hstack([case.X, shares]), intercept=False)
    return _score(case.fit(), case)


def tall(seed):
    """The rows are repeated until there are enough for the route of a single pass."""
    case = draw(seed)
    repeats = 1 + TALL_CELLS // case.X.size
    return _score(case.repeated(repeats).fit(), case, repeats)


def _stiff_case(seed):
    """Weights over up to 10³⁰, close columns, and terms as small as the rounding of the rest."""
    rng = _generator(seed)
    n, p = rng.integers(12, 40), rng.integers(2, 7)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < rng.choice([0.6, 1]))
    X[:p] += np.eye(p)
    X[:, 1] = X[:, 0] + X[:, 1] * 10 ** -rng.uniform(0, 8)
    y = X @ (rng.normal(size=p) * (rng.random(p) < 0.6))
    y += rng.normal(size=n) * 10 ** rng.uniform(-18, 0)
    weights = 10 ** (rng.random(n) ** rng.choice([1, 4]) * rng.uniform(10, 30))
    return RandomCase(X, y, weights, rng.random() < 0.5, [], rng.choice(["auto", "qr", "svd"]))


def stiff_weights(seed):
    case = _stiff_case(seed)
    if seed % 2:
        return _score(case.fit(), case)
    found = perpend.solve(case.design, case.y, weights=case.weights, method=case.method)
    return {"coef": digits(found.coef, exact_fit(case.design, case.y, case.weights).coef)}


def robust(seed):
    case, rng = draw(seed, small=True), _generator(seed)
    fit, used = case.fit(), np.ones(len(case.y), bool)
    if case.weights is not None:
        used = case.weights > 0
    X, n, kept = case.design[used], used.sum(), ~np.isnan(fit.coef)
    weights = None if case.weights is None else case.weights[used]
    exact = ExactIV(X, X[:, :0], X[:, :0], case.y[used], weights)
    labels, lags = rng.permutation(len(used)) % rng.integers(12, 20), int(rng.integers(1, 6))
    count, gaps = len(set(labels[used])), exact.leverage_gaps()
    factor = count / (count - 1) * (n - 1) / exact.df
    cov, mixing, factor = [
        ("HC0", np.eye(n), 1),
        ("HC1", np.eye(n), n / exact.df),
        ("HC2", np.diag(1 / gaps), 1),
        ("HC3", np.diag(gaps**-2), 1),
        (perpend.Cluster(labels), same_label(labels[used]), factor),
        # Whole numbers keep the kernel exact.
        (
            perpend.HAC(lags, time=np.cumsum(used)),
            np.round(bartlett(n, lags) * (lags + 1)),
            1 / (lags + 1),
        ),
    ][rng.integers(6)]
    errors = exact.errors(mixing) * np.sqrt(factor)
    return {"robust": digits(fit.with_cov(cov).se[kept], errors)}


def effects(seed):
    """Up to three sets, against the fit with their dummies."""
    case, rng = draw(seed, small=True, dependent=False), _generator(seed)
    n, p = case.X.shape
    used = slice(None) if case.weights is None else case.weights > 0
    sets = rng.integers(1, 4)
    labels = [rng.integers(rng.integers(2, (n - p) // (2 * sets) + 2), size=n) for _ in range(sets)]
    D = np.hstack([dummies(each) for each in labels])
    y = case.y + D @ rng.normal(size=D.shape[1]) * case.y.std() * 10 ** rng.uniform(-6, 6)
    D = D[:, independent_columns(D[used])]
    exact = exact_fit(np.hstack([case.X, D]), y, case.weights)
    fit = case._replace(y=y, intercept=True).fit(absorb=labels)
    return {"coef": digits(fit.coef, exact.coef[:p]), "se": digits(fit.se, exact.stderr[:p])}


def effect_graphs(seed):
    rng = _generator(seed)
    family, rows = rng.choice(list(panels.FAMILIES)), rng.integers(200, 2000)
    found = planted_digits(family, rows, seed, awkward=rng.random() < 0.7)
    return {"coef": found.slopes, "se": found.errors, "robust": found.robust_errors}


def _sparse_case(seed, extra):
    """The columns of a dense case, and then `extra` columns that have their own rows."""
    case, rng = draw(seed, small=True, dependent=False), _generator(seed)
    n = len(case.y)
    below = rng.integers(1, 9, (2 * extra, extra)) * (rng.random((2 * extra, extra)) < 1 / extra)
    below = (below + 9 * np.vstack([np.eye(extra)] * 2)) * 2.0 ** rng.integers(-9, 9, extra)
    links = rng.integers(n, size=2 * extra)
    beside = case.X[links] * (rng.random((2 * extra, 1)) < rng.choice([0.1, 1]))
    return case._replace(
        X=np.block([[case.X, np.zeros((n, extra))], [beside, below]]),
        y=np.append(case.y, case.y[links] + case.y.std() * rng.normal(size=2 * extra)),
        weights=None if case.weights is None else _linked_weights(case.weights, links),
    )


def _linked_weights(weights, links):
    return np.append(weights, np.maximum(weights[links], weights[weights > 0].min()))


def sparse_rows(seed):
    """Most of these are sparse enough for the passes over nonzeros."""
    case = _sparse_case(seed, 45)
    return _score(case._replace(X=sparse.csr_array(case.X)).fit(), case)


def sparse_factors(seed):
    case = _stiff_case(seed) if seed % 4 == 0 else _sparse_case(seed, 6)
    # With no room for a dense factor, the sparse one has to answer.
    with mock.patch.object(sparse_factor, "MAX_COLUMNS", 0):
        found = perpend.solve(sparse.csr_array(case.X), case.y, weights=case.weights)
    return {"coef": digits(found.coef, exact_fit(case.X, case.y, case.weights).coef)}


def _near(free, rng):
    """Values at all distances from the unconstrained ones."""
    return free * (1 + rng.normal(size=len(free)) * 10 ** rng.uniform(-12, 1, len(free)))


def bounds(seed):
    case, rng = draw(seed, small=True, dependent=False), _generator(seed)
    X, first = case.design, int(case.intercept)
    free = perpend.solve(X, case.y, weights=case.weights).coef
    lower, upper = np.sort([_near(free, rng), _near(free, rng) * rng.integers(2)], axis=0)
    lower[rng.random(len(free)) < 0.3], upper[rng.random(len(free)) < 0.5] = -np.inf, np.inf
    lower[:first], upper[:first] = -np.inf, np.inf
    # The oracle needs independent rows, and at least one.
    lower[-1], upper[lower == upper], upper[-1] = _near(free, rng)[-1], np.inf, np.inf
    fit = case.fit(bounds=(lower[first:], upper[first:]))
    if (exact := optimum_at(X, case.y, lower, upper, fit.coef, case.weights)) is None:
        return WRONG
    held = (fit.coef == lower) | (fit.coef == upper)
    found = {"coef": digits(fit.coef, exact.coef)}
    if held.any() and not held.all():
        face = np.eye(len(free))[held], fit.coef[held]
        truth = ConstrainedCase(X, case.y, case.weights, *face)
        found["se"] = digits(fit.se, truth.exact()[1])
    return found


def _constrained_case(seed):
    """Independent rows in the columns' own units, and targets at all distances from the fit."""
    case, rng = draw(seed, small=True, dependent=False), _generator(seed)
    X = case.design
    p = X.shape[1]
    count = rng.integers(1, min(max(p, 2), 4))
    matrix = rng.integers(-3, 4, (count, p)) * (rng.random((count, p)) < 0.5) * 1.0
    matrix[:, rng.permutation(p)[:count]] = np.eye(count)
    matrix *= np.abs(X).max(axis=0)
    targets = _near(matrix @ perpend.solve(X, case.y, weights=case.weights).coef, rng)
    return case, matrix, targets * (rng.random(count) < 0.7)


def equalities(seed):
    case, *constraints = _constrained_case(seed)
    # Odd seeds take the route of many equalities.
    with mock.patch.object(constrained, "_QUICK_SEARCH", -1 if seed % 2 else np.inf):
        fit = case.fit(constraints=tuple(constraints))
    truth = ConstrainedCase(case.design, case.y, case.weights, *constraints)
    coef, errors = truth.exact()
    return {"coef": digits(fit.coef, coef), "se": digits(fit.se, errors)}


def inequalities(seed):
    case, matrix, targets = _constrained_case(seed)
    fit = case.fit(constraints=(matrix, targets, None))
    exact = ExactProblem(case.design, case.y, matrix, targets, case.weights).best()
    return {"coef": digits(fit.coef, exact.coef)}


def windows(seed):
    """Three windows of a run. Those whose columns are dependent are left out."""
    case, rng = draw(seed, dependent=False), _generator(seed)
    n, p = case.design.shape
    length = int(rng.integers(min(2 * p + 4, n), n + 1))
    fits = perpend.ols_rolling(
        case.X,
        case.y,
        window=None if rng.random() < 0.2 else length,
        intercept=case.intercept,
        weights=case.weights,
    )
    found = {"coef": 15.0, "se": 15.0}
    for i in rng.integers(length - 1, n, 3):
        rows = fits.rows(i)
        if fits.status[i] == "too few rows":
            continue
        weights = None if case.weights is None else case.weights[rows]
        exact = exact_fit(case.design[rows], case.y[rows], weights)
        found["coef"] = min(found["coef"], digits(fits.coef[i], exact.coef))
        if fits.status[i] != "perfect fit":
            found["se"] = min(found["se"], digits(fits.se[i], exact.stderr))
    return found


def wide(seed):
    """The transpose of a tall case, with columns in units of their own."""
    case, rng = draw(seed, small=True, dependent=False), _generator(seed)
    X = case.X.T / np.abs(case.X.T).max(axis=1, keepdims=True)
    X = X[:, : rng.integers(len(X) + 1, X.shape[1])]
    X = X * 10 ** (rng.uniform(-1, 1, X.shape[1]) * rng.choice([0, 2, 6, 20]))
    y = rng.normal(size=len(X)) if rng.random() < 0.5 else X @ rng.normal(size=X.shape[1])
    found = perpend.solve(X, y, method=case.method)
    return {"coef": digits(found.coef, minimum_norm(X, y, independent_columns(X)))}


def instruments(seed):
    """The last columns of a case are instruments, of any strength, for one more."""
    case, rng = draw(seed, small=True, dependent=False), _generator(seed)
    n, p = case.X.shape
    split, noise = rng.integers(p), rng.normal(size=n)
    moved = (case.X - case.X.mean(axis=0)) / case.X.std(axis=0) @ rng.normal(size=p)
    d = moved * 10 ** rng.uniform(-3, 3) + noise + rng.choice([0, 1e6])
    y = case.y + case.y.std() * (d + noise * 10 ** rng.uniform(-8, 1))
    names = [f"x{j}" for j in range(p)]
    exogenous = " + ".join([str(int(case.intercept)), *names[:split]])
    table = dict(zip(names, case.X.T, strict=True)) | {"d": d, "y": y}
    formula = f"y ~ {exogenous} + [d ~ {' + '.join(names[split:])}]"
    fit = perpend.iv(formula, table, weights=case.weights)
    used = np.ones(n, bool) if case.weights is None else case.weights > 0
    W, Z = np.hsplit(case.design[used], [split + case.intercept])
    exact = ExactIV(W, d[used], Z, y[used], None if case.weights is None else case.weights[used])
    return {
        "coef": digits(fit.coef, exact.coef),
        "se": digits(fit.se, exact.errors()),
        "robust": digits(fit.with_cov("HC0").se, exact.errors(np.eye(exact.n))),
    }


def noise_cov(seed):
    case, rng = draw(seed, small=True), _generator(seed)
    case = case._replace(X=case.X[:26], y=case.y[:26], weights=None)
    sizes = 2.0 ** rng.integers(-4, 5, len(case.y))
    V = list(covariances(rng, len(sizes)).values())[rng.integers(4)] * np.outer(sizes, sizes)
    fit, exact = case.fit(noise_cov=V), ExactGls(case.design, case.y, V)
    kept = ~np.isnan(fit.coef)
    return {"coef": digits(fit.coef[kept], exact.coef), "se": digits(fit.se[kept], exact.se)}


class Kind(NamedTuple):
    score: Callable[[int], dict[str, float]]
    #: The digits that are promised for each measure.
    promise: dict[str, int]

    def judge(self, seed):
        """The digits of each measure, or None if the fit says that it falls short."""
        kernels, before = _core.instruction_sets(), _core.instruction_set()
        _core.use_instruction_set(kernels[seed % len(kernels)])
        try:
            with warnings.catch_warnings(action="error"):
                warnings.simplefilter("ignore", perpend.CollinearityWarning)
                return self.score(seed)
        except (perpend.AccuracyWarning, perpend.RankError):
            return None
        finally:
            _core.use_instruction_set(before)

    def shortfalls(self, found):
        return {name: each for name, each in found.items() if each < self.promise[name]}


USUAL = {"coef": 14, "se": 11, "robust": 10, "r2": 10}
CONSTRAINED = USUAL | {"se": 10}
KINDS = {
    score.__name__: Kind(score, promise)
    for score, promise in [
        (dense, USUAL),
        (spanned_constant, USUAL),
        (tall, USUAL),
        (stiff_weights, USUAL),
        (robust, USUAL),
        (effects, USUAL),
        (effect_graphs, USUAL),
        (sparse_rows, USUAL),
        (sparse_factors, USUAL),
        (bounds, CONSTRAINED),
        (inequalities, CONSTRAINED),
        (equalities, CONSTRAINED),
        (windows, dict.fromkeys(USUAL, 10)),
        (wide, USUAL),
        (instruments, dict.fromkeys(USUAL, 12) | {"robust": 10}),
        (noise_cov, dict.fromkeys(USUAL, 10)),
    ]
}
