"""Exact solutions and hard problems, shared by the tests and the benchmarks."""
