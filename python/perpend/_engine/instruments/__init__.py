"""The two stages of least squares with instruments, and the rows of each equation."""
