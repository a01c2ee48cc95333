"""Stages 7 to 9: a teacher's embeddings as codebook indexes."""
