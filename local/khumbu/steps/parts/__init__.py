"""What a combined corpus takes from the work directories that are its parts."""
