"""Fits of rows that come in chunks: files, polars LazyFrames and Dask collections."""
