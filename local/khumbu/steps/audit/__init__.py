"""The transcript audit."""
