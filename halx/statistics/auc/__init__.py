"""The cross-validated AUC with which a population's cells separate two groups."""
