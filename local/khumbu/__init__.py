"""khumbu turns speech corpora into manifests, features and tokens for training."""

from typing import TYPE_CHECKING, Any

from khumbu.deferred import Deferred, on_first_use
from khumbu.startup import enter_environment
from khumbu.version import __version__ as __version__

enter_environment()

with on_first_use():
    from khumbu.codecs.decoder import EncodecDecoder
    from khumbu.codecs.lhotse_extractor import EncodecExtractor, EncodecExtractorConfig
    from khumbu.corpora.own import Utterance
    from khumbu.engine.job import Job
    from khumbu.engine.stage import Stage
    from khumbu.engine.task import Step
    from khumbu.engine.work_dir import Output
    from khumbu.errors import Dropped, Rejected
    from khumbu.pretrain.dataset import HubertDataset
    from khumbu.pretrain.options import DataOptions
    from khumbu.recipe.batching import batches
    from khumbu.recipe.corpus import corpus
    from khumbu.recipe.loading import load
    from khumbu.recipe.per_cut import per_cut
    from khumbu.recipe.stage import stage
    from khumbu.recipe.teacher_indexes import teacher_indexes
    from khumbu.settings.option import option
    from khumbu.steps.text.prompts import tokenize_prompt
    from khumbu.text.tokenizer import make_tokenizer

__all__ = [
    "DataOptions",
    "Dropped",
    "EncodecDecoder",
    "EncodecExtractor",
    "EncodecExtractorConfig",
    "HubertDataset",
    "Job",
    "Output",
    "Rejected",
    "Stage",
    "Step",
    "Utterance",
    "batches",
    "corpus",
    "load",
    "make_tokenizer",
    "option",
    "per_cut",
    "stage",
    "teacher_indexes",
    "tokenize_prompt",
]

if not TYPE_CHECKING:
    _public: dict[str, Deferred] = {name: globals().pop(name) for name in __all__}

    def __getattr__(name: str) -> Any:
        if name not in _public:
            raise AttributeError(f"module 'khumbu' has no attribute {name!r}")
        return _public[name].load()
