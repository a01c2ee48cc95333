"""Work made elsewhere, joined to our cuts: fbank features and codebook indexes."""
