"""Turns what callers hold into columns that the core can read."""
