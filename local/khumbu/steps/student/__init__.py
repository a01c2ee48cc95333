"""Stages 11 to 13."""
