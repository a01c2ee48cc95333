"""khumbu turns speech corpora into manifests, features and tokens for training."""

import importlib
from typing import TYPE_CHECKING, Any

from khumbu.startup import enter_environment
from khumbu.version import __version__ as __version__

enter_environment()

# Each is imported when it is first asked for, since some load torch.
_MODULES = {
    "changes.cuts": "Text",
    "changes.stage": "Rewriting",
    "cli.main": "run_stage",
    "codecs.decoder": "EncodecDecoder",
    "codecs.lhotse_extractor": "EncodecExtractor EncodecExtractorConfig",
    "corpora.own": "Utterance",
    "engine.job": "Job",
    "engine.stage": "Stage",
    "engine.task": "Step",
    "engine.work_dir": "Output",
    "errors": "Dropped Rejected",
    "models.device": "Device",
    "pretrain.dataset": "HubertDataset",
    "pretrain.options": "DataOptions",
    "recipe.batching": "batches",
    "recipe.decorators": "codec corpus per_cut stage teacher",
    "recipe.loading": "load teacher_indexes",
    "settings.option": "option",
    "table.calls": "Call",
    "table.columns": "Framing",
    "table.extractor": "Converted Extractor",
    "table.shards": "Computation",
    "table.stage": "ColumnStage",
    "text.tokenizer": "make_tokenizer",
    "tokens.symbols": "tokenize_prompt",
}
_PUBLIC = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_PUBLIC)

if TYPE_CHECKING:
    from khumbu.cli.main import run_stage as run_stage
    from khumbu.engine.job import Job as Job
    from khumbu.engine.stage import Stage as Stage
    from khumbu.engine.task import Step as Step
    from khumbu.engine.work_dir import Output as Output
    from khumbu.models.device import Device as Device
    from khumbu.recipe.decorators import per_cut as per_cut
    from khumbu.recipe.decorators import stage as stage
    from khumbu.settings.option import option as option
    from khumbu.table.calls import Call as Call
    from khumbu.table.columns import Framing as Framing
    from khumbu.table.extractor import Converted as Converted
    from khumbu.table.extractor import Extractor as Extractor
    from khumbu.table.shards import Computation as Computation
    from khumbu.table.stage import ColumnStage as ColumnStage


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'khumbu' has no attribute {name!r}")
    return getattr(importlib.import_module(f"khumbu.{_PUBLIC[name]}"), name)
