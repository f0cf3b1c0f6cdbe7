"""Tests of differential abundance and differential marker expression."""
