"""Stages 0 and 1: getting a corpus and describing it in manifests."""
