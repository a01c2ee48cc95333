"""Stage 14: HuBERT/MERT pre-training, without fairseq."""
