"""Kaldi-style job launchers. Standard library only, so that they work in any environment."""
