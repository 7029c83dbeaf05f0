"""The result of a fit: a thin front to the modules that own each topic.

Its base classes hold the statistics, the members that look at rows, and the answers.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from perpend._api.fit_answers import FitAnswers
from perpend._base.arrays import Floats
from perpend._base.checks import flag
from perpend._inference import prediction, wald
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.kinds import Cov, check_cov, read_cov
from perpend._inference.distributions import Test
from perpend._inference.estimate import Estimate
from perpend._table.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from perpend._inference.fitted_range import FittedRange
    from perpend._inference.validation import Score
    from perpend._report.summary import Summary


class Fit(FitAnswers):
    """A fitted linear model, as `ols` returns it.

    Members are computed when first read. Those that need the rows read the caller's arrays again,
    and raise `InputError` if these have changed since the fit. A statistic that is undefined is
    NaN, and `summary` says why.
    """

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
        size = f"{self.nobs:,} observations"
        return f"<Fit {model}: {self._estimate.title.lower()}, {size}, R² = {self.r2:.4g}>"

    # Inference

    def with_cov(self, cov: Cov) -> Fit:
        """Return the same fit with another covariance, given as to `ols`."""
        kind = read_cov(cov, self._estimate.settings.sigma)
        check_cov(kind, self._estimate.settings)
        covariance = kind.estimate(self._estimate)
        return Fit(self._estimate, covariance, self.__dict__.get("_fitted_range"))

    def contrast(
        self,
        functions: Any,
        level: float = 0.95,
        *,
        adjust: Literal["none", "holm", "bonferroni"] = "none",
    ) -> Table:
        """Estimate linear functions of the coefficients, with the columns of `coefficients`.

        Parameters
        ----------
        functions
            Text such as ``"a - b"`` or ``"(a + b) / 2, c"``; a vector or matrix with a weight for
            each coefficient; or a mapping from names to weights.
        level
            The coverage of the intervals.
        adjust
            How p-values and intervals allow for the number of functions. Holm's method has no
            intervals, and gives Bonferroni's.

        Raises
        ------
        RankError
            If a function is not estimable.
        """
        from perpend._inference.contrasts import contrast

        return contrast(self._estimate, self._covariance, functions, level, adjust)

    def test(self, hypothesis: Any, rhs: Any = None) -> Test:
        """Test linear equations together, by F or, if sigma is known, by χ².

        Parameters
        ----------
        hypothesis
            Text such as ``"a = b, c = 0"``, a whole term such as ``"C(year)"``, or the matrix L
            of ``L @ coef = rhs``.
        rhs
            The right-hand side for a matrix. The default is zero.

        Raises
        ------
        RankError
            If an equation is not estimable.
        """
        from perpend._inference.contrasts import joint_test

        return joint_test(self._estimate, self._covariance, hypothesis, rhs)

    def bootstrap(
        self,
        hypothesis: Any,
        rhs: Any = None,
        *,
        draws: int = 9999,
        seed: Any = 0,
        level: float = 0.95,
    ) -> Test:
        """Test as `test` does, by the restricted wild bootstrap of clusters or, for HC, of rows.

        One equation also gets an ``interval``, which spans the right-hand sides that the test
        accepts at this `level`. With at most `draws` patterns of weights, each is used once.
        """
        from perpend._inference.bootstrap.wild import bootstrap

        self._estimate.require_ordinary("bootstrap")
        return bootstrap(self._estimate, self._covariance, hypothesis, rhs, draws, seed, level)

    def anova(self, type: Literal[1, 2, 3] = 2) -> Table:
        """Test each term, with ``df``, ``ss``, ``f`` and ``p``, and a last row for the residuals.

        Parameters
        ----------
        type
            1 tests a term after those before it; 2 after all that do not contain it; 3 after all
            others, as under sum-to-zero coding, whatever coding the fit used.
        """
        from perpend._inference.anova import anova

        self._estimate.require_ordinary("anova")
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

    def predict_interval(
        self, new: Any, level: float = 0.95, weights: Any = None, *, sigma: Any = None
    ) -> Table:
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
        sigma
            In their place, for a fit with known errors: the new rows' standard deviations.
        """
        self._estimate.require_ordinary("predict_interval")
        return prediction.predict_interval(
            self._estimate, self._covariance, self._fitted_range, new, level, weights, sigma
        )

    def score(self, new: Any, y: Any = None, *, weights: Any = None) -> Score:
        """Score the complete rows of held-out data, whose response is in `new` or in `y`."""
        from perpend._inference.validation import score

        return score(self._estimate, new, y, weights)

    def cross_validate(self, folds: int = 10, seed: Any = 0, *, by: Any = None) -> Score:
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
        from perpend._inference.validation import cross_validate

        self._estimate.require_ordinary("cross_validate")
        return cross_validate(self._estimate, self._covariance, folds, seed, by)

    # Output

    def summary(self, level: float = 0.95) -> Summary:
        """Describe the fit, in text or, in a notebook, in HTML. It reads no rows."""
        from perpend._report.digest import digest
        from perpend._report.summary import Summary

        return Summary(digest(self._estimate, self._covariance, level))

    def plot(
        self,
        kind: str = "residuals",
        column: str | None = None,
        *,
        by: Any = None,
        at: Any = None,
        keep: str | Iterable[str] | None = None,
        drop: str | Iterable[str] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw on matplotlib axes, or on new ones, and return them. Needs the extra ``plot``.

        Parameters
        ----------
        kind
            ``"residuals"``, ``"qq"``, ``"scale_location"``, ``"leverage"``, ``"added_variable"``,
            ``"coefficients"``, ``"fit"``, ``"means"`` or ``"projection"``.
        column
            The coefficient that ``"added_variable"`` and ``"fit"`` show, where there is a choice,
            or the variable along which ``"means"`` runs.
        by
            The variable for whose levels ``"fit"`` draws a line each. A category that shares a
            term with `column` needs no naming. For ``"means"``, as in `means`.
        at
            For ``"means"``, as in `means`.
        keep, drop
            The coefficients or whole terms that ``"coefficients"`` shows, and leaves out. The
            levels of one term, if they are numbers or times, are drawn as an event study.
        ax
            The axes to draw on.
        """
        from perpend._report.plot import plot

        options = {"column": column, "by": by, "at": at, "keep": keep, "drop": drop}
        return plot(self._estimate, self._covariance, kind, ax, **options)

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

        effects = flag("effects", effects)
        fitted_range = self._fitted_range if has_quick_leverage(self._estimate) else None
        save(self._estimate, self._covariance, fitted_range, path, effects)


def compare(smaller: Fit, larger: Fit) -> Test:
    """Test a model against a larger one that contains it, with the larger one's covariance.

    Raises
    ------
    InputError
        If the fits differ in their rows, responses or weights, or the models are not nested.
    """
    from perpend._inference import nested

    for name, fit in (("smaller", smaller), ("larger", larger)):
        if not isinstance(fit, Fit):
            raise TypeError(f"{name} must be a Fit, not {type(fit).__name__}")
        fit._estimate.require_ordinary("compare")
    return nested.compare(smaller._estimate, larger._estimate, larger._covariance)
