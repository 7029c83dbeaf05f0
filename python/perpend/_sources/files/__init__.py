"""Reads files: CSV and TSV through DuckDB, and Parquet through pyarrow."""
