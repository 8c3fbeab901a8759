"""Slow kernels with known fixes, by field of application; model-labelled."""
