"""The warning for a Numba whose insides differ. Every hook shares it, so that it comes once."""

SURPRISE = "this Numba is not as expected, so its profile will have less detail"
