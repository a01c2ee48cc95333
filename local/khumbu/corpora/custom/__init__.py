"""A user's own corpus, in whichever of the usual forms it has."""
