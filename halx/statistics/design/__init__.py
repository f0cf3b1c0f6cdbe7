"""Design matrices, replicate structure and independent units."""
