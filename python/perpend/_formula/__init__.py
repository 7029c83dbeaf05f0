"""Formulas: parsed by formulaic, encoded as columns that the core can read."""
