"""Stages 0 and 1."""
