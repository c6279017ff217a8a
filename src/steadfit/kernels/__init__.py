"""Numba kernels for the CPU. Each has a twin in plain torch, against which the tests check it."""
