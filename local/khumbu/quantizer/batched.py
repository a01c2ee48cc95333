"""The codebook search and the trainer's sums in plain torch. khumbu.kernels.search describes the search."""

import torch
from torch import Tensor

from khumbu.arrays import Array, Floats
from khumbu.models.device import Device
from khumbu.models.products import Products, in_tiles
from khumbu.quantizer.codebooks import CODEBOOK_SIZE, Codebooks


class TorchSearch:
    def __init__(self, quantizer: Codebooks) -> None:
        self._device, self._tile_rows = quantizer.device.name, Products(quantizer.device).tile_rows
        self._books, self._widths = quantizer.num_codebooks, quantizer.widths
        self._origin, self._centres = map(self._tensor, quantizer.centred())
        self._norms = self._centres.square().sum(1)
        shape = self._books, CODEBOOK_SIZE
        # [codebook, other codebook, its index, index]
        self._pair = (2 * self._centres @ self._centres.T).view(*shape, *shape).permute(2, 0, 1, 3).contiguous()
        start = quantizer.start
        self._guess = (self._tensor(start.weight), self._tensor(start.bias)) if start else None

    def _tensor(self, array: Floats) -> Tensor:
        return torch.tensor(array, device=self._device).float()

    def __call__(self, frames: Array) -> Array:
        return self.of_tensor(torch.tensor(frames, device=self._device)).cpu().numpy()

    def of_tensor(self, frames: Tensor) -> Tensor:
        return in_tiles(self._search, self._tile_rows, frames)

    def _search(self, frames: Tensor) -> Tensor:
        frames, shape = frames.float(), (len(frames), self._books, CODEBOOK_SIZE)
        unary = torch.addmm(self._norms, frames - self._origin, self._centres.T, alpha=-2).view(shape)
        chosen = torch.nn.functional.linear(frames, *self._guess).view(shape).argmax(2) if self._guess else None
        moving = torch.ones(len(frames), 1, dtype=torch.bool, device=self._device)
        for width in self._widths:
            found = self._sweep(unary, chosen, width)
            if chosen is not None:
                moving &= (found != chosen).any(1, keepdim=True)
                found = torch.where(moving, found, chosen)
            chosen = found
        assert chosen is not None
        return chosen.to(torch.uint8)

    def _sweep(self, unary: Tensor, chosen: Tensor | None, width: int) -> Tensor:
        count = len(unary)
        paths, costs = unary.new_zeros(count, 1, 0, dtype=torch.long), unary.new_zeros(count, 1)
        for book, table in enumerate(self._pair):
            own = unary[:, book]
            if chosen is not None:
                own = sum((table[other][chosen[:, other]] for other in range(book + 1, self._books)), own)
            rows = own[:, None].repeat(1, paths.shape[1], 1)
            for other in range(book):
                rows += table[other][paths[..., other]]
            if chosen is not None:
                costs = costs - rows.take_along_dim(chosen[:, book, None, None], 2)[..., 0]
            costs, best = rows.add_(costs[..., None]).flatten(1).topk(width, largest=False)
            kept = paths.gather(1, (best // CODEBOOK_SIZE)[..., None].expand(-1, -1, book))
            paths = torch.cat([kept, (best % CODEBOOK_SIZE)[..., None]], 2)
        return paths[:, 0]


class TorchFrames:
    def __init__(self, frames: Array, device: Device) -> None:
        self._frames, self._tile_rows = torch.tensor(frames, device=device.name), Products(device).tile_rows

    def encode(self, quantizer: Codebooks, count: int) -> Array:
        return TorchSearch(quantizer).of_tensor(self._frames[:count]).cpu().numpy()

    def sums(self, codes: Array, origin: Floats) -> Array:
        device, size = self._frames.device, codes.shape[1] * CODEBOOK_SIZE
        chosen = torch.tensor(codes, device=device).long() + torch.arange(0, size, CODEBOOK_SIZE, device=device)
        shift, sums = torch.tensor(origin, device=device), torch.zeros(size, len(origin), device=device)
        for frames, rows in zip(self._frames.split(self._tile_rows), chosen.split(self._tile_rows), strict=False):
            # A product, because a GPU's scattered sums come out differently each time.
            indicators = sums.new_zeros(len(rows), size).scatter_(1, rows, 1)
            sums.addmm_(indicators.T, frames[: len(rows)].float() - shift)
        return sums.cpu().numpy()
