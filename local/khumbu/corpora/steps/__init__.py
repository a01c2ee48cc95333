"""The tasks of stages 0 and 1."""
