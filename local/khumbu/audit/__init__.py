"""Finding wrong transcripts, bad audio, and overlap between the sets."""
