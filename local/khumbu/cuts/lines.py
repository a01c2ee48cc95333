"""A shard's cuts as columns, and lhotse's JSON for them.

Times are worked out for all cuts at once, and what the speed copies share is encoded once. That is
several times faster than a record for each cut.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from khumbu.arrays import Array
from khumbu.manifests import Recording, Supervision, alignment_at_speed, recording_at_speed, samples_at_speed
from khumbu.storage.jsonl import encode, encode_all

_CUT = b'{"type":"MonoCut","id":%b,"start":%b,"duration":%b,"channel":0,"supervisions":[%b],"recording":%b}'
_SUPERVISED = _CUT.replace(b"[%b]", b'[{"id":%b,"recording_id":%b,"start":%b,"duration":%b,"channel":%b]')
# Quotes inside a string are escaped, so this can only be the key.
_BEFORE_THE_REST = b',"channel":'


class Cuts(NamedTuple):
    ids: list[str]
    lines: list[bytes]
    spans: Array  # [cuts, 2]: the first sample and the length
    seconds: float


class Context(NamedTuple):
    """Real audio around each supervision, to make its cut last `seconds` at every speed."""

    seconds: float
    share_before: Array | float
    borders: Array | None = None  # [2, cuts]: the times in the recording that each must stay between


class CutLines:
    """A cut for each supervision, with as much of the context asked for as its recording has."""

    def __init__(
        self,
        by_recording: Sequence[tuple[Recording, list[Supervision]]],
        context: Context | None = None,
        supervised: bool = True,
        customs: Sequence[dict[str, Any] | None] = (),  # of each cut, if any has one
    ) -> None:
        self._endings = [b',"custom":%b}' % encode(each) if each else b"}" for each in customs]
        self._recordings = [recording for recording, _ in by_recording]
        self._counts = [len(group) for _, group in by_recording]
        self._supervisions = supervisions = [each for _, group in by_recording for each in group]
        self._ids, self._supervised = [each.id for each in supervisions], supervised
        self._rests = [line.partition(_BEFORE_THE_REST)[2] for line in map(encode, supervisions)]

        self._rates = np.repeat([recording.sampling_rate for recording in self._recordings], self._counts)
        totals = np.repeat([recording.num_samples for recording in self._recordings], self._counts)
        self._context, self._seconds = context, np.array([each.duration for each in supervisions])
        onset, length = self._samples([each.start for each in supervisions]), self._samples(self._seconds)
        low, high = (0 * totals, totals) if not context or context.borders is None else self._samples(context.borders)
        self._spans = np.stack([onset, np.minimum(length, totals - onset), low, np.minimum(high, totals)])

    def _times(self, factor: float) -> Array:
        """Of the cut in its recording, then of the supervision in its cut."""
        onset, length, low, high = self._spans if factor == 1 else samples_at_speed(self._spans, factor, np.floor)
        if not self._context:
            return np.stack([onset, length, 0 * onset, length])
        extra = np.maximum(0, self._context.seconds - (self._seconds if factor == 1 else length / self._rates))
        wanted = onset - self._samples(extra * self._context.share_before)
        # Counted as a whole, since two roundings could make it a sample longer than a trainer's filter allows.
        whole = np.maximum(length, self._samples([self._context.seconds]))
        first, end = np.maximum(low, wanted), np.minimum(high, wanted + whole)
        return np.stack([first, end - first, onset - first, np.minimum(length, end - onset)])

    def _samples(self, seconds: Array | list[float]) -> Array:
        """As `manifests.to_samples`."""
        samples: Array = np.floor(np.asarray(seconds) * self._rates + 0.5 + 5e-9)
        return samples

    def at_speed(self, factor: float) -> Cuts:
        ids, times, recordings, rests = self._ids, self._times(factor), self._recordings, self._rests
        if factor != 1:
            suffix = f"_sp{factor}"
            ids = [name + suffix for name in ids]
            recordings = [recording_at_speed(recording, factor) for recording in recordings]
            rests = self._with_alignments(factor) if any(each.alignment for each in self._supervisions) else rests
        seconds = times / self._rates
        names, starts, durations = _encoded(ids), _encoded(seconds[0].tolist()), _encoded(seconds[1].tolist())
        inner_starts = _encoded(seconds[2].tolist()) if times[2].any() else [b"0.0"] * len(ids)
        inner_durations = durations if np.array_equal(times[1], times[3]) else _encoded(seconds[3].tolist())
        inner = names, self._repeated([each.id for each in recordings]), inner_starts, inner_durations, rests
        template, inside = (_SUPERVISED, inner) if self._supervised else (_CUT, ([b""] * len(ids),))
        lines = _filled(template, names, starts, durations, *inside, self._repeated(recordings))
        if self._endings:
            lines = [line[:-1] + ending for line, ending in zip(lines, self._endings, strict=True)]
        return Cuts(ids, lines, times[:2].T.astype("<i8"), float(seconds[1].sum()))

    def _repeated(self, values: Sequence[object]) -> list[bytes]:
        return [text for value, count in zip(values, self._counts, strict=True) for text in [encode(value)] * count]

    def _with_alignments(self, factor: float) -> list[bytes]:
        scaled = (
            replace(each, alignment=each.alignment and alignment_at_speed(each.alignment, rate, factor))
            for each, rate in zip(self._supervisions, self._rates.tolist(), strict=True)
        )
        return [encode(each).partition(_BEFORE_THE_REST)[2] for each in scaled]


def _filled(template: bytes, *columns: list[bytes]) -> list[bytes]:
    """As `template % row` for each row, but faster."""
    *before, last = map(itertools.repeat, template.split(b"%b"))
    return list(map(b"".join, zip(*itertools.chain(*zip(before, columns, strict=True)), last, strict=False)))


def _encoded(values: Sequence[object]) -> list[bytes]:
    return encode_all(values).split(b"\n")[:-1]
