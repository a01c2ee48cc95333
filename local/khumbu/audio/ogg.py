"""What libsndfile misses in an Ogg file.

It reads the first stream alone, believes the times that the pages state, and passes over a damaged page, so that
all that follows comes too early.
"""

import os

from khumbu.audio.files import BadAudio
from khumbu.audio.packets import BEGINS, CONTINUES, ENDS, Page, opus_samples, pages_from, with_packets


def judge_ogg(file: int) -> tuple[list[int], bool]:
    """Where each of the joined files starts, and whether a single one is Opus with uneven times."""
    starts, was_beginning, end, stream = [0], True, 0, None
    for page in pages_from(file, 0):
        if not page.is_intact:
            is_last = page.place + len(page.data) == os.fstat(file).st_size
            raise BadAudio(f"the audio is {'truncated or ' * is_last}damaged: one of its pages fails its checksum")
        # The streams of one file, such as sound and picture, all begin at once.
        begins = bool(page.flags & BEGINS) and page.number == 0
        if begins and not was_beginning:
            starts.append(page.place)
        if stream is None:
            stream = _Stream(page)
        elif len(starts) == 1 and page.stream == stream.latest.stream:
            stream.add(page, follows_stray_bytes=page.place > end)
        was_beginning, end = begins, page.place + len(page.data)
    return starts, len(starts) == 1 and stream is not None and stream.is_uneven


class _Stream:
    def __init__(self, first: Page) -> None:
        self.latest, self.is_uneven = first, False
        self._is_opus = any(packet.startswith(b"OpusHead") for packet in next(with_packets([first]))[1])
        self._time = 0
        self._linked: list[Page] = []  # from the page on which the latest's first packet starts
        self._checked: set[tuple[int, int]] = set()

    def add(self, page: Page, follows_stray_bytes: bool) -> None:
        # A recording of a broadcast has the headers, and then joins in the middle.
        if page.number != self.latest.number + 1 and (self._time or follows_stray_bytes):
            raise BadAudio("the audio is damaged: some of its pages are missing")
        self.latest = page
        self._linked = [*self._linked, page] if self._is_opus and page.flags & CONTINUES else [page]
        if page.time > 0:
            # Of the pages that state one length for one count of pieces, one answers for all.
            if self._is_opus and (kind := (page.time - self._time, page.pieces)) not in self._checked:
                self._check_time(page)
                if self._time:
                    self._checked.add(kind)
            self._time, self._linked = page.time, [page]

    def _check_time(self, page: Page) -> None:
        *_, (_, packets) = with_packets(self._linked)
        samples, stated = sum(map(opus_samples, packets)), page.time - self._time
        self.is_uneven |= (samples < stated and self._time > 0) or (samples > stated and not page.flags & ENDS)
