"""The folder that fairseq's HuBERT and MERT train from: writing it, reading it and checking it."""
