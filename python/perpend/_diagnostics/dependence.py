"""Finds dependence between rows that the fit's covariance does not allow for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perpend._base.frozen import lazy
from perpend._data.labels import Grouping
from perpend._diagnostics.categories import (
    Category,
    Panel,
    can_cluster,
    categories_of,
    find_panel,
)
from perpend._diagnostics.finding import ALPHA, Finding, Skipped, p_text
from perpend._diagnostics.refit import for_tests, rows_of
from perpend._diagnostics.score_sums import Excess, Scores, scores_of, tested_coefficients
from perpend._engine.clusters.nesting import is_nested
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.cluster_balance import too_few_clusters
from perpend._inference.covariance.clustered import Cluster
from perpend._inference.estimate import Estimate

#: The significance level. It can be strict, since dependence that matters is seldom faint.
_LEVEL = ALPHA / 4
#: Lags allow for dependence unless clustering widens a standard error by this factor.
_BEYOND_LAGS = 1.25
_SERIOUS_RATIO = 1.5


class Shared(NamedTuple):
    """A category whose rows share noise, and the one or two to cluster by."""

    category: Category
    excess: Excess
    ways: tuple[Category, ...]

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        """The labels of `ways`."""
        return tuple(each.grouping for each in self.ways)


class Structure:
    """The categories of a fit's rows, and what its covariance allows for within them."""

    def __init__(self, estimate: Estimate, covariance: Covariance) -> None:
        self.estimate, self.covariance = for_tests(estimate, "diagnose"), covariance
        self.clusters = covariance.clusters
        self.categories, self._why_unread = categories_of(
            self.estimate, self.clusters, rows_of(estimate)
        )
        self.tested = list(filter(can_cluster, self.categories))

    @lazy
    def panel(self) -> Panel | None:
        """The unit and the time, if the rows look like a panel."""
        return find_panel(self.estimate, self.categories)

    @property
    def has_lags(self) -> bool:
        """Whether the covariance allows for dependence over time, and not within clusters."""
        return self.covariance.allows_dependence and not self.clusters

    def find_shared(self, corrected: Estimate) -> Shared | None:
        """The category with the clearest dependence beyond the fit's clusters."""
        if not self.tested:
            return None
        scores = scores_of(corrected, self.tested)
        if (first := self._clearest(scores, self.clusters)) is None:
            return None
        ways: tuple[Category, ...] = (first[0],)
        while len(ways) < 2:
            scores = [each for each in scores if each.category is not ways[0]]
            if (other := self._clearest(scores, [ways[0].grouping])) is None:
                break
            is_coarser = self._is_nested(ways[0].grouping, other[0].grouping)
            ways = (other[0],) if is_coarser else (ways[0], other[0])
        return Shared(*first, ways)

    def _clearest(
        self, scores: Sequence[Scores], clusters: Sequence[Grouping]
    ) -> tuple[Category, Excess] | None:
        found = []
        for each in scores:
            if any(self._is_nested(each.category.grouping, way) for way in clusters):
                continue
            found.append((each.category, each.excess(clusters)))
            if self.panel and self.panel.unit is each.category:
                found.append((each.category, each.lagged(self.panel, clusters)))
        significant = [each for each in found if each[1].p * len(found) < _LEVEL]
        if not significant:
            return None
        significant.sort(key=lambda each: -each[1].z)
        category, excess = significant[0]
        # Dependence within states also shows within regions, so the finer category is tried first.
        for other, own in significant:
            if self._is_nested(other.grouping, category.grouping) and not self._is_nested(
                category.grouping, other.grouping
            ):
                category, excess = other, own
        return category, excess._replace(p=excess.p * len(found))

    def _is_nested(self, inner: Grouping, outer: Grouping) -> bool:
        if inner.codes is outer.codes:
            return True
        rows = rows_of(self.estimate)
        return is_nested(rows.take(inner.codes), inner.count, rows.take(outer.codes))

    def holds_neighbours(self, grouping: Grouping) -> bool:
        """Whether most rows are in the level of the row before them."""
        codes = rows_of(self.estimate).take(grouping.codes)
        return 2 * int(np.count_nonzero(codes[1:] == codes[:-1])) >= len(codes)

    @property
    def allows_for_neighbours(self) -> bool:
        """Whether the covariance lets neighbouring rows be correlated."""
        if not self.has_lags:
            return any(map(self.holds_neighbours, self.clusters))
        units = [each for each in self.categories if each.name == self.covariance.unit]
        return all(self.holds_neighbours(each.grouping) for each in units)

    def advice(self, ways: Sequence[Category]) -> str:
        """The covariance to pass, as it is typed."""
        shown = [repr(each.name) if each.is_column else "labels" for each in ways]
        if shown == ["labels", "labels"]:
            shown[1] = "other_labels"
        if len(ways) == 1 and self._needs_cr2(ways[0]):
            shown.append('kind="CR2"')
        text = f"cov=perpend.Cluster({', '.join(shown)})"
        if vectors := [each.name for each in ways if not each.is_column]:
            text += f", with a label for each row's {' and '.join(vectors)}"
        return text

    def _needs_cr2(self, category: Category) -> bool:
        """Whether the default errors would rest on too few of these clusters."""
        covariance = Cluster(category.grouping).estimate(self.estimate)
        is_few = too_few_clusters(self.estimate, covariance)[
            tested_coefficients(self.estimate)
        ].any()
        return bool(is_few) and not self.estimate.why_no_leverage

    def describe(self, shared: Shared | None) -> Iterator[Finding | Skipped]:
        """Report the dependence, unless the covariance's lags already allow for it."""
        if self._why_unread:
            yield Skipped(("dependence",), self._why_unread)
        if shared is None:
            return
        name, (ratio, coefficient) = shared.category.name, self._harm(shared)
        if self.has_lags and not ratio > _BEYOND_LAGS:
            return
        evidence = f"Within each {name}, {shared.excess.text} ({p_text(shared.excess.p)})."
        names = tuple(each.name for each in shared.ways)
        if coefficient:
            evidence += (
                f" Clustered by {' and '.join(names)}, the standard error of {coefficient} is "
                f"{ratio:.3g} times the fit's."
            )
        if self.covariance.allows_dependence:
            evidence += f" The covariance, {self.covariance.description}, does not allow for this."
        yield Finding(
            "dependence",
            "serious" if ratio > _SERIOUS_RATIO else "warning",
            f"Rows of the same {name} are not independent",
            evidence,
            f"Pass {self.advice(shared.ways)}. A term that the model lacks, and that varies with "
            f"{name}, can also cause this.",
            columns=tuple(dict.fromkeys((name, *names))),
        )

    def _harm(self, shared: Shared) -> tuple[float, str]:
        """The greatest factor by which clustering widens a standard error, and whose that is."""
        estimate = self.estimate
        columns = [0] * estimate.rows.encoding.intercept + tested_coefficients(estimate)
        loadings = estimate.loadings[columns]
        clustered = Cluster(*shared.groupings).estimate(estimate).errors(loadings)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = clustered / self.covariance.errors(loadings)
        if not np.isfinite(ratios).any():
            return 1.0, ""
        worst = int(np.where(np.isfinite(ratios), ratios, 0).argmax())
        return float(ratios[worst]), estimate.names[columns[worst]]

    def unordered_panel(self) -> Iterator[Finding]:
        """Report lags that follow the order of the rows, if those look like a panel."""
        if not self.has_lags or self.covariance.time is not None or self.panel is None:
            return
        unit, time, _ = self.panel
        shown = [repr(each.name) if each.is_column else "labels" for each in (time, unit)]
        yield Finding(
            "panel",
            "serious",
            "The rows look like a panel, but HAC takes them for one series",
            f"No two rows have the same {unit.name} and {time.name}. The lags follow the order of "
            "the rows, so sorting them otherwise would change the standard errors.",
            f"Pass cov=perpend.HAC(time={shown[0]}, unit={shown[1]}). If the units share the "
            f"shocks of a period, pass cov=perpend.DriscollKraay({shown[0]}).",
            columns=(unit.name, time.name),
        )
