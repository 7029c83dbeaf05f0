"""The coefficients and the basis of a fit, in a form that applies to any rows."""

from typing import Literal, TypeAlias

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.errors import InputError, LeverageLimitError
from perpend._base.frozen import lazy
from perpend._engine import linalg
from perpend._engine.cells import Cells

PerRow: TypeAlias = Literal["fitted", "residuals", "leverage", "whitened", "within"]


class FittedModel:
    """The core's scaled model, with arguments and results in the user's units.

    Its basis Z spans the fitted space, and is orthonormal under the weights. With absorbed effects,
    Z spans the *within* columns, which are what the effects leave of the predictors.
    """

    #: The estimable functions of the coefficients that constraints hold fixed, one to a row.
    restrictions: Floats | None = None

    def __init__(self, record: _core.ScaledModel, num_predictors: int, fingerprint: int) -> None:
        self.record = record
        self._num_predictors = num_predictors
        #: The hash of the fitted rows, which later passes over them must find again.
        self.fingerprint = fingerprint

    @lazy
    def response_unit(self) -> float:
        """A power of two near the size of the weighted response.

        Sums of residuals are given as multiples of it, so that their squares stay within range.
        """
        scaling = self.record.scaling
        return 1 / scaling.root_weight_scale / float(scaling.scale[self._num_predictors])

    @property
    def dimension(self) -> int:
        """The number of columns of Z."""
        basis = self.record.basis
        return int((basis.correction if len(basis.correction) else basis.inverse).shape[1])

    def evaluate(self, data: _core.Data, what: PerRow, threads: int) -> Floats:
        """A matrix with a row for each row of the data. ``"whitened"`` gives the rows of Z."""
        return self.unscaled(_core.evaluate(self.record, data, what, threads), what)

    def unscaled(self, values: Floats, what: PerRow) -> Floats:
        """Convert a per-row result of the core in place. Only Z depends on the weights' scale."""
        if what == "whitened" and (unit := self.record.scaling.root_weight_scale) != 1:
            values *= unit
        return values

    def predict(self, matrix: Floats, intercept: bool, threads: int) -> Floats:
        """The fitted values at the rows of an array, whose values are not checked."""
        data = _core.view(len(matrix), (matrix,), None, None, intercept, False, None, None)
        return _core.evaluate(self.record, data, "fitted", threads)[:, 0]

    def values(self, functions: Floats, targets: Floats | None, threads: int) -> Floats:
        """``functions @ coef - targets``, in two-float arithmetic."""
        if targets is None:
            return self.evaluate(linalg.view(functions), "fitted", threads)[:, 0]
        return 0 - self.evaluate(linalg.view(functions, targets), "residuals", threads)[:, 0]

    def loadings(self, functions: Floats, threads: int) -> Floats:
        """The coordinates in Z of rows of the design, or of any estimable functions."""
        return self.exact_for(functions[:, :1]).evaluate(
            linalg.view(functions), "whitened", threads
        )

    def exact_for(self, first: Floats) -> "FittedModel":
        """The same model, able to whiten rows that have these entries in the first column."""
        basis, shifted = self.record.basis, self.record.scaling.shift.any()
        # In one float, the shift by a multiple of the first entry is exact only for 0 and 1.
        if basis.compensated or not shifted or ((first == 0) | (first == 1)).all():
            return self
        return self._with(self.record.replace(basis=basis.replace(compensated=True)))

    def rotated(self, directions: Floats) -> "FittedModel":
        """The model whose basis is ``Z @ directions``."""
        return self._with(_core.rotated(self.record, directions))

    def restricted(self, restrictions: Floats, directions: Floats) -> "FittedModel":
        """The model under some restrictions, which leave it these directions of the basis."""
        model = self.rotated(directions)
        model.restrictions = restrictions
        return model

    def moved(self, step: Floats) -> "FittedModel":
        """The model whose fitted values are these plus ``Z @ step``."""
        return self._with(_core.moved(self.record, step / self.response_unit))

    def effects(self, column_weights: Floats | None = None) -> Floats:
        """The absorbed effects by node: the fitted ones, or those of a combination of columns."""
        return _core.effects_of(self.record, column_weights)

    def with_effect_leverage(self, cells: Cells, threads: int) -> "FittedModel":
        """The same model, able to count its absorbed effects in the leverage."""
        try:
            return self._with(_core.with_effect_leverage(self.record, cells.view(), threads))
        except InputError as error:
            raise LeverageLimitError(*error.args) from None

    def _with(self, record: _core.ScaledModel) -> "FittedModel":
        model = FittedModel(record, self._num_predictors, self.fingerprint)
        model.restrictions = self.restrictions
        return model
