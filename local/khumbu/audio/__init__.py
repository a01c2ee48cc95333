"""Checking, decoding and resampling audio."""
