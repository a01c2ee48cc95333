"""The page for going through a corpus, and correcting it."""
