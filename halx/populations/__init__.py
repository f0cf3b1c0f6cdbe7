"""Populations as sets of leaves: their model, storage, sources, counts, medians and exports."""
