"""Stages 2 and 6."""
