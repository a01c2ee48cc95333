"""Stages 11 to 13: training, decoding and packing a DeepSpeech2 student."""
