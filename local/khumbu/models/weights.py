"""The weights of a transformers model folder or of one file, read without running code."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from khumbu.arrays import Array, Floats
from khumbu.errors import UserError
from khumbu.models.folder import weight_files


def pretrained(kind: str, folder: Path) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, found = getattr(transformers, kind).from_pretrained(folder, dtype="float32", output_loading_info=True)
    for name in sorted(found["missing_keys"]):  # it would go on with random ones
        raise UserError(f"the weights in {folder} lack {name}, which its architecture calls for.")
    return model.eval()


class Weights:
    """Named arrays in float32. Only those that are asked for are read."""

    def __init__(self, folder: Path, prefix: str = "", rename: Callable[[str], str] = str) -> None:
        self._folder = folder
        stored = (item for file in weight_files(folder) for item in readers(file).items())
        self._readers = {rename(name.removeprefix(prefix)): reader for name, reader in stored}

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def __getitem__(self, name: str) -> Floats:
        if name not in self._readers:
            raise UserError(f"the weights in {self._folder} lack {name}, which its architecture calls for.")
        return self._readers[name]().astype(np.float32, copy=False)

    def bias(self, module: str) -> Floats | None:
        return self[name] if (name := f"{module}.bias") in self._readers else None

    def kernel(self, module: str) -> Floats:
        """A convolution's weight, with weight normalisation folded in under either of its names."""
        for gain_name, direction_name in (
            ("weight_g", "weight_v"),
            ("parametrizations.weight.original0", "parametrizations.weight.original1"),
        ):
            if f"{module}.{gain_name}" in self:
                gain, direction = self[f"{module}.{gain_name}"], self[f"{module}.{direction_name}"]
                axes = tuple(axis for axis, size in enumerate(gain.shape) if size == 1)
                norm = np.sqrt(np.square(direction).sum(axes, np.float64, keepdims=True))
                kernel: Floats = direction * (gain / norm).astype(np.float32)
                return kernel
        return self[f"{module}.weight"]


def readers(file: Path) -> dict[str, Callable[[], Array]]:
    """A function for each array of a safetensors or torch file. A torch file that holds anything else is refused."""
    try:
        return _safetensors_readers(file) if file.suffix == ".safetensors" else _torch_readers(file)
    except OSError:
        raise
    except Exception as error:  # torch raises many kinds for a damaged file
        cause = str(error) if isinstance(error, SafetensorError) else "it is damaged, or holds more than tensors"
        raise UserError(f"cannot read the weights in {file}: {cause}. Get the file again.") from error


def _safetensors_readers(file: Path) -> dict[str, Callable[[], Array]]:
    def read(name: str, needs_torch: bool) -> Array:
        # Opened anew, so that the pages that were read do not stay mapped.
        with safe_open(file, "pt" if needs_torch else "np") as opened:
            tensor = opened.get_tensor(name)
        return np.asarray(tensor.float() if needs_torch else tensor)

    with safe_open(file, "np") as opened:
        names = opened.keys()
        return {name: partial(read, name, opened.get_slice(name).get_dtype() == "BF16") for name in names}


def _torch_readers(file: Path) -> dict[str, Callable[[], Array]]:
    import torch

    def read(tensor: torch.Tensor) -> Array:
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)

    with file.open("rb") as head:
        is_zip = head.read(2) == b"PK"  # only torch's newer container can be mapped
    tensors = torch.load(file, map_location="cpu", weights_only=True, mmap=is_zip)
    return {name: partial(read, tensor) for name, tensor in tensors.items() if isinstance(tensor, torch.Tensor)}
