"""Errors, limits, array types and atomic writing. Every other layer may import them."""
