"""Model-labelled Numba kernels, slow and healthy, by field of application."""
