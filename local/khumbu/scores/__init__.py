"""Measures of a clip."""
