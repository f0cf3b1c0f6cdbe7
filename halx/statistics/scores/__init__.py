"""Agreement between automatic populations and reference labels."""
