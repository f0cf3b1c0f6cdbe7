"""The search for two-marker polygon gates that isolate a population, on arrays."""
