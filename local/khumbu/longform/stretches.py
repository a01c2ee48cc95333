"""The parts of a recording that workers take one by one. Light enough for planning."""

import msgspec

STRETCH_SECONDS = 300


class Stretch(msgspec.Struct, array_like=True):
    identity: str  # of the recording's samples
    path: str
    is_converted: bool  # if so the path starts at the work directory, and otherwise at the corpus
    start: int
    end: int | None  # None for the recording's
    seconds: float

    @property
    def key(self) -> str:
        return f"{self.identity}/{self.start}"


def stretches_of(identity: str, path: str, is_converted: bool, seconds: float) -> list[Stretch]:
    starts = [number * STRETCH_SECONDS for number in range(max(1, round(seconds / STRETCH_SECONDS)))]
    spans = zip(starts, [*starts[1:], None], strict=True)
    return [Stretch(identity, path, is_converted, start, end, (end or seconds) - start) for start, end in spans]
