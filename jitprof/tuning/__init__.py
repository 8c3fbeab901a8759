"""Trying rewrites of Numba kernels on their real arguments, and making a patch of the best."""
