"""Sums by cluster, and the rows and absorbed effects behind CR2, CR3 and the bootstrap."""
