"""Batch alignment within populations."""
