"""Finding pretrained models and reading their weights."""
