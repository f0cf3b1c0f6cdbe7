"""Prediction of a subject's outcome from population features."""
