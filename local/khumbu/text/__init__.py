"""Stages 2 and 6: normalisation, vocabularies, phonemes and scoring."""
