"""Stage 6: vocabularies and phonemes."""
