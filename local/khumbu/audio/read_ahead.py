"""Decoding in background threads, so that a GPU does not wait for it."""

import itertools
import queue
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from khumbu.arrays import Floats
from khumbu.audio.clips import Clip, clips
from khumbu.audio.files import BadAudio
from khumbu.manifests import Cut

_ITEMS_A_RECORDING = 128  # a block has about a megabyte at most


class _Abandoned(Exception):
    pass


class _Feed:
    """One recording's clips, from the thread that decodes them: a header, blocks, and None or a fault for each."""

    def __init__(self, cuts: list[Cut], stop: threading.Event) -> None:
        self._cuts, self._stop = cuts, stop
        self.seconds = sum(cut.duration for cut in cuts)
        self._items: queue.Queue[tuple[Cut, int] | Floats | Exception | None] = queue.Queue(_ITEMS_A_RECORDING)

    def fill(self, rate: int | None) -> None:
        try:
            for cut, length, blocks in clips(self._cuts, rate):
                self._put((cut, length))
                try:
                    for block in blocks:
                        self._put(block)
                    self._put(None)
                except BadAudio as fault:
                    self._put(fault)
        except Exception as error:
            self._put(error)

    def _put(self, item: tuple[Cut, int] | Floats | Exception | None) -> None:
        while not self._stop.is_set():
            try:
                return self._items.put(item, timeout=0.1)
            except queue.Full:
                continue
        raise _Abandoned

    def clips(self) -> Iterator[Clip]:
        for _ in self._cuts:
            header = self._items.get()
            if isinstance(header, Exception):
                raise header
            assert isinstance(header, tuple)
            yield Clip(*header, blocks := self._blocks())
            try:
                deque(blocks, 0)  # whatever the consumer left
            except BadAudio:
                continue

    def _blocks(self) -> Iterator[Floats]:
        while (item := self._items.get()) is not None:
            if isinstance(item, Exception):
                raise item
            assert not isinstance(item, tuple)
            yield item


def clips_ahead(cuts: Iterable[Cut], rate: int | None, threads: int, seconds: float) -> Generator[Clip]:
    """What `clips` gives, with about `seconds` of audio decoded before it is asked for."""
    stop, feeds = threading.Event(), deque[_Feed]()
    # Recordings start in order, so the one that is waited for always has a thread.
    with ThreadPoolExecutor(threads) as pool:
        try:
            for _, group in itertools.groupby(cuts, key=lambda cut: cut.recording.sources[0].source):
                feeds.append(_Feed(list(group), stop))
                pool.submit(feeds[-1].fill, rate)
                while len(feeds) > threads and sum(feed.seconds for feed in feeds) - feeds[0].seconds > seconds:
                    yield from feeds.popleft().clips()
            for feed in feeds:
                yield from feed.clips()
        finally:
            stop.set()
