"""Training as a step, for stages 11 and 14."""
