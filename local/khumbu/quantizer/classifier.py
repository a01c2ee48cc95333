"""Fitting `to_logits`, from whose guess multi_quantization's own search starts.

Each codebook gets a linear discriminant, which has a closed form, and then a short descent on
the cross-entropy. Both work on whitened frames.
"""

from concurrent.futures import Executor

import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu.arrays import Array, Floats
from khumbu.models.device import Device
from khumbu.quantizer.codebooks import CODEBOOK_SIZE, Classifier

_MAX_FRAMES = 100_000
_BATCH, _LEAST_STEPS, _MOST_EPOCHS = 512, 190, 2
_LEARNING_RATE, _DECAYS = 0.02, (0.9, 0.999)
_VARIANCE_FLOOR = 0.01  # of the mean variance; directions with less are not blown up


def fit_classifier(frames: Array, codes: Array, centres: Floats, device: Device, threads: Executor) -> Classifier:
    """The frames are in random order."""
    white = torch.tensor(frames[:_MAX_FRAMES], device=device.name).float()
    labels = torch.tensor(codes[:_MAX_FRAMES], device=device.name).long()
    mean = white.mean(0)
    white -= mean
    variances, axes = torch.linalg.eigh((white.T @ white).double() / len(white))
    floored = variances + _VARIANCE_FLOOR * variances.mean() + 1e-20
    whitening = (axes / floored.sqrt()).float()
    for block in white.split(4096):
        block[:] = block @ whitening

    def fit(book: int) -> tuple[Tensor, Tensor]:
        own = (torch.tensor(centres[book], device=device.name) - (0 if book else mean)) @ whitening
        weight, bias = _discriminant(white, variances / floored, labels[:, book], own.double())
        _descend(weight, bias, white, labels[:, book])
        weight = weight @ whitening.T
        return weight, bias - weight @ mean

    weights, biases = zip(*threads.map(fit, range(len(centres))), strict=True)
    return Classifier(torch.cat(weights).cpu().numpy(), torch.cat(biases).cpu().numpy())


def _discriminant(frames: Tensor, variances: Tensor, codes: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Takes a frame as its centre plus Gaussian noise: the other codebooks, and the error."""
    counts = codes.bincount(minlength=CODEBOOK_SIZE)
    sums = torch.stack([frames[rows].sum(0) for rows in codes.argsort(stable=True).split(counts.tolist())])
    shares, cross = counts.double() / len(codes), sums.T.double() @ centres / len(codes)
    noise = torch.diag(variances + 1e-3) - cross - cross.T + (centres.T * shares) @ centres
    weight = torch.linalg.solve(noise, centres.T).T
    return weight.float().contiguous(), ((shares + 1e-6).log() - (weight * centres).sum(1) / 2).float()


def _descend(weight: Tensor, bias: Tensor, frames: Tensor, codes: Tensor) -> None:
    """Adam, in place, with a rate that falls to zero. torch's own takes seconds to import."""
    starts = list(range(0, len(frames), _BATCH))
    starts *= 1 if len(starts) >= _LEAST_STEPS else _MOST_EPOCHS
    moments = [(torch.zeros_like(part), torch.zeros_like(part)) for part in (weight, bias)]
    for step, start in enumerate(starts, 1):
        batch = frames[start : start + _BATCH]
        logits = F.linear(batch, weight, bias)
        # The floor keeps the exponentials from going subnormal, where arithmetic is very slow.
        slope = (logits - logits.amax(1, keepdim=True)).clamp_(min=-20).softmax(1)
        slope[torch.arange(len(batch), device=batch.device), codes[start : start + _BATCH]] -= 1
        rate = (
            _LEARNING_RATE * (1 - (step - 1) / len(starts)) * (1 - _DECAYS[1] ** step) ** 0.5 / (1 - _DECAYS[0] ** step)
        )
        for part, gradient, (first, second) in zip(
            (weight, bias), (slope.T @ batch, slope.sum(0)), moments, strict=True
        ):
            first.lerp_(gradient, 1 - _DECAYS[0])
            second.lerp_(gradient.square(), 1 - _DECAYS[1])
            part.addcdiv_(first, second.sqrt().add_(1e-3), value=-rate)
