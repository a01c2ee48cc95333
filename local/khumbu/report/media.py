"""Audio and arrays as data: URLs."""

import base64
import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile
from msgspec.structs import replace
from PIL import Image

from khumbu.arrays import Array
from khumbu.audio.files import BadAudio
from khumbu.digests import digest, file_state
from khumbu.features.loading import load_samples
from khumbu.manifests import Cut
from khumbu.storage.atomic import write_atomically

SHOWN_SECONDS = 20
_RATE = 16000
_FORMAT, _TYPE = ("MP3", "audio/mpeg") if "MP3" in soundfile.available_formats() else ("FLAC", "audio/flac")
_SHADES = 32
_DARK_TO_LIGHT = np.array([(13, 17, 48), (52, 64, 140), (30, 140, 150), (130, 205, 110), (252, 240, 150)])


def _url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


class Players:
    """Encoding is most of a report's cost, so the clips of the last one are kept."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._used = folder, set[Path]()

    def __call__(self, cut: Cut) -> str | None:
        """None if the audio cannot be read now."""
        cut = replace(cut, duration=min(cut.duration, SHOWN_SECONDS))
        with suppress(BadAudio, OSError):
            path = self._folder / digest(
                [file_state(Path(cut.recording.sources[0].source)), cut.start, cut.duration, _FORMAT]
            )
            self._used.add(path)
            if not path.exists():
                soundfile.write(encoded := io.BytesIO(), load_samples(cut, _RATE).clip(-1, 1), _RATE, format=_FORMAT)
                write_atomically(path, encoded.getvalue())
            return _url(_TYPE, path.read_bytes())
        return None

    def forget_others(self) -> None:
        for path in set(self._folder.glob("[!.]*")) - self._used:
            path.unlink(missing_ok=True)


def picture(frames: Array) -> str:
    """Time runs to the right. Energies rise upwards, and codebooks go down from the first."""
    rows = frames.T[::-1] if frames.dtype.kind == "f" else frames.T
    low, high = np.quantile(rows, [0.02, 1])
    shades = ((rows - low) / max(high - low, 1e-6) * (_SHADES - 1)).clip(0, _SHADES - 1).astype(np.uint8)
    image, steps = Image.fromarray(np.ascontiguousarray(shades)), np.linspace(0, len(_DARK_TO_LIGHT) - 1, _SHADES)
    colours = [np.interp(steps, range(len(_DARK_TO_LIGHT)), channel) for channel in _DARK_TO_LIGHT.T]
    image.putpalette(np.stack(colours, 1).astype(np.uint8).tobytes())
    image.save(encoded := io.BytesIO(), "PNG", compress_level=3)
    return _url("image/png", encoded.getvalue())
