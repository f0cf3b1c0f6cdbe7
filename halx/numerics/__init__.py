"""Numerical routines that are independent of cytometry: kernels, k-means, densities, forests and threads."""
