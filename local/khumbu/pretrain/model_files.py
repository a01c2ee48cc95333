"""A run's record at its start, and its transformers folder at its end."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import transformers

from khumbu.engine.job import Job
from khumbu.hubert_data.folder import HubertDir
from khumbu.hubert_data.tables import SPECIAL_SYMBOLS, read_dictionary
from khumbu.models.folder import read_description
from khumbu.pretrain.objective import encoder_config
from khumbu.training import checkpoints
from khumbu.training.folder import RunFolder, read_record
from khumbu.training.runs import record_to_keep, write_record


def start_run(job: Job) -> None:
    folder = RunFolder(job.path("folder"))
    record = record_to_keep(job, folder)
    write_record(job, folder, record.model if record else _model(job))


def _model(job: Job) -> dict[str, Any]:
    config = encoder_config(job.settings)
    if start := job.param("init_model", str):
        stated = read_description(Path(start), "config.json")
        # MERT's names its own classes, and the result is a plain HuBERT.
        config = transformers.HubertConfig.from_dict(
            {n: v for n, v in stated.items() if n not in ("model_type", "auto_map")}
        )
        # Without these, transformers would neither make the mask's embedding nor use it.
        config.update(
            {"apply_spec_augment": True, "mask_time_prob": config.mask_time_prob or 0.05, "mask_feature_prob": 0.0}
        )
    dictionaries = [
        read_dictionary(HubertDir(job.path("label_dir")).dictionary(name)) for name in job.settings["labels"]
    ]
    symbols = [symbol.decode(errors="replace") for symbol in dictionaries[0]] if job.settings["fine_tuning"] else []
    encoder = {
        name: value for name, value in json.loads(config.to_json_string()).items() if name != "transformers_version"
    }
    return {"encoder": encoder, "dictionary_sizes": list(map(len, dictionaries)), "symbols": symbols}


def save_model(job: Job) -> None:
    """The encoder alone, or after fine-tuning with its CTC head. The other heads stay in the checkpoints."""
    folder = RunFolder(job.path("folder"))
    record, weights = read_record(folder), checkpoints.load(folder.checkpoint("averaged"))["model"]
    assert record
    config = record.model["encoder"] | {"architectures": ["HubertModel"], "dtype": "float32"}
    inputs = transformers.Wav2Vec2FeatureExtractor(
        sampling_rate=record.settings["sample_rate"],
        do_normalize=record.settings["normalize"],
        return_attention_mask=config["feat_extract_norm"] == "layer",
    )
    files = {"preprocessor_config.json": inputs.to_dict()}
    if symbols := record.model["symbols"]:
        # fairseq's blank is its first symbol, and transformers' is the padding.
        tokens = [SPECIAL_SYMBOLS[1], SPECIAL_SYMBOLS[0], *SPECIAL_SYMBOLS[2:], *symbols]
        config |= {"architectures": ["HubertForCTC"], "vocab_size": len(tokens), "pad_token_id": 0}
        files["vocab.json"] = {token: number for number, token in enumerate(tokens)}
        files["tokenizer_config.json"] = {"tokenizer_class": "Wav2Vec2CTCTokenizer"}
    else:
        weights = {
            name.removeprefix("hubert."): tensor for name, tensor in weights.items() if name.startswith("hubert.")
        }
    for name, content in (files | {"config.json": config}).items():
        job.output(folder.root / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    job.output(folder.root / "model.safetensors").write_bytes(safetensors.torch.save(weights, {"format": "pt"}))
    job.facts["parameters"] = sum(tensor.numel() for tensor in weights.values())
