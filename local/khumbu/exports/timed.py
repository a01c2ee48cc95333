"""The exports that are text alone: NeMo's manifest, CTM, RTTM, TextGrid and SRT."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from praatio import textgrid

from khumbu.digests import digest
from khumbu.exports.contents import WORDS, Contents
from khumbu.exports.utterance import Utterance
from khumbu.manifests import Cut, without_context
from khumbu.table.held_out import origin_of
from khumbu.text.languages import UNKNOWN, is_stated, language_or_unknown


def write_nemo(folder: Path, utterances: Iterable[Utterance], contents: Contents) -> None:
    with (folder / "manifest.json").open("wb") as manifest:
        for each in utterances:
            cut, record = without_context(each.cut), each.record()
            span = {"audio_filepath": cut.recording.sources[0].source, "offset": cut.start, "duration": cut.duration}
            record.pop(WORDS, None)
            if is_stated(language := record.pop("language", None)):
                known = language_or_unknown(language, UNKNOWN)
                record["lang"] = language if known == UNKNOWN else known.code
            manifest.write(msgspec.json.encode(span | record | span) + b"\n")


_Span = tuple[float, float, str]
_LONGEST_NAME = 200  # in bytes


def write_ctm(folder: Path, utterances: Iterable[Utterance], contents: Contents) -> None:
    with (folder / "words.ctm").open("w", encoding="utf-8") as file:
        for cuts in _by_recording(utterances):
            items = (item for cut in cuts for item in (cut.supervisions[0].alignment or {}).get("word", ()))
            for word, start, length, score in sorted((item for item in items if item[0].strip()), key=lambda i: i[1]):
                cells = (
                    cuts[0].recording.id,
                    "1",
                    f"{start:.3f}",
                    f"{length:.3f}",
                    word,
                    *([f"{score}"] if score is not None else []),
                )
                file.write(" ".join("_".join(cell.split()) for cell in cells) + "\n")


def write_rttm(folder: Path, utterances: Iterable[Utterance], contents: Contents) -> None:
    """In the corpus's own recordings, also where a step has changed the audio."""
    with (folder / "turns.rttm").open("w", encoding="utf-8") as file:
        for each in utterances:
            origin, speaker = origin_of(each.cut), each.cut.supervisions[0].speaker or "unknown"
            cells = origin.recording, "1", f"{origin.start:.3f}", f"{origin.duration:.3f}", "<NA>", "<NA>", speaker
            file.write(f"SPEAKER {' '.join('_'.join(cell.split()) for cell in cells)} <NA> <NA>\n")


def write_srt(folder: Path, utterances: Iterable[Utterance], contents: Contents) -> None:
    for cuts in _by_recording(utterances):
        has_turns = len({cut.supervisions[0].speaker for cut in cuts}) > 1
        # pysubs2 would take a backslash for one of ASS's codes.
        with _file_for(folder, cuts, "srt").open("w", encoding="utf-8") as file:
            for number, cut in enumerate(cuts, 1):
                (start, end, text), speaker = _span(cut), cut.supervisions[0].speaker
                label = f"[{speaker}]: " if has_turns and speaker else ""
                file.write(f"{number}\n{_clock(start)} --> {_clock(end)}\n{' '.join((label + text).split())}\n\n")


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds // 1000:02d},{milliseconds % 1000:03d}"


def write_textgrid(folder: Path, utterances: Iterable[Utterance], contents: Contents) -> None:
    for cuts in _by_recording(utterances):
        grid = textgrid.Textgrid(0, length := cuts[0].recording.duration)
        for speaker in dict.fromkeys(cut.supervisions[0].speaker for cut in cuts):
            own = [cut for cut in cuts if cut.supervisions[0].speaker == speaker]
            items = (item for cut in own for item in (cut.supervisions[0].alignment or {}).get("word", ()))
            words = sorted((start, start + seconds, word) for word, start, seconds, _ in items)
            for kind, spans in (("utterances", list(map(_span, own))), ("words", words)):
                for number, tier in enumerate(_without_overlap(spans, length)):
                    name = " - ".join(
                        filter(None, (f"{speaker or ''}{f' ({number + 1})' if number else ''}".strip(), kind))
                    )
                    grid.addTier(textgrid.IntervalTier(name, tier, 0, length))
        grid.save(str(_file_for(folder, cuts, "TextGrid")), "long_textgrid", includeBlankSpaces=True)


def _by_recording(utterances: Iterable[Utterance]) -> Iterator[list[Cut]]:
    cuts = (without_context(each.cut) for each in utterances if each.cut.text)
    return (sorted(own, key=lambda cut: cut.start) for _, own in itertools.groupby(cuts, lambda cut: cut.recording.id))


def _span(cut: Cut) -> _Span:
    return cut.start, cut.start + cut.duration, cut.text or ""


def _without_overlap(spans: list[_Span], length: float) -> list[list[_Span]]:
    """A span that overlaps goes to a further tier."""
    tiers: list[list[_Span]] = []
    for start, end, text in ((round(max(0, a), 6), min(round(b, 6), length), text) for a, b, text in spans):
        if start < end:
            if (tier := next((each for each in tiers if each[-1][1] <= start), None)) is None:
                tiers.append(tier := [])
            tier.append((start, end, text))
    return tiers


def _file_for(folder: Path, cuts: list[Cut], ending: str) -> Path:
    name = cuts[0].recording.id
    plain = re.sub(r"^\.|[/\\\0]", "_", name).encode()[:_LONGEST_NAME].decode(errors="ignore")
    return folder / f"{plain}{f'-{digest(name)[:8]}' if plain != name else ''}.{ending}"
