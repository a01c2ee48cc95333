"""khumbu turns speech corpora into manifests, features and tokens for training."""

import importlib
from typing import Any

__version__ = "0.2.0"

# For use from other programs. They load on first use, as most of them import torch.
_MODULE_OF = {
    "DataOptions": "pretrain.options",
    "EncodecDecoder": "codec.decoder",
    "EncodecExtractor": "codec.lhotse_extractor",
    "EncodecExtractorConfig": "codec.lhotse_extractor",
    "HubertDataset": "pretrain.dataset",
    "make_tokenizer": "text.tokenizer",
    "teacher_indexes": "distill.indexes",
    "tokenize_prompt": "text.prompts",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'khumbu' has no attribute {name!r}")
    return getattr(importlib.import_module(f"khumbu.{_MODULE_OF[name]}"), name)
