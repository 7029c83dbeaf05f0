"""Fits under equalities, bounds and inequalities."""
