"""Runs the core on rows, wherever they are."""
