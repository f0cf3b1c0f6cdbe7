"""Statistics on populations: differential tests, findings, AUC, prediction, scores and variability."""
