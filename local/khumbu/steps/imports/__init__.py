"""Features and indexes that other tools made."""
