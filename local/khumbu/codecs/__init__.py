"""Stage 5: audio tokens."""
