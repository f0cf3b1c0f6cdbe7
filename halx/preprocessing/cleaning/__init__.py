"""Automatic pre-gates. Each is fitted to the cohort and then adjusted to each sample."""
