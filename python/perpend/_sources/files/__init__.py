"""Readers of files, which give columns as Arrow arrays."""
