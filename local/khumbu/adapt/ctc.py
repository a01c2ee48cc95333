"""The upper layers of a wav2vec2, HuBERT or WavLM model with a CTC head, which start from stored activations."""

import copy
import json
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import kaldialign
import numpy as np
import torch
import transformers
from torch import Tensor, nn

from khumbu.adapt.spelling import as_spoken
from khumbu.errors import UserError
from khumbu.manifests import Cut
from khumbu.models.folder import read_description
from khumbu.teachers.ctc import CtcVocabulary
from khumbu.teachers.table import read_teacher_config
from khumbu.text.languages import Language
from khumbu.training.ctc import ctc_loss
from khumbu.training.plan import Batch, Total

_CLASSES = {"wav2vec2": "Wav2Vec2ForCTC", "hubert": "HubertForCTC", "wavlm": "WavLMForCTC"}
_OF_A_NEW_HEAD = {"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3}
_LESS_LIKELY = 2.0  # a new letter starts as a copy of its plain form, with a logit that is lower by this


class CtcModel:
    """A folder's model, with `letters` added to its head. One without a head gets a new one."""

    def __init__(self, folder: Path, language: Language, letters: list[str]) -> None:
        self._folder, self._language, self._letters = folder, language, letters
        self._config = config = read_teacher_config(folder, str(folder))
        self.has_head = config.has_ctc_head and (folder / "vocab.json").is_file()
        self._blank = (config.pad_token_id or 0) if self.has_head else 0
        self._known = CtcVocabulary(folder, self._blank).ids if self.has_head else {}
        self._rows = read_description(folder, "config.json")["vocab_size"] if self.has_head else len(_OF_A_NEW_HEAD)
        self._ids = self._known | {letter: self._rows + place for place, letter in enumerate(letters)}
        self._in_capitals = "".join(each for each in self._known if len(each) == 1).isupper()

    def _spelt(self, cut: Cut) -> str:
        """As in fairseq's labels, the last word has a space after it too."""
        text = as_spoken(cut.supervisions[0].spoken_text or "", cut.language, self._language, self._in_capitals)
        return f"{text} "

    def lacking(self, cuts: Iterable[Cut]) -> list[str]:
        return sorted({letter for cut in cuts for letter in self._spelt(cut)} - self._ids.keys())

    def labels(self, cut: Cut) -> list[int]:
        return [self._ids[letter] for letter in self._spelt(cut) if letter in self._ids]

    @torch.no_grad()
    def build(self, frozen: int) -> "Upper":
        kind = getattr(transformers, _CLASSES[self._config.model_type])
        # MERT's file names its own classes.
        stated = {
            n: v
            for n, v in read_description(self._folder, "config.json").items()
            if n not in ("model_type", "auto_map")
        }
        config = kind.config_class.from_dict(stated | {"vocab_size": self._rows, "pad_token_id": self._blank})
        model, found = kind.from_pretrained(
            self._folder,
            config=config,
            dtype="float32",
            output_loading_info=True,
            ignore_mismatched_sizes=not self.has_head,
        )
        for name in found["missing_keys"]:
            if not name.endswith("masked_spec_embed") and (self.has_head or not name.startswith("lm_head")):
                raise UserError(f"the weights in {self._folder} lack {name}, which its architecture calls for.")
            if name.endswith("masked_spec_embed"):  # transformers leaves it without values
                model.get_parameter(name).uniform_()
        old, head = model.lm_head, nn.Linear(model.lm_head.in_features, self._rows + len(self._letters))
        if self.has_head:
            head.weight[: self._rows], head.bias[: self._rows] = old.weight, old.bias
            for row, letter in enumerate(self._letters, self._rows):
                if like := self._known.get(unicodedata.normalize("NFKD", letter)[0]):
                    head.weight[row], head.bias[row] = old.weight[like], old.bias[like] - _LESS_LIKELY
        model.lm_head, model.config.vocab_size, self._model = head, head.out_features, model
        return Upper(model, frozen, self._blank, self._ids[" "])

    def save(self, folder: Path) -> None:
        """With the weights that its upper part has now."""
        self._model.save_pretrained(folder)
        tokenizer, stated = (read_description(self._folder, name) for name in ("tokenizer_config.json", "vocab.json"))
        stated = stated.get(tokenizer.get("target_lang") or "", stated) if self.has_head else _OF_A_NEW_HEAD
        names = {number: token for token, number in stated.items()}
        names |= {number: "|" if token == " " else token for token, number in self._ids.items()}
        spare = iter([name for name in ("<s>", "</s>") if name not in stated])
        tokens = [names.get(n) or next(spare, f"<unused{n}>") for n in range(self._model.config.vocab_size)]
        special = {"pad_token": tokens[self._blank], "unk_token": "[UNK]" if "[UNK]" in tokens else "<unk>"}
        inputs = transformers.Wav2Vec2FeatureExtractor(
            sampling_rate=self._config.sampling_rate,
            do_normalize=self._config.do_normalize,
            return_attention_mask=self._config.feat_extract_norm == "layer",
        )
        files = {
            "vocab.json": {token: number for number, token in enumerate(tokens)},
            "tokenizer_config.json": {"tokenizer_class": "Wav2Vec2CTCTokenizer"} | special,
            "preprocessor_config.json": inputs.to_dict(),
        }
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


class _Zeros(nn.Module):
    def forward(self, x: Tensor, *_: object, **__: object) -> Tensor:
        return torch.zeros_like(x)


class Upper(nn.Module):
    """It shares its weights with the whole model."""

    def __init__(self, model: Any, frozen: int, blank: int, space: int) -> None:
        super().__init__()
        whole = model.base_model.encoder
        self.encoder, self.lm_head = copy.copy(whole), model.lm_head
        self.encoder._modules, self._blank, self._space = dict(whole._modules), blank, space
        self.encoder.pos_conv_embed, self.encoder.layers = _Zeros(), whole.layers[frozen:]
        if not model.config.do_stable_layer_norm:  # that norm came before the frozen layers
            self.encoder.layer_norm = nn.Identity()
        if positions := getattr(whole.layers[0].attention, "rel_attn_embed", None):  # WavLM's first layer has them
            self.positions = vars(whole.layers[frozen].attention)["rel_attn_embed"] = positions.requires_grad_(False)
        # Dropout and masks lower no error rate on dev, and take a CPU much time. Skipping layers does help, and stays.
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
        for layer in self.encoder.layers:
            layer.attention.dropout = 0.0

    def logits(self, activations: Tensor, frames: Tensor) -> Tensor:
        is_heard = torch.arange(activations.shape[1], device=frames.device) < frames[:, None]
        hidden = self.encoder(activations.float().clone(), attention_mask=is_heard).last_hidden_state
        logits: Tensor = self.lm_head(hidden)
        return logits

    def forward(self, batch: Batch) -> dict[str, Total]:
        logits, labels, counts = self.logits(batch["activations"], batch["frames"]), batch["labels"], batch["counts"]
        totals = {"loss": ctc_loss(logits, batch["frames"], labels, counts, self._blank)}
        if self.training:
            return totals
        errors = 0
        for best, frames, meant, count in zip(logits.argmax(2).cpu(), batch["frames"], labels, counts, strict=True):
            said = [each for each in best[:frames].unique_consecutive().tolist() if each != self._blank]
            said, meant = (
                np.trim_zeros(np.array(each) - self._space).tolist() for each in (said, meant[:count].tolist())
            )
            errors += kaldialign.edit_distance(meant, said)["total"] if meant else len(said)
        return totals | {"errors": Total(torch.tensor(errors), int(counts.sum()))}
