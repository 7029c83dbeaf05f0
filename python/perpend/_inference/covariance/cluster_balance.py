"""When the clusters are too few or too uneven for the tests of CR1.

The rule is calibrated on ``bench/size.py``: it covers every design in which a 5% test rejects a
true null over 10% of the time.
"""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._base.wording import listed
from perpend._inference.covariance.classical import Covariance
from perpend._inference.covariance.cluster_ways import ways_of
from perpend._inference.estimate import Estimate

#: The effective clusters that a coefficient needs if all clusters have one size. With 8 treated
#: among many, a 5% test rejects about 10%. Ten even clusters fall just short of 10, and pass.
_ENOUGH_IF_EVEN = 9.5
#: This many are enough whatever the sizes.
_ALWAYS_ENOUGH = 60


def size_spread(sizes: Floats) -> float:
    """The mean square of the sizes of the clusters that have rows, over their squared mean."""
    return float(np.count_nonzero(sizes) * (sizes @ sizes) / sizes.sum() ** 2)


def too_few_clusters(estimate: Estimate, covariance: Covariance) -> Flags:
    """Which coefficients have a CR1 error that rests on too few clusters to be relied on."""
    effective = covariance.effective_clusters
    if effective is None or covariance.untestable:
        return np.zeros(len(estimate.names), bool)
    # The effective number assumes independent rows. Correlation within clusters gives the large
    # ones a greater share still, so uneven sizes call for more.
    spread = np.full(len(effective), covariance.size_spread)
    if estimate.rows.weighted:
        # Sizes count rows, so any unevenness of the shares may be that of the clusters' weights.
        spread = np.maximum(spread, (covariance.df + 1) / effective)
    few: Flags = effective < np.minimum(_ENOUGH_IF_EVEN * spread, _ALWAYS_ENOUGH)
    return few & (covariance.coefficient_errors(estimate) > 0) if few.any() else few


def balance_notes(estimate: Estimate, covariance: Covariance) -> Iterator[str]:
    """The summary's note on those coefficients, if there are any."""
    flags = too_few_clusters(estimate, covariance)
    if covariance.effective_clusters is not None and flags.any():
        names = listed(list(compress(estimate.names, flags)))
        yield (
            f"The clusters are too few or too uneven for the tests of {names}, which may reject "
            f"too often: their effective number is {'as low as ' * int(flags.sum() > 1)}"
            f"{covariance.effective_clusters[flags].min():.1f}. {_remedy(estimate, covariance)}"
        )


def _remedy(estimate: Estimate, covariance: Covariance) -> str:
    """CR2 and the bootstrap take neither instruments nor two ways of clustering."""
    if estimate.instrumented:
        return (
            "To test for any effect, fit the response to the instruments with ols and "
            'Cluster(..., kind="CR2").'
        )
    if len(ways_of(covariance.description)) == 2:
        return 'Compare Cluster(..., kind="CR2") in the one way that has fewer clusters.'
    return (
        'Cluster(..., kind="CR2") does better, and so does bootstrap() unless only a few clusters '
        "are treated."
    )
