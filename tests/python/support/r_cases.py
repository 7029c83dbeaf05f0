"""Fits the public data sets for which R's results are known."""

import json
import warnings

import numpy as np
import pandas as pd
import polars as pl

import perpend

NAMES = [
    "aliased_attitude",
    "clusters_chickweight",
    "interaction_mtcars",
    "leverage_one_anscombe",
    "missing_airquality",
    "no_intercept_cars",
    "numeric_savings",
    "series_seatbelts",
    "weights_states",
    "zero_weights_swiss",
]
READERS = {
    "pandas": pd.read_csv,
    "polars": lambda path: pl.read_csv(path, infer_schema_length=None),
}


class RCase:
    def __init__(self, reference_dir, name, library="pandas"):
        folder = reference_dir / "r_cases" / name
        self.expected = json.loads((folder / "expected.json").read_text())
        self.data, self.new = (READERS[library](folder / f"{part}.csv") for part in ("data", "new"))
        self.fit = self.refit(self.expected["formula"])

    def refit(self, formula, rows=None, **options):
        data = self.data if rows is None else pd.DataFrame(self.data.to_dict()).iloc[rows]
        with warnings.catch_warnings():
            if self.expected["aliased"]:
                warnings.simplefilter("ignore", perpend.CollinearityWarning)
            weights = self.expected["weights"]
            return perpend.ols(formula, data, weights=weights, missing="drop", **options)


def assert_agrees(found, expected):
    """To R's precision, with R's nulls as NaN."""
    if isinstance(expected, dict):
        expected = [
            [None] * 2 if v is None and np.ndim(found) == 2 else v for v in expected.values()
        ]
    expected = np.array(expected, float)
    floor = 1e-12 * np.max(np.abs(expected), initial=0, where=~np.isnan(expected))
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=floor)
