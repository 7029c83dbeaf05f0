"""The least-squares estimate without constraints, on which the other kinds build."""

import math

from perpend._base.arrays import Flags, Floats
from perpend._base.frozen import lazy
from perpend._engine.model import FittedModel
from perpend._engine.rows import Rows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._inference.estimate import Estimate, Projection, Variation
from perpend._inference.noise import residual_df


class OrdinaryEstimate(Estimate):
    """The least-squares fit without constraints."""

    def __init__(self, rows: Rows, system: SolvedSystem, settings: Settings) -> None:
        self.rows = rows
        self.system = system
        self.settings = settings
        self.names = names = rows.encoding.names
        self.coef = system.coef
        self.unit_errors = system.unit_errors
        self.residual_norm = system.residual_norm
        self.rank = rank = system.rank
        self.nobs = round(system.weights.sum) if settings.frequency else system.n_positive_weights
        if rank < len(names):
            self.hide_undetermined()
        if rows.encoding.absorbed:
            self.absorbed = system.absorbed
            rank = self.total_rank
        self.df_resid = residual_df(self.nobs, rank)

    @property
    def model(self) -> FittedModel:
        return self.system.model

    @property
    def aliased(self) -> list[int]:
        return [] if self.full_rank else self.system.null_space.aliased

    @lazy
    def loadings(self) -> Floats:
        """The loadings of the coefficients, with zeros for the aliased ones."""
        return self.system.loadings

    @lazy
    def variation(self) -> Variation:
        system, absorbed = self.system, self.absorbed
        constant, explained = system.constant, system.coordinates(centred=True)
        if absorbed is not None:
            return Variation(True, absorbed.total_norm, None, explained, absorbed.explained_norm)
        total = math.hypot(system.explained_norm, system.residual_norm)
        return Variation(constant is not None, total, constant, explained)

    @property
    def unconstrained(self) -> Estimate:
        return self

    def project(self, functions: Floats, targets: Floats | None = None) -> Projection:
        return project_on(self.model, self, functions, targets)

    @property
    def basis_gives_loadings(self) -> bool:
        return self.absorbed is None

    def loose_coefficients(self) -> Flags:
        return self.system.null_space.loose_coefficients()

    def null_space(self) -> Floats:
        return self.system.null_space.vectors()

    def refit(self, rows: Rows, system: SolvedSystem | None = None) -> Estimate:
        return OrdinaryEstimate(rows, system or rows.solve(self.settings), self.settings)


def project_on(
    model: FittedModel, design: Estimate, functions: Floats, targets: Floats | None
) -> Projection:
    """Evaluate functions at a model's coefficients, in the unconstrained basis of the `design`."""
    threads = design.rows.threads
    loadings = model.loadings(functions, threads)
    components = design.system.null_space.components(functions, loadings)
    return Projection(model.values(functions, targets, threads), loadings, components)
