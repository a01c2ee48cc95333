"""A cut with a new span, audio, text or speaker. The cut that it was stays as it is."""

import difflib
from typing import Any

import msgspec
from msgspec.structs import replace

from khumbu.errors import Rejected, UserError
from khumbu.manifests import AlignmentItem, Cut, Recording, as_written, to_samples
from khumbu.table.columns import ShardFiles
from khumbu.table.held_out import ORIGIN, Origin
from khumbu.table.layout import MIN_SECONDS, CutSource
from khumbu.text.scripts import bare
from khumbu.timed_text.spoken import bare_letters

_SAME_SECONDS = 0.001


class ChangedSet(msgspec.Struct):
    name: str
    sources: list[CutSource]
    files: list[ShardFiles]  # with the step's rows


class Text(msgspec.Struct, omit_defaults=True):
    """What a step that changes the text may return in place of a string."""

    text: str | None = None  # None leaves it as it is
    fields: dict[str, Any] = {}  # for the supervision's custom ones, such as text_source; None removes one
    words: list[AlignmentItem] | None = None  # each with its start in the cut, its length and its confidence


def as_text(value: object) -> Text:
    """Of a step's row."""
    return Text(value) if isinstance(value, str) else msgspec.convert(value, Text)


def with_span(cut: Cut, start: float, end: float, is_all_speech: bool = False) -> Cut:
    """It may reach past the cut, as far as the recording goes. Any context around the supervision stays context."""
    rate, own = cut.sampling_rate, cut.supervisions[0]
    first = max(0, to_samples(cut.start + start, rate))
    last = min(cut.recording.num_samples, to_samples(cut.start + end, rate))
    start, end = first / rate, last / rate
    spoken_from = max(start, cut.start + own.start) if own.start > _SAME_SECONDS else start
    has_context_after = cut.duration - own.start - own.duration > _SAME_SECONDS
    spoken_to = min(end, cut.start + own.start + own.duration) if has_context_after else end
    spoken_from, spoken_to = (start, end) if is_all_speech else (spoken_from, spoken_to)
    if spoken_to - spoken_from < MIN_SECONDS:
        raise Rejected(f"its new span leaves it under {MIN_SECONDS * 1000:g} ms")
    if (first, last - first) == (to_samples(cut.start, rate), cut.num_samples) and not is_all_speech:
        return cut
    alignment = own.alignment and {
        kind: [
            (symbol, max(at, start), round(min(at + length, end) - max(at, start), 6), score)
            for symbol, at, length, score in items
            if at < end and at + length >= start
        ]
        for kind, items in own.alignment.items()
    }
    spoken = to_samples(spoken_from - start, rate) / rate, to_samples(spoken_to - spoken_from, rate) / rate
    supervision = replace(own, start=spoken[0], duration=spoken[1], alignment=alignment)
    return replace(cut, start=start, duration=(last - first) / rate, supervisions=[supervision])


def with_audio(cut: Cut, recording: Recording, origin: Origin) -> Cut:
    """Word times stay only if the length does."""
    own, has_its_length = cut.supervisions[0], abs(recording.duration - cut.duration) <= _SAME_SECONDS
    has_context = cut.duration - own.duration > _SAME_SECONDS
    if has_context and not has_its_length:
        raise UserError(f"{cut.id} has a --context-window, so a step may not change the length of its audio.")
    alignment = own.alignment and {
        kind: [(symbol, round(at - cut.start, 6), length, score) for symbol, at, length, score in items]
        for kind, items in own.alignment.items()
    }
    supervision = replace(
        own,
        recording_id=recording.id,
        duration=min(own.duration, recording.duration - own.start) if has_context else recording.duration,
        alignment=alignment if has_its_length else None,
        custom=(own.custom or {}) | {ORIGIN: origin},
    )
    return replace(cut, start=0.0, duration=recording.duration, recording=recording, supervisions=[supervision])


def with_speaker(cut: Cut, speaker: str) -> Cut:
    own = cut.supervisions[0]
    return (
        cut if (speaker or None) == own.speaker else replace(cut, supervisions=[replace(own, speaker=speaker or None)])
    )


def with_text(cut: Cut, new: Text) -> Cut:
    """As people write it. What was found of an earlier text goes, such as its spoken form."""
    own, of_the_cut = cut.supervisions[0], cut.custom
    if new.text is not None and new.text != as_written(own).text:
        words = (own.alignment or {}).get("word")
        alignment = {"word": with_times(words, new.text.split())} if words else None
        own = replace(
            own, text=new.text, custom=_without(own.custom, "original_text", "normalized_text"), alignment=alignment
        )
    if new.words:
        own = replace(
            own, alignment={"word": [(word, round(cut.start + at, 6), *rest) for word, at, *rest in new.words]}
        )
    if new.fields:
        of_the_cut = of_the_cut and {name: new.fields.get(name, value) for name, value in of_the_cut.items()}
        own = replace(
            own, custom=_without((own.custom or {}) | new.fields, *(n for n, v in new.fields.items() if v is None))
        )
    return cut if own == cut.supervisions[0] else replace(cut, supervisions=[own], custom=of_the_cut)


def _without(custom: dict[str, Any] | None, *names: str) -> dict[str, Any] | None:
    return {name: value for name, value in (custom or {}).items() if name not in names} or None


def _differences(items: list[AlignmentItem], words: list[str]) -> list[tuple[str, int, int, int, int]]:
    old, new = ([bare_letters(each) for each in side] for side in ([item[0] for item in items], words))
    return list(difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes())


def lacks_times(items: list[AlignmentItem], words: list[str]) -> bool:
    """Whether some of the words do not simply take the place of one of the items."""
    return any(kind != "delete" and b - a != d - c for kind, a, b, c, d in _differences(items, words))


def with_times(items: list[AlignmentItem], words: list[str]) -> list[AlignmentItem]:
    """A word that stays keeps its time. New words share, by their lengths, the time of those that they replace.

    One that is only added shares that of the word before it.
    """
    groups: list[tuple[list[AlignmentItem], list[str]]] = [([], [])]
    for kind, a, b, c, d in _differences(items, words):
        if kind == "insert":
            groups[-1][1].extend(words[c:d])
        elif b - a == d - c:
            groups += [([item], [word]) for item, word in zip(items[a:b], words[c:d], strict=True)]
        elif kind == "replace":
            groups.append((items[a:b], words[c:d]))
    found: list[AlignmentItem] = []
    for place, (timed, said) in enumerate(groups[1:]):
        said = said if place else groups[0][1] + said
        at, seconds = timed[0][1], timed[-1][1] + timed[-1][2] - timed[0][1]
        for word in said:
            length = seconds * len(word) / sum(map(len, said))
            is_kept = len(timed) == len(said) == 1 and bare_letters(word) == bare_letters(timed[0][0])
            found.append((bare(word), round(at, 6), round(length, 6), timed[0][3] if is_kept else None))
            at += length
    return found
