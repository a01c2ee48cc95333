"""The reader of --recipe longform: each recording is one item, with whatever text it has."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from khumbu.corpora.corpus import Cue, Entry, Segment
from khumbu.corpora.custom.corpus import CustomCorpus, Read, some_of

_NOBODY = {"speaker": None, "gender": None}


class LongformCorpus(CustomCorpus):
    prefix = "longform"
    is_unsegmented = True

    def entries(self, set_name: str) -> Iterator[Entry]:
        """Times that the corpus states become hints, so a recording is in one set whoever speaks in it."""
        for entry in super().entries(set_name):
            usable = [segment for segment in entry.segments if not segment.fault]
            faulty_ones = [segment for segment in entry.segments if segment.fault]
            entry.segments = [*([_as_one(entry.id, usable)] if usable else ()), *faulty_ones]
            entry.declared_seconds = None
            yield entry

    @cached_property
    def _read(self) -> Read:
        from khumbu.corpora.custom.catalogue import Catalogue
        from khumbu.corpora.custom.mixed_forms import MixedForms
        from khumbu.corpora.custom.recognition import Recogniser

        reading = self._reading()
        found = Recogniser(reading, None if self._given.is_dir() else self._given.name).all_listings()
        mixed = MixedForms(reading, found.sources, is_a_folder=self._given.is_dir())
        catalogue = Catalogue(mixed.rows())
        notices = [f"found {source.describe()} ({source.name})" for source in found.sources[:5]]
        if unread := some_of(iter([*found.left_out, *mixed.unused()])):
            notices.append(f"not read, since they belong to no recording: {unread}")
        self._require_one_encoding()
        notices += self.texts.notices() + catalogue.settle_sets()
        return Read(catalogue, reading.channels.first, sorted(reading.locator.awaited), notices, reading.locator.texts)


def _as_one(name: str, segments: list[Segment]) -> Segment:
    first, speakers = segments[0], {segment.speaker for segment in segments}
    cues = [Cue(each.start, each.end, each.text, 0, each.speaker) for each in segments if each.text]
    whole = replace(first, id=name, start=0.0, end=None, text=None, alignment=None, dropped=None, cues=cues or None)
    return whole if len(segments) == 1 else replace(whole, custom=None, **({} if len(speakers) == 1 else _NOBODY))
