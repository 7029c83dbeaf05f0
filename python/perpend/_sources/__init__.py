"""Files, polars LazyFrames and Dask collections, as chunks of tables."""
