"""Adjusted means, their comparisons and average slopes, as functions of the coefficients."""
