"""The weights of a transformers model folder, read without transformers and without running code."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from khumbu.errors import UserError
from khumbu.models.folder import weight_files


class Weights:
    """Named tensors, memory-mapped so that the workers on one machine share them."""

    def __init__(
        self, folder: Path, device: torch.device, dtype: torch.dtype = torch.float32, prefix: str = ""
    ) -> None:
        self._folder, self._device, self._dtype = folder, device, dtype
        self._tensors = {
            name.removeprefix(prefix): tensor
            for file in weight_files(folder)
            for name, tensor in read_tensors(file).items()
        }

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def __getitem__(self, name: str) -> Tensor:
        return self._stored(name).to(self._device, self._dtype)

    def bias(self, module: str) -> Tensor | None:
        name = f"{module}.bias"
        return self[name] if name in self._tensors else None

    def kernel(self, module: str) -> Tensor:
        """A convolution's weight, with weight normalisation folded in under either of its names."""
        for gain_name, direction_name in (
            ("weight_g", "weight_v"),
            ("parametrizations.weight.original0", "parametrizations.weight.original1"),
        ):
            if f"{module}.{gain_name}" in self:
                gain = self._stored(f"{module}.{gain_name}").double()
                direction = self._stored(f"{module}.{direction_name}").double()
                axes = [axis for axis, size in enumerate(gain.shape) if size == 1]
                norm = direction.square().sum(axes, keepdim=True).sqrt()
                return (direction * (gain / norm)).to(self._device, self._dtype)
        return self[f"{module}.weight"]

    def _stored(self, name: str) -> Tensor:
        if name not in self._tensors:
            raise UserError(f"the weights in {self._folder} lack {name}, which its config.json calls for.")
        return self._tensors[name]


def read_tensors(file: Path) -> dict[str, Tensor]:
    """A safetensors or torch file's tensors. A torch file that holds anything else is refused."""
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        with file.open("rb") as head:
            is_zip = head.read(2) == b"PK"  # only torch's newer container can be mapped
        tensors: dict[str, Tensor] = torch.load(file, map_location="cpu", weights_only=True, mmap=is_zip)
    except OSError:
        raise
    except Exception as error:  # torch raises many kinds for a damaged file
        cause = str(error) if isinstance(error, SafetensorError) else "it is damaged, or holds more than tensors"
        raise UserError(f"cannot read the weights in {file}: {cause}. Get the file again.") from error
    return tensors
