"""The tasks of --scores."""
