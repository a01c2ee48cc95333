"""khumbu turns speech corpora into manifests, features and tokens for training."""

__version__ = "0.1.0"
