"""Finding wrong transcripts and bad audio."""
