"""Estimates, covariances, hypotheses, prediction and validation."""
