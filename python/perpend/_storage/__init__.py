"""Saved models, pickled states, and the migrations of older ones."""
