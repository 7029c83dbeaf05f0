"""A panel of states and years, in which two thirds of the states pass a law."""

import numpy as np
import pandas as pd


def event_panel():
    """`rel` counts the years since the law, and is -1 in the states that never pass it."""
    rng = np.random.default_rng(0)
    state, year = np.repeat(np.arange(36), 12), np.tile(np.arange(2000, 2012), 36)
    rel = np.where(state % 3, np.clip(year - 2004 - state % 4, -3, 3), -1)
    x, noise = rng.normal(size=(2, len(year)))
    columns = {
        "state": [f"s{number:02}" for number in state],
        "region": np.array(["north", "south", "west"])[state // 12],
        "year": year,
        "date": pd.to_datetime([f"{number}-03-01" for number in year]),
        "rel": rel,
        "law": (rel >= 0) * 1.0,
        "x": x,
        "y": x * (state // 12) - 0.2 * (rel >= 0) + rng.normal(size=36)[state] + noise,
    }
    return pd.DataFrame(columns)
