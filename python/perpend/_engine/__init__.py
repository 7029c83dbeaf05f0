"""Runs the core on rows in memory, in chunks or on Dask. No other layer imports `_core`."""
