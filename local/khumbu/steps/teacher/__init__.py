"""Stages 7 to 9."""
