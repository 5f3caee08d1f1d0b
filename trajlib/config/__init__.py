"""A city's settings. Nothing here loads numba."""
