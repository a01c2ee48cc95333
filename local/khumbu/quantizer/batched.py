"""The codebook search and the trainer's sums in plain torch. khumbu.kernels.search describes the search."""

import torch
import torch.nn.functional as F
from torch import Tensor

from khumbu.arrays import Array, Floats
from khumbu.models.device import Device
from khumbu.models.products import Products, in_tiles
from khumbu.quantizer.codebooks import CODEBOOK_SIZE, Codebooks


class TorchSearch:
    def __init__(self, quantizer: Codebooks) -> None:
        self._device, self._tile_rows = quantizer.device.name, Products(quantizer.device).tile_rows
        self._tile_rows *= 2 if quantizer.device.is_gpu else 1  # its many small steps each take a while to start
        self._books, self._widths = quantizer.num_codebooks, quantizer.widths
        self._origin, self._centres = map(self._tensor, quantizer.centred())
        self._norms = self._centres.square().sum(1)
        shape = self._books, CODEBOOK_SIZE
        # [codebook, any centre, index]
        self._pair = (2 * self._centres @ self._centres.T).view(-1, *shape).transpose(0, 1).contiguous()
        self._firsts = torch.arange(0, len(self._centres), CODEBOOK_SIZE, device=self._device)
        start = quantizer.start
        self._guess = (self._tensor(start.weight), self._tensor(start.bias)) if start else None

    def _tensor(self, array: Floats) -> Tensor:
        return torch.tensor(array, device=self._device).float()

    def __call__(self, frames: Array) -> Array:
        return self.of_tensor(torch.tensor(frames, device=self._device)).cpu().numpy()

    def of_tensor(self, frames: Tensor) -> Tensor:
        codes = in_tiles(self._search, self._tile_rows, frames)
        if not frames.isfinite().all():
            raise ValueError("some of the frames' values are not finite")
        return codes

    def _search(self, frames: Tensor) -> Tensor:
        frames, shape = frames.float(), (len(frames), self._books, CODEBOOK_SIZE)
        unary = torch.addmm(self._norms, frames - self._origin, self._centres.T, alpha=-2).view(shape)
        chosen = F.linear(frames, *self._guess).view(shape).argmax(2) if self._guess else None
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
        """A path holds rows of the table of pairs. Its cost with each index of a codebook is a sum of those rows."""
        count, rows_chosen = len(unary), None if chosen is None else chosen + self._firsts
        paths, costs = unary.new_zeros(count, 1, 0, dtype=torch.long), unary.new_zeros(count, 1, 1)
        for book, table in enumerate(self._pair):
            own, is_last = unary[:, book], book == self._books - 1
            if book:
                rows = F.embedding_bag(paths.flatten(0, 1), table, mode="sum").view(count, -1, CODEBOOK_SIZE)
            else:
                rows = own.new_zeros(count, 1, CODEBOOK_SIZE)
            if chosen is not None and rows_chosen is not None:
                own = own if is_last else own + F.embedding_bag(rows_chosen[:, book + 1 :], table, mode="sum")
                costs = costs - rows.take_along_dim(chosen[:, book, None, None], 2)
            rows += costs
            # The best extensions are among those with the indexes whose own best are the lowest.
            kept = 1 if is_last else width
            indexes = (rows.amin(1) + own).topk(kept, largest=False, sorted=False).indices
            candidates = rows.take_along_dim(indexes[:, None], 2) + own.gather(1, indexes)[:, None]
            costs, best = candidates.flatten(1).topk(kept, largest=False, sorted=False)
            extended = paths.gather(1, (best // kept)[..., None].expand(-1, -1, book))
            paths = torch.cat([extended, (indexes.gather(1, best % kept) + book * CODEBOOK_SIZE)[..., None]], 2)
            costs = costs[..., None]
        return paths[:, 0] - self._firsts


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
