"""Critical values, against roots of the incomplete beta function in 40-digit arithmetic."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

from perpend._inference import distributions

CRITICAL_VALUES = {
    0.9: {1.5: 3.705180820096752},
    0.95: {
        1: 12.706204736174694,
        2.7: 3.3921483831737507,
        9.3: 2.2510822246844406,
        100.5: 1.9838506553357995,
        math.inf: 1.9599639845400538,
    },
    0.99: {5: 4.032142983555227, 30: 2.749995653567225},
}


@pytest.mark.parametrize("error", [0, 1e-10])
@pytest.mark.parametrize("level", CRITICAL_VALUES)
def test_critical_values_keep_14_digits_from_a_rough_inverse(level, error, monkeypatch):
    rough = SimpleNamespace(
        stdtrit=lambda df, p: scipy.special.stdtrit(df, p) * (1 + error),
        stdtr=scipy.special.stdtr,
        betaln=scipy.special.betaln,
    )
    monkeypatch.setattr(distributions, "special", lambda: rough)
    dfs, expected = zip(*CRITICAL_VALUES[level].items(), strict=True)
    together = distributions.critical_value(level, np.array(dfs))
    alone = [distributions.critical_value(level, df) for df in dfs]
    np.testing.assert_allclose([together, alone], [expected] * 2, rtol=1e-14)


def test_no_degrees_of_freedom_give_no_critical_value():
    assert np.isnan(distributions.critical_value(0.95, np.array([0, np.nan]))).all()
