"""The result of a fit: a thin front to the modules that own each topic."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.frozen import Frozen, lazy
from perpend._inference import collinearity, effects, nested, prediction, quality, validation, wald
from perpend._inference.anova import anova
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.kinds import Cov, read_cov
from perpend._inference.distributions import Test, two_sided_p
from perpend._inference.estimate import Estimate, RowResult
from perpend._inference.fitted_range import FittedRange, measure_range
from perpend._inference.hat import Hat
from perpend._inference.verify import verify
from perpend._report.digest import digest
from perpend._table.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from perpend._diagnostics.finding import Findings
    from perpend._report.summary import Summary


class Fit(Frozen):
    """A fitted linear model, as `ols` returns it.

    Members are computed when first read. Those that need the rows read the caller's arrays again,
    and raise `InputError` if these have changed since the fit. A statistic that is undefined is
    NaN, and `summary` says why.
    """

    _estimate: Estimate
    _covariance: Covariance

    def __init__(
        self, estimate: Estimate, covariance: Covariance, fitted_range: FittedRange | None = None
    ) -> None:
        members = self.__dict__
        if fitted_range is not None:
            members["_fitted_range"] = fitted_range
        members["_estimate"] = estimate
        members["_covariance"] = covariance

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._estimate, self._covariance, self.__dict__.get("_fitted_range"))

    def __repr__(self) -> str:
        encoding = self._estimate.rows.encoding
        model = encoding.formula or f"{encoding.response_names[0]} on {len(self.names)} columns"
        return f"<Fit {model}: {self.nobs:,} observations, R² = {self.r2:.4g}>"

    # Coefficients

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients."""
        return self._estimate.names

    @lazy
    def coef(self) -> Floats:
        """The coefficients. Under ``collinear="drop"``, those of aliased columns are NaN."""
        return self._estimate.coef

    @lazy
    def se(self) -> Floats:
        """The standard errors."""
        return self._covariance.coefficient_errors(self._estimate)

    @lazy
    def t(self) -> Floats:
        """The coefficients over their standard errors."""
        return wald.t_statistics(self._estimate.coef, self.se, self._covariance)

    @lazy
    def p(self) -> Floats:
        """The two-sided p-values."""
        return two_sided_p(self.t, self._covariance.coefficient_df(self._estimate))

    @lazy
    def vcov(self) -> Floats:
        """The covariance matrix of the coefficients. For combinations, `contrast` is more exact."""
        return wald.covariance_matrix(self._estimate, self._covariance)

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return the lower and upper confidence limits of the coefficients, as a p × 2 array."""
        df = self._covariance.coefficient_df(self._estimate)
        return wald.intervals(self.coef, self.se, df, level)

    def coefficients(self, level: float = 0.95) -> Table:
        """Return ``estimate``, ``se``, ``t``, ``p``, ``ci_lower`` and ``ci_upper`` by name."""
        return wald.coefficient_table(self._estimate, self._covariance, level)

    def __getitem__(self, name: str) -> wald.Coefficient:
        row = wald.position_of(name, self.names)
        return wald.Coefficient(*(float(v[row]) for v in (self.coef, self.se, self.t, self.p)))

    def __contains__(self, name: object) -> bool:
        return name in self.names

    # Without this, a loop would ask for the coefficients named 0, 1, ...
    __iter__ = None

    # Sizes

    @property
    def nobs(self) -> int:
        """The number of complete rows of positive weight, or the sum of frequency weights."""
        return self._estimate.nobs

    @property
    def rank(self) -> int:
        """The number of independent columns and absorbed effects, less any that constraints fix."""
        return self._estimate.total_rank

    @property
    def df_model(self) -> int:
        """The rank, less 1 if the model can fit a constant."""
        return self.rank - self._estimate.variation.fits_constant

    @property
    def df_resid(self) -> int:
        """The number of observations less the rank."""
        return self._estimate.df_resid

    @property
    def aliased(self) -> tuple[str, ...]:
        """The names of the columns that depend on earlier ones, or that a category explains."""
        return tuple(self.names[column] for column in self._estimate.aliased)

    @lazy
    def dropped_rows(self) -> Positions:
        """The positions of the rows that were left out for missing values."""
        rows = self._estimate.rows
        if not rows.counts.n_dropped:
            return np.empty(0, np.int64)
        return rows.in_memory("dropped_rows").dropped_rows()

    # Quality

    @property
    def sigma(self) -> float:
        """The noise level: the root of ``rss / df_resid``, or the known value if one was given."""
        return self._estimate.sigma

    @property
    def sigma_mle(self) -> float:
        """The maximum-likelihood noise level, the root of ``rss / nobs``."""
        return self._estimate.residual_norm / math.sqrt(self.nobs)

    @property
    def rss(self) -> float:
        """The weighted sum of the squared residuals."""
        return self._estimate.residual_norm * self._estimate.residual_norm

    @property
    def ess(self) -> float:
        """The explained sum of squares, ``tss - rss``."""
        return quality.explained_squares(self._estimate)

    @property
    def tss(self) -> float:
        """The total sum of squares: about the mean if the columns span a constant, else about 0."""
        return self._estimate.variation.total_norm * self._estimate.variation.total_norm

    @property
    def r2(self) -> float:
        """``ess / tss``."""
        return quality.r_squared(self._estimate)

    @property
    def adj_r2(self) -> float:
        """R² adjusted for the degrees of freedom."""
        return quality.adjusted_r_squared(self._estimate)

    @property
    def r2_within(self) -> float:
        """One less `rss` over that of the absorbed effects alone. NaN if none are absorbed."""
        return quality.within_r_squared(self._estimate)

    @lazy
    def f_test(self) -> Test:
        """The test that nothing matters but the constant or the absorbed effects, if any."""
        return wald.overall_test(self._estimate, self._covariance)

    @property
    def loglik(self) -> float:
        """The normal log-likelihood, which includes ½ Σ log w for precision weights."""
        return quality.log_likelihood(self._estimate)

    @property
    def aic(self) -> float:
        """Akaike's criterion. It counts ``rank + 1`` parameters, or `rank` if sigma is known."""
        return quality.information_criterion(self._estimate, 2)

    @property
    def bic(self) -> float:
        """The Bayesian criterion, with the parameters that `aic` counts."""
        return quality.information_criterion(self._estimate, math.log(self.nobs))

    @property
    def press(self) -> float:
        """The weighted sum of the squared leave-one-out errors. NaN if a row has leverage 1.

        It leaves out single rows, whatever the covariance. For new clusters, use `cross_validate`.
        """
        fitted_range = self._fitted_range or measure_range(self._estimate)
        return fitted_range.press_norm * fitted_range.press_norm

    @lazy
    def condition_number(self) -> float:
        """That of the weighted design with columns of unit length; infinite if any is aliased."""
        return collinearity.condition_number(self._estimate)

    # Per row

    @lazy
    def fitted(self) -> Floats:
        """The fitted values, as long as the input, with NaN at dropped rows."""
        return self._per_row("fitted")

    @lazy
    def residuals(self) -> Floats:
        """The response less the fitted values, unweighted, with NaN at dropped rows."""
        return self._per_row("residuals")

    @lazy
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix; with frequency weights, for one repeat of each row."""
        return self._estimate.rows.in_memory("leverage").spread(self._estimate.leverage())

    def _per_row(self, what: RowResult) -> Floats:
        estimate = self._estimate
        values = effects.hide_unlinked(estimate, estimate.per_row(what, what))
        return estimate.rows.in_memory(what).spread(values)

    @lazy
    def _fitted_range(self) -> FittedRange | None:
        estimate = self._estimate
        measurable = estimate.rows.readable and not estimate.why_no_leverage
        return measure_range(estimate) if measurable else None

    # Absorbed effects

    @lazy
    def absorbed(self) -> Table:
        """The ``levels``, ``redundant`` effects and ``singletons`` of each absorbed set."""
        return effects.describe_sets(self._estimate)

    def effects(self) -> dict[str, Table]:
        """Return a table for each absorbed set, with the ``estimate`` and ``component`` by level.

        A set with slopes has a column such as ``slope_t`` for each, and its ``estimate`` is the
        effect where they are 0. With the coefficients, the effects add up to the fitted values.

        Only sums of effects within a connected component are determined. In each component, the
        first level of every set but the first has an estimate of 0.
        """
        return effects.effect_tables(self._estimate)

    # Geometry

    @lazy
    def hat(self) -> Hat:
        """The hat matrix, as an operator."""
        return Hat(self._estimate)

    @lazy
    def null_space(self) -> Floats:
        """Orthonormal columns along which the coefficients can move without changing the fit."""
        return self._estimate.orthonormal_null_space()

    def verify(self) -> Table:
        """Measure the identities of a projection on this fit, and say which do not apply."""
        return verify(self._estimate)

    # Inference

    def with_cov(self, cov: Cov) -> Fit:
        """Return the same fit with another covariance, given as to `ols`."""
        covariance = read_cov(cov, self._estimate.settings.sigma).estimate(self._estimate)
        return Fit(self._estimate, covariance, self.__dict__.get("_fitted_range"))

    def contrast(self, functions: Any, level: float = 0.95) -> Table:
        """Estimate linear functions of the coefficients, with the columns of `coefficients`.

        Parameters
        ----------
        functions
            Text such as ``"a - b"`` or ``"(a + b) / 2, c"``; a vector or matrix with a weight for
            each coefficient; or a mapping from names to weights.
        level
            The coverage of the intervals.

        Raises
        ------
        RankError
            If a function is not estimable.
        """
        return wald.contrast(self._estimate, self._covariance, functions, level)

    def test(self, hypothesis: Any, rhs: Any = None) -> Test:
        """Test linear equations together, by F or, if sigma is known, by χ².

        Parameters
        ----------
        hypothesis
            Text such as ``"a = b, c = 0"``, or the matrix L of ``L @ coef = rhs``.
        rhs
            The right-hand side for a matrix. The default is zero.

        Raises
        ------
        RankError
            If an equation is not estimable.
        """
        return wald.joint_test(self._estimate, self._covariance, hypothesis, rhs)

    def anova(self, type: Literal[1, 2, 3] = 2) -> Table:
        """Test each term, with ``df``, ``ss``, ``f`` and ``p``, and a last row for the residuals.

        Parameters
        ----------
        type
            1 tests a term after those before it; 2 after all that do not contain it; 3 after all
            others, as under sum-to-zero coding, whatever coding the fit used.
        """
        return anova(self._estimate, self._covariance, type)

    def simulate(self, draws: int, *, seed: Any = None) -> Floats:
        """Return `draws` × p coefficients, as refits to new normal noise would give them."""
        return wald.simulate(self._estimate, self._covariance, draws, seed)

    # Prediction and validation

    def predict(self, new: Any) -> Floats:
        """Predict new rows: a table matched by name, or an array without the intercept.

        A row that lacks a value gives NaN. So does one that is not estimable, with a warning.
        """
        return prediction.predict(self._estimate, new)

    def predict_interval(self, new: Any, level: float = 0.95, weights: Any = None) -> Table:
        """Predict new rows, with intervals for the mean (``ci``) and for a new response (``pi``).

        ``extrapolated`` marks a row that leaves the fitted range of a numeric variable, before any
        transform, or whose prediction is less certain than that of any fitted row.

        Parameters
        ----------
        new
            As for `predict`.
        level
            The coverage of both intervals.
        weights
            The precision weights of the new rows, as a number, a vector or the name of a column.
            A fit with precision weights needs them.
        """
        return prediction.predict_interval(
            self._estimate, self._covariance, self._fitted_range, new, level, weights
        )

    def score(self, new: Any, y: Any = None, *, weights: Any = None) -> validation.Score:
        """Score the complete rows of held-out data, whose response is in `new` or in `y`."""
        return validation.score(self._estimate, new, y, weights)

    def cross_validate(self, folds: int = 10, seed: Any = 0, *, by: Any = None) -> validation.Score:
        """Score the predictions of each of `folds` random parts of the rows from the others.

        Transforms learn from those others alone, so spline knots are chosen again for each part.
        A clustered fit's clusters stay whole. With two ways, both are split, and a row is predicted
        from the rows that share neither of its parts.

        Parameters
        ----------
        folds
            The number of parts. With fewer groups than that, each group is a part.
        seed
            For the random split.
        by
            Groups to keep whole in place of the clusters: a vector, or the name of a column.
        """
        return validation.cross_validate(self._estimate, self._covariance, folds, seed, by)

    # Diagnostics

    def influence(self) -> Table:
        """Measure each row's pull on the fit, with NaN where a row cannot be deleted.

        The columns are ``leverage``, the ``standardized`` and ``studentized`` residuals,
        ``cooks_distance``, ``dffits`` and ``covratio``.
        """
        from perpend._diagnostics.influence import influence

        return influence(self._estimate)

    def dfbetas(self) -> Floats:
        """Return how far each row moves each coefficient, in standard errors, as n × p."""
        from perpend._diagnostics.influence import dfbetas

        return dfbetas(self._estimate)

    def vif(self) -> Table:
        """Return each term's generalised variance inflation: ``gvif``, ``df`` and ``gvif_adj``."""
        from perpend._diagnostics.inflation import vif

        return vif(self._estimate)

    def condition_indices(self) -> Table:
        """Return the condition indices of the design, with the columns that each involves."""
        from perpend._diagnostics.inflation import condition_indices

        return condition_indices(self._estimate)

    def diagnose(self) -> Findings:
        """Find what is wrong with the fit, most important first, with evidence and remedies."""
        from perpend._diagnostics.diagnosis import diagnose

        return diagnose(self._estimate, self._covariance)

    # Output

    def summary(self, level: float = 0.95) -> Summary:
        """Describe the fit, in text or, in a notebook, in HTML. It reads no rows."""
        from perpend._report.summary import Summary

        return Summary(digest(self._estimate, self._covariance, level))

    def plot(
        self, kind: str = "residuals", *, column: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw on matplotlib axes, or on new ones, and return them. Needs the extra ``plot``.

        Parameters
        ----------
        kind
            ``"residuals"``, ``"qq"``, ``"scale_location"``, ``"leverage"``, ``"added_variable"``,
            ``"coefficients"``, ``"fit"`` or ``"projection"``.
        column
            The coefficient that ``"added_variable"`` and ``"fit"`` show, where there is a choice.
        ax
            The axes to draw on.
        """
        from perpend._report.plot import plot

        return plot(self._estimate, self._covariance, kind, column, ax)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: findings, tables, plots, checks and conventions."""
        from perpend._report.report import write_report

        write_report(self._estimate, self._covariance, path)

    def to_dict(self) -> dict[str, Any]:
        """Return the members that need no rows as strict JSON, with None for NaN and infinity."""
        from perpend._report.fit_dict import fit_dict

        return fit_dict(self)

    def save(self, path: str | os.PathLike[str], *, effects: bool = True) -> None:
        """Write the model, without its rows, as versioned JSON that `load` reads.

        With ``effects=False``, the file holds no label or number of any absorbed level. The loaded
        fit then refuses `predict` and `effects`.
        """
        from perpend._storage.writing import has_quick_leverage, save

        if not isinstance(effects, bool | np.bool_):
            raise TypeError(f"effects must be True or False, not {effects!r}")
        fitted_range = self._fitted_range if has_quick_leverage(self._estimate) else None
        save(self._estimate, self._covariance, fitted_range, path, bool(effects))


def compare(smaller: Fit, larger: Fit) -> Test:
    """Test a model against a larger one that contains it, with the larger one's covariance.

    Raises
    ------
    InputError
        If the fits differ in their rows, responses or weights, or the models are not nested.
    """
    for name, fit in (("smaller", smaller), ("larger", larger)):
        if not isinstance(fit, Fit):
            raise TypeError(f"{name} must be a Fit, not {type(fit).__name__}")
    return nested.compare(smaller._estimate, larger._estimate, larger._covariance)
