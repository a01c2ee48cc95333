"""Stage 10: the corpus as other tools read it."""
