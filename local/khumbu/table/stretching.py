"""A speed copy's frames as the nearest frames of its original, which saves running a model on the copy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from khumbu.arrays import Array
from khumbu.manifests import Cut, resampled
from khumbu.table.columns import Row
from khumbu.table.extractor import Extractor


class Stretcher:
    """The runner computes the cuts in `computed` and gives them to `store`. `with_copies` then adds the other rows."""

    def __init__(
        self, cuts: list[Cut], extractor: Extractor, frame_shift: float, store: Callable[[Cut, Iterator[Array]], Row]
    ) -> None:
        self._rate, self._window, self._store = extractor.sampling_rate, extractor.min_samples, store
        self._hop = round(frame_shift * self._rate)
        self._originals = {cut.id: cut for cut in cuts if cut.speed == 1}
        self._copies, self._frames, self.computed = defaultdict[str, list[Cut]](list), dict[str, Array](), list[Cut]()
        for cut in cuts:
            original = self._originals.get(cut.original_id) if cut.speed != 1 else None
            if original and self._covers(original, cut):
                self._copies[original.id].append(cut)
            else:
                self.computed.append(cut)

    def store(self, cut: Cut, pieces: Iterator[Array]) -> Row:
        if cut.id in self._copies:
            self._frames[cut.id] = np.concatenate(list(pieces))
            pieces = iter([self._frames[cut.id]])
        return self._store(cut, pieces)

    def with_copies(self, rows: Iterable[Row], advance: Callable[[float], None]) -> Iterator[Row]:
        """The copies of a cut that is left out are left out for the same reason."""
        for row in rows:
            yield row
            frames = self._frames.pop(row.id, None)
            for copy in self._copies.get(row.id, ()):
                if frames is None:
                    yield replace(row, id=copy.id, made_from="")
                else:
                    nearest = frames[self._nearest(self._originals[row.id], copy, len(frames))]
                    yield replace(self._store(copy, iter([nearest])), silent=row.silent)
                advance(copy.duration)

    def _covers(self, original: Cut, copy: Cut) -> bool:
        """A faster copy that fills a context window holds audio that its original lacks."""
        start, slack = copy.start * copy.speed - original.start, self._hop / self._rate
        has_frames = min(self._count(original), self._count(copy)) > 0
        return has_frames and -slack <= start and start + copy.duration * copy.speed <= original.duration + slack

    def _count(self, cut: Cut) -> int:
        return (resampled(cut, self._rate).num_samples - self._window) // self._hop + 1

    def _nearest(self, original: Cut, copy: Cut, count: int) -> Array:
        """For each frame of the copy, which of the original's `count` frames has its middle nearest."""
        # A model that pads its input gives the copy as many further frames as it gave the original.
        own = np.arange(max(1, self._count(copy) + count - self._count(original)))
        middles = (copy.start * self._rate + own * self._hop + self._window / 2) * copy.speed
        places = (middles - original.start * self._rate - self._window / 2) / self._hop
        nearest: Array = np.rint(places).astype(int).clip(0, count - 1)
        return nearest
