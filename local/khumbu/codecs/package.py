"""EnCodec through the encodec package, for --codec-engine encodec. It takes each clip whole."""

import importlib
import math
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from khumbu.arrays import Array, Floats
from khumbu.codecs.configs import EncodecConfig, read_encodec_config
from khumbu.codecs.weights import encodec_weights, transformers_name
from khumbu.errors import UserError
from khumbu.manifests import num_frames
from khumbu.models.device import Device
from khumbu.table.extractor import Extractor

_NEWER_NAMES = {"weight_g": "parametrizations.weight.original0", "weight_v": "parametrizations.weight.original1"}


def import_encodec() -> Any:
    """The package imports torchaudio, which encoding never calls, and which seldom suits the torch at hand."""
    stand_in = ModuleType("torchaudio")
    try:
        sys.modules.setdefault("torchaudio", stand_in)
        return importlib.import_module("encodec")
    finally:
        if sys.modules["torchaudio"] is stand_in:
            del sys.modules["torchaudio"]


class PackageEncodec(Extractor):
    def __init__(self, model: Path, bandwidth: float = 6.0, device: Device | None = None) -> None:
        self.config, self.device = read_encodec_config(model), device or Device.cpu()
        self.sampling_rate, self.min_samples = self.config.sampling_rate, self.config.hop
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of its old weight norm
            self._model = import_encodec().EncodecModel.encodec_model_24khz(pretrained=False)
        weights = encodec_weights(model)
        for name, tensor in self._model.state_dict().items():
            if name.startswith("encoder.") or name.endswith((".embed", ".inited")):
                module, _, last = (name := transformers_name(name)).rpartition(".")
                stored = weights[name if name in weights else f"{module}.{_NEWER_NAMES.get(last, last)}"]
                if self.config != EncodecConfig() or stored.size != math.prod(tensor.shape):
                    raise UserError(
                        f"--codec-engine encodec runs only a model of the published size, and {model} has another."
                    )
                tensor.copy_(torch.tensor(stored).reshape(tensor.shape))
        self._model.to(self.device.name).set_target_bandwidth(bandwidth)

    def stream(self, blocks: Iterable[Floats]) -> Iterator[Array]:
        samples = torch.tensor(np.concatenate(list(blocks)), device=self.device.name)
        with torch.inference_mode():
            ((codes, _),) = self._model.encode(samples[None, None])
        yield codes[0].T[: num_frames(len(samples), self.config.hop)].cpu().numpy()
