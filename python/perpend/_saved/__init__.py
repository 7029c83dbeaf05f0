"""Saved models. docs/saved-models.md defines the format, whose version 1 must always load."""
