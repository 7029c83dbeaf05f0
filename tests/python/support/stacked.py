"""Compares one of many fits with the same fit made alone."""

import numpy as np


def assert_same_fit(fits, key, alone, rtol):
    """Both the stacked results and the full fit must be those of `alone`, NaN for NaN."""
    row, full = fits.keys.index(key), fits[key]
    assert fits.names == full.names == alone.names
    for member in ("coef", "se", "t", "p", "sigma", "r2", "nobs", "rank", "df_resid"):
        for found in (getattr(fits, member)[row], getattr(full, member)):
            np.testing.assert_allclose(found, getattr(alone, member), rtol=rtol, err_msg=member)
    np.testing.assert_allclose(fits.conf_int(0.9)[row], alone.conf_int(0.9), rtol=rtol)
    for member in ("fitted", "residuals", "leverage"):
        np.testing.assert_allclose(getattr(full, member), getattr(alone, member), rtol, 1e-13)
    np.testing.assert_array_equal(full.dropped_rows, alone.dropped_rows)
