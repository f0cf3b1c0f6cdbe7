"""A validated cohort and the rules' parameters, computed before any job runs and without NumPy."""
