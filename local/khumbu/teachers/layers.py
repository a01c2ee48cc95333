"""The teacher's layers, by the names of their weights."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu.arrays import Floats
from khumbu.models.products import Layer, Products
from khumbu.models.weights import Weights

DEFAULT_EPS = 1e-5


class Layers:
    def __init__(self, weights: Weights, products: Products) -> None:
        self._weights, self.products = weights, products

    def __contains__(self, name: str) -> bool:
        return name in self._weights

    def __getitem__(self, name: str) -> Tensor:
        return self._tensor(self._weights[name])

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(np.require(array, requirements="W")).to(self.products.device.name)

    def kernel(self, module: str) -> Tensor:
        return self._tensor(self._weights.kernel(module))

    def bias(self, module: str) -> Tensor | None:
        return None if (bias := self._weights.bias(module)) is None else self._tensor(bias)

    def linear(self, *modules: str, activation: str = "none") -> Layer:
        """Several modules become one product, with their outputs side by side."""
        weight = torch.cat([self[f"{module}.weight"] for module in modules])
        zeros, biases = weight.new_zeros(len(weight) // len(modules)), list(map(self.bias, modules))
        bias = torch.cat([zeros if each is None else each for each in biases])
        return self.products.dense(weight, None if all(each is None for each in biases) else bias, activation)

    def norm(self, module: str, eps: float = DEFAULT_EPS) -> Layer:
        """In float32, whatever the products' precision."""
        gain, shift = self[f"{module}.weight"], self.bias(module)
        return lambda x: F.layer_norm(x.float(), gain.shape, gain, shift, eps)
