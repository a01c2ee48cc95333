"""Stage 5's work beside the encoding itself."""
