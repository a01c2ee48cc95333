"""A group of items: each one's turns, and its voices, which have no names yet unless the corpus gives them."""

import itertools
from collections import Counter
from contextlib import suppress
from functools import lru_cache

import msgspec
import numpy as np

from khumbu.arrays import Floats
from khumbu.audio.clips import clips
from khumbu.audio.files import BadAudio
from khumbu.corpora.corpus import Voiced
from khumbu.engine.job import Job
from khumbu.speakers.listening import Pieces, joined, segmentation_of
from khumbu.speakers.scale import Pairs
from khumbu.speakers.segmentation import Segmentation
from khumbu.speakers.survey import Item, stretches_of
from khumbu.speakers.turns import OVERLAP, RATE, TICKS, Turn
from khumbu.speakers.voices import LEAST_TICKS, voices_of
from khumbu.storage import jsonl, packs
from khumbu.timed_text.cues import Cue

_PAIRS_KEPT, _MOST_CANDIDATES, _SAMPLE_TICKS, _TICKS_OF_A_FEW_WORDS = 50, 3, 500, 150


class Found(msgspec.Struct):
    """Of one item."""

    key: str
    file: str  # the channels of one file have the same
    voiced: Voiced
    stated: str | None  # the speaker of its main voice
    sums: bytes = b""  # of each voice's embeddings
    counts: list[float] = []
    is_brief: bool = False  # so it may join a voice, but cannot found one
    pairs: Pairs = msgspec.field(default_factory=lambda: Pairs([], []))


def find_voices(job: Job) -> None:
    is_long, finds, name = job.settings["is_long"], job.settings["speakers"] == "find", job.param("turns", str)
    results = (each for file in job.param("pieces", list[str]) for each in jsonl.read(job.work.root / file, Pieces))
    pieces = {each.key: each for each in results}
    with job.output(job.path("turns")).open("wb") as pack, jsonl.Writer(job.output(job.path("results"))) as writer:
        for item in packs.read(job.path("pack"), job.param("extent", tuple[int, int]), Item):
            turns, vectors = joined(stretches := [pieces[each.cut.id] for each in stretches_of(item)])
            found = Found(item.key, item.recording.sources[0].source, Voiced([], []), item.speaker)
            if item.turns:
                turns, found.voiced.names = _as_given(item.turns)
            elif finds:
                turns, clusters, pairs = voices_of(turns, vectors, job.settings["num_speakers"] if is_long else 1)
                found.sums, found.counts = clusters.sums.tobytes(), clusters.counts.tolist()
                found.pairs = Pairs(*(each[:: 1 + len(each) // _PAIRS_KEPT] for each in pairs))
                found.voiced.names = [None] * len(found.counts)
                lengths = [each.end - each.start for each in turns]
                found.is_brief = max(lengths, default=0) < LEAST_TICKS or sum(lengths) < _TICKS_OF_A_FEW_WORDS
            elif turns:
                found.voiced.names = _names_of_tracks(job, item, turns)
                found.voiced.changes = [at for each in stretches for at in each.changes]
            ticks = _ticks_by_voice(turns)
            found.voiced.seconds = [ticks[number] / TICKS for number in range(len(found.voiced.names))]
            if is_long and turns:
                found.voiced.turns = name, *packs.append(pack, jsonl.encode_all(turns))
            writer.write(found)


def _ticks_by_voice(turns: list[Turn]) -> Counter[int]:
    ticks = Counter[int]()
    for start, end, voice in turns:
        ticks[voice] += end - start
    return ticks


def _as_given(cues: list[Cue]) -> tuple[list[Turn], list[str | None]]:
    numbers = {name: number for number, name in enumerate(dict.fromkeys(cue.speaker for cue in cues))}
    ends = ((at, numbers[cue.speaker], step) for cue in cues for at, step in ((cue.start, 1), (cue.end or 0, -1)))
    turns, speaking = [], Counter[int]()
    for (start, voice, step), (end, _, _) in itertools.pairwise(
        sorted((round(at * TICKS), *rest) for at, *rest in ends)
    ):
        speaking[voice] += step
        if (voices := list(+speaking)) and end > start:
            turns.append(Turn(start, end, OVERLAP if voices[1:] else voices[0]))
    return turns, list(numbers)


def _names_of_tracks(job: Job, item: Item, turns: list[Turn]) -> list[str | None]:
    """The item's speaker names the tracks of its main voice. The longest tracks are tried as samples of that."""
    ticks, count = _ticks_by_voice([each for each in turns if each.voice != OVERLAP]), max(t.voice for t in turns) + 1
    if not item.speaker or count == 1:
        return [item.speaker] * count
    segmentation: Segmentation = segmentation_of(job.path("turns_model"))
    sample, left, main = lru_cache(2)(lambda track: _sample(item, turns, track)), Counter(ticks), set[int]()
    for _ in range(_MOST_CANDIDATES):
        if left.total() > sum(ticks[each] for each in main):
            first = left.most_common(1)[0][0]
            own = {each for each in left if each == first or segmentation.are_one_voice(sample(first), sample(each))}
            main = max(main, own, key=lambda tracks: sum(ticks[each] for each in tracks))
            left -= Counter({each: ticks[each] for each in own})
    return [item.speaker if track in main else None for track in range(count)]


def _sample(item: Item, turns: list[Turn], track: int) -> Floats:
    """Its longest pieces, end to end."""
    own = sorted((each for each in turns if each.voice == track), key=lambda each: each.start - each.end)
    own = own[: 1 + np.searchsorted(np.cumsum([each.end - each.start for each in own]), _SAMPLE_TICKS)]
    blocks = [np.zeros(RATE // 8, np.float32)]
    with suppress(BadAudio):
        for clip in clips((item.cut("", each.start / TICKS, each.end / TICKS) for each in own), RATE):
            blocks += clip.blocks
    return np.concatenate(blocks)
