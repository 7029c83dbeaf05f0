"""Reads text about the coefficients: names, linear functions and equations."""
