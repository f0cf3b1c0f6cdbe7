"""Sorting strategies for a cohort's populations, and their export as Gating-ML and tables."""
