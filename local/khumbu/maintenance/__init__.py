"""Looking after a work directory."""
