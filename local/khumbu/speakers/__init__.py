"""Who speaks: turns, the voices of a corpus, and their names."""
