"""Stage 4, and the machinery that every per-utterance feature shares."""
