"""Variance components of population abundance."""
