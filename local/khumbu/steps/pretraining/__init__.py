"""Stage 14."""
