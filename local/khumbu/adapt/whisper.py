"""Whisper's decoder, with any upper layers of its encoder, which start from stored activations."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch import nn

from khumbu.arrays import Array, Floats
from khumbu.manifests import Cut
from khumbu.models.weights import pretrained
from khumbu.table.extractor import Extractor
from khumbu.teachers.scoring import whispers_code
from khumbu.text.languages import Language
from khumbu.training.plan import Batch, Total

_SAMPLES, _MOST_TOKENS = 30 * 16000, 448


class Padded(Extractor):
    """The decoder attends to the silence after a clip too, so all 30 s of activations are kept."""

    def __init__(self, teacher: Extractor) -> None:
        self._teacher, self.sampling_rate, self.device = teacher, teacher.sampling_rate, teacher.device

    def __call__(self, samples: Floats) -> Array:
        return self._teacher(np.pad(samples[:_SAMPLES], (0, max(0, _SAMPLES - len(samples)))))


class WhisperModel:
    has_head = True

    def __init__(self, folder: Path, language: Language, letters: list[str]) -> None:
        self._folder, self._language = folder, language
        self._processor = transformers.WhisperProcessor.from_pretrained(folder)
        self._generation = transformers.GenerationConfig.from_pretrained(folder)

    def lacking(self, cuts: Iterable[Cut]) -> list[str]:
        """Its tokens spell any text."""
        return []

    def labels(self, cut: Cut) -> list[int]:
        """A language that it lacks is learnt under the token of English, which it then detects."""
        tokenizer, prompt = self._processor.tokenizer, ["<|startoftranscript|>", "<|notimestamps|>"]
        if getattr(self._generation, "is_multilingual", False):
            token = f"<|{whispers_code(cut, str(self._language))}|>"
            prompt[1:1] = token if token in self._generation.lang_to_id else "<|en|>", "<|transcribe|>"
        text = cut.text or ""
        text = text.capitalize() if text.isupper() else text  # it has hardly any tokens in capitals
        tokens = tokenizer.encode(f" {text}", add_special_tokens=False, split_special_tokens=True)
        return [*tokenizer.convert_tokens_to_ids(prompt), *tokens, tokenizer.eos_token_id][:_MOST_TOKENS]

    def build(self, frozen: int) -> "Upper":
        self._model = pretrained("WhisperForConditionalGeneration", self._folder)
        return Upper(self._model, frozen)

    def save(self, folder: Path) -> None:
        self._model.save_pretrained(folder)
        self._processor.tokenizer.save_pretrained(folder)
        self._processor.feature_extractor.save_pretrained(folder)


class Upper(nn.Module):
    """It shares its weights with the whole model. The table of tokens stays, since a small corpus has few of them."""

    def __init__(self, model: Any, frozen: int) -> None:
        super().__init__()
        encoder = model.model.encoder
        self.layers, self.norm, self.decoder = encoder.layers[frozen:], encoder.layer_norm, model.model.decoder
        self.decoder.embed_tokens.requires_grad_(False)
        self.norm.requires_grad_(bool(self.layers))

    def forward(self, batch: Batch) -> dict[str, Total]:
        heard, labels = batch["activations"].float(), batch["labels"]
        for layer in self.layers:
            heard = layer(heard, None)
        hidden = self.decoder(labels[:, :-1], encoder_hidden_states=self.norm(heard), use_cache=False).last_hidden_state
        is_said = torch.arange(1, labels.shape[1], device=labels.device) < batch["counts"][:, None]
        logits, meant = F.linear(hidden[is_said], self.decoder.embed_tokens.weight).float(), labels[:, 1:][is_said]
        loss = Total(F.cross_entropy(logits, meant, reduction="sum"), len(meant))
        return {"loss": loss} | (
            {} if self.training else {"errors": Total((logits.argmax(1) != meant).sum(), len(meant))}
        )
