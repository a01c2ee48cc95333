"""Stage 10."""
