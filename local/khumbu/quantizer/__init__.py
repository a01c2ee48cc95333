"""The multi-codebook quantizer, in multi_quantization's checkpoint format."""
