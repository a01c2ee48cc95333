"""A Kaldi data directory: wav.scp, and text, utt2spk and segments where it has them."""

import os
from collections.abc import Iterator

from khumbu.corpora.corpus import Segment
from khumbu.corpora.custom.locating import Ambiguous
from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.rows import Row, faulty
from khumbu.errors import UserError
from khumbu.timed_text.cues import parse_seconds

_CHANNELS = {"A": 0, "B": 1, "1": 0, "2": 1}  # of reco2file_and_channel
Keyed = dict[str, tuple[str, str]]  # key -> the rest of its line, and its source


class KaldiDir:
    def __init__(self, reading: Reading, scp: str, set_name: str | None) -> None:
        self.name, self._reading, self._folder, self._set = scp, reading, reading.folder, set_name
        self.has_text = (self._folder / self._beside("text")).is_file()

    def describe(self) -> str:
        present = [name for name in ("text", "utt2spk", "segments") if (self._folder / self._beside(name)).is_file()]
        return "a Kaldi data directory" + (f" with {', '.join(present)}" if present else "")

    def _beside(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.name), name)

    def _read(self, name: str, duplicates: list[Row]) -> Keyed | None:
        if not (path := self._folder / self._beside(name)).is_file():
            return None
        table: Keyed = {}
        self._reading.unused.take(self._beside(name))
        for number, line in enumerate(self._reading.texts.lines(path), 1):
            if words := line.split(maxsplit=1):
                key, source = words[0], f"{self._beside(name)}:{number}"
                if key in table:
                    duplicates.append(faulty(key, source, f"duplicate id: it repeats {table[key][1]}", self._set))
                else:
                    table[key] = "".join(words[1:]).strip(), source
        return table

    def rows(self) -> Iterator[Row]:
        duplicates: list[Row] = []
        audio = self._read("wav.scp", duplicates) or {}
        texts, segments = self._read("text", duplicates), self._read("segments", duplicates)
        speakers, sides = self._read("utt2spk", []) or {}, self._read("reco2file_and_channel", []) or {}
        yield from duplicates

        utterances = audio if segments is None else segments
        located: dict[str, tuple[str, str | None]] = {}
        for name, (value, source) in utterances.items():
            segment = Segment(name, speaker=speakers[name][0] if name in speakers else None)
            try:
                recording, channel = (name, None) if segments is None else _set_span(segment, value)
                if recording not in audio:
                    raise ValueError(f"the recording {recording} is not in wav.scp")
                if recording not in located:
                    located[recording] = self._locate(*audio[recording])
            except (ValueError, Ambiguous) as error:
                yield faulty(name, source, str(error), self._set)
                continue
            if texts is not None:
                segment.text = texts.get(name, ("", ""))[0]
                if not segment.text:
                    segment.fault = self._reading.without_text(f"{source} has no transcript in {self._beside('text')}")
            path, command = located[recording]
            side = _CHANNELS.get(sides.get(recording, ("", ""))[0][-1:].upper())
            if (channel, side) != (None, None) and (command or self._is_mono(path)):
                channel, side = channel or None, None
            recording += "" if channel is None else f"-ch{channel}"
            yield Row(segment, source, path, self._set, recording, None, side if channel is None else channel, command)

        listing = "wav.scp" if segments is None else "segments"
        for name in (texts or {}).keys() - utterances.keys():
            yield faulty(name, (texts or {})[name][1], f"it has no audio in {listing}", self._set)
        named = {value.partition(" ")[0].partition("\t")[0] for value, _ in (segments or {}).values()}
        for name in audio.keys() - named if segments is not None else ():
            yield Row(Segment(name, dropped="recordings without segments"), audio[name][1], None, self._set)

    def _is_mono(self, path: str) -> bool:
        return not (header := self._reading.header(path)) or header.channels == 1

    def _locate(self, value: str, source: str) -> tuple[str, str | None]:
        """A path; or the folder to run in, and a command."""
        if not value.endswith("|"):
            written = value[1:-1] if value[:1] in ("'", '"') and value[:1] == value[-1:] else value
            return self._reading.locator.locate(written, self.name), None
        if not self._reading.options.allow_commands:
            raise UserError(
                f"{self._folder}/{source} is a command: {value[:200]} "
                "Commands are run only with --allow-commands; give that if you trust all of this file."
            )
        # Kaldi runs them from the recipe, which holds data/.
        here = (self._folder / self.name).parent
        recipe = next((folder.parent for folder in (here, *here.parents[:2]) if folder.name == "data"), here)
        return os.path.relpath(recipe, self._folder), value[:-1].strip()


def _set_span(segment: Segment, value: str) -> tuple[str, int | None]:
    """Gives the recording, and its channel."""
    fields = value.split()
    if len(fields) not in (3, 4) or not all(each.isdecimal() and len(each) < 4 for each in fields[3:]):
        raise ValueError("expected `utterance recording start end`, and maybe a channel's number")
    segment.start, end = parse_seconds(fields[1]), parse_seconds(fields[2])
    segment.end = None if end == -1 else end
    return fields[0], int(fields[3]) if fields[3:] else None
