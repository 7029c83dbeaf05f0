"""The public functions and results, and the one pipeline that they share."""
