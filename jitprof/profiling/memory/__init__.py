"""Sampling allocations, in the profiled process."""
