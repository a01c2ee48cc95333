"""EnCodec as a lhotse feature extractor, with the codes of stage 5."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import soxr
from lhotse.features.base import FeatureExtractor, register_extractor

from khumbu.arrays import Array
from khumbu.codecs.configs import read_encodec_config
from khumbu.codecs.encodec import Encodec
from khumbu.codecs.table import USUAL_BANDWIDTH, USUAL_MODEL
from khumbu.manifests import to_samples
from khumbu.models.device import Device
from khumbu.models.folder import model_source
from khumbu.models.hub import model_path


@dataclass
class EncodecExtractorConfig:
    model: str = USUAL_MODEL  # a hub name, a transformers folder or a .th checkpoint
    bandwidth: float = USUAL_BANDWIDTH
    device: str = "cpu"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(data: dict[str, Any]) -> "EncodecExtractorConfig":
        return EncodecExtractorConfig(**data)


class EncodecExtractor(FeatureExtractor):
    name = "encodec"
    config_type = EncodecExtractorConfig

    @cached_property
    def _codec(self) -> Encodec:
        path = model_path(model_source(str(self.config.model)), "model", read_encodec_config)
        device = Device.cpu() if self.config.device == "cpu" else Device(self.config.device)
        return Encodec(path, self.config.bandwidth, device)

    def __getstate__(self) -> dict[str, Any]:
        """lhotse sends extractors to its workers, each of which then loads the model itself."""
        return {"config": self.config}

    @property
    def frame_shift(self) -> float:
        return self._codec.config.hop / self._codec.sampling_rate

    def feature_dim(self, sampling_rate: int) -> int:
        return self._codec.config.num_codebooks(self.config.bandwidth)

    def extract(self, samples: Any, sampling_rate: int) -> Array:
        """int64 [frames, codebooks], from [samples] or [channels, samples] at any rate."""
        mono, rate = np.atleast_2d(np.asarray(samples, np.float32)).mean(0), self._codec.sampling_rate
        if sampling_rate != rate:
            length = to_samples(len(mono) / sampling_rate, rate)
            mono = soxr.resample(mono, sampling_rate, rate)[:length]
            mono = np.pad(mono, (0, length - len(mono)), "edge")
        return self._codec(mono)


register_extractor(EncodecExtractor)
