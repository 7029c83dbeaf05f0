"""Turns arrays and tables into columns that the core can read, with one row mask."""
