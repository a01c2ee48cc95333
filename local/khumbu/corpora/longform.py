"""The reader of --recipe longform: each recording is one item, with whatever text it has."""

from collections.abc import Iterator

from msgspec.structs import replace

from khumbu.corpora.corpus import Entry, Segment
from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.custom.rows import is_a_turn
from khumbu.timed_text.cues import Cue

_NOBODY = {"speaker": None, "gender": None}


class LongformCorpus(CustomCorpus):
    prefix = "longform"
    is_unsegmented = True

    def entries(self, set_name: str) -> Iterator[Entry]:
        """Times that the corpus states become hints, so a recording is in one set whoever speaks in it."""
        for entry in super().entries(set_name):
            usable = [segment for segment in entry.segments if not segment.fault]
            faulty_ones = [segment for segment in entry.segments if segment.fault]
            as_one = _with_turns if self.options.speakers else _as_one
            entry.segments = [*([as_one(entry.id, usable)] if usable else ()), *faulty_ones]
            entry.declared_seconds = None
            yield entry


def _as_one(name: str, segments: list[Segment]) -> Segment:
    first, speakers = segments[0], {segment.speaker for segment in segments}
    cues = [Cue(each.start, each.end, each.text, 0, each.speaker) for each in segments if each.text]
    whole = replace(first, id=name, start=0.0, end=None, text=None, alignment=None, dropped=None, cues=cues or None)
    return whole if len(segments) == 1 else replace(whole, custom=None, **({} if len(speakers) == 1 else _NOBODY))


def _with_turns(name: str, segments: list[Segment]) -> Segment:
    """They are an RTTM file's, or else the rows of a table that have no text."""
    turns = [Cue(each.start, each.end, "", 0, each.speaker) for each in segments if is_a_turn(each)]
    others = [each for each in segments if not is_a_turn(each)] or [replace(segments[0], **_NOBODY, custom=None)]
    given = next((each.turns for each in segments if each.turns), turns)
    return replace(_as_one(name, others), turns=given or None)
