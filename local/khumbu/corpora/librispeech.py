"""LibriSpeech and mini LibriSpeech: `{set}/{speaker}/{chapter}/` with audio and a `.trans.txt` file."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from khumbu.corpora import openslr
from khumbu.corpora.corpus import Corpus, Entry, Segment, is_audio, printable, walk
from khumbu.engine.task import Step
from khumbu.errors import UserError, did_you_mean
from khumbu.manifests import AlignmentItem
from khumbu.storage.text_files import TextFiles

if TYPE_CHECKING:
    from khumbu.engine.stage import Stage

TOP_FOLDER = "LibriSpeech"
ARCHIVES = {
    name: openslr.Archive(resource, f"{name}.tar.gz", md5, f"{TOP_FOLDER}/{name}")
    for name, resource, md5 in (
        ("dev-clean", 12, "42e2234ba48799c1f50f24a7926300a1"),
        ("dev-other", 12, "c8d0bcc9cca99d4f8b62fcc847357931"),
        ("test-clean", 12, "32fa31d27d2e1cad72775fee3f4849a9"),
        ("test-other", 12, "fb5a50374b501bb3bac4815ee91d3135"),
        ("train-clean-100", 12, "2a93770f6d5c6c964bc36631d331a522"),
        ("train-clean-360", 12, "c0e676e450a7ff2f54aeade5171606fa"),
        ("train-other-500", 12, "d1a0fd59409feb2c614ce4d30c387708"),
        ("dev-clean-2", 31, "6d7ab67ac6a1d2c993d050e16d61080d"),
        ("train-clean-5", 31, "5df7d4e78065366204ca6845bb08f490"),
    )
}


class LibriSpeech(Corpus):
    prefix = "librispeech"

    @property
    def folder(self) -> Path:
        return self._folder_named(TOP_FOLDER)

    def sets_on_disk(self) -> list[str]:
        return [path.name for path in self.folder.iterdir() if path.is_dir() and not path.name.startswith(".")]

    def check_can_get(self, sets: tuple[str, ...], stage: "Stage") -> None:
        openslr.check_reachable(stage, _archives(sets))

    def getting_steps(self, sets: tuple[str, ...], stage: "Stage") -> Iterator[Step]:
        yield from openslr.steps(stage, _archives(sets))

    def files(self, set_name: str) -> Iterator[tuple[str, os.stat_result | None]]:
        for name, status in walk(self.folder, set_name):
            if is_audio(name) or name.lower().endswith((".trans.txt", ".alignment.txt")):
                yield name, status

    def entries(self, set_name: str) -> Iterator[Entry]:
        names = [name for name, _ in self.files(set_name)]
        audio: dict[str, list[str]] = {}
        for name in filter(is_audio, names):
            audio.setdefault(printable(Path(name).stem), []).append(name)
        lines: dict[str, list[tuple[str, Segment]]] = {}
        for name in names:
            if name.lower().endswith(".trans.txt"):
                for source, segment in self._transcript(name):
                    lines.setdefault(segment.id, []).append((source, segment))
        for name in sorted(audio.keys() | lines.keys()):
            yield _entry(name, audio.get(name, []), lines.get(name, []))

    def _transcript(self, name: str) -> Iterator[tuple[str, Segment]]:
        alignment_file = self.folder / (name[: -len(".trans.txt")] + ".alignment.txt")
        alignments = _read_alignments(self.texts, alignment_file) if alignment_file.is_file() else {}
        for number, line in enumerate(self.texts.lines(self.folder / name), 1):
            if words := line.split(maxsplit=1):
                utterance, source = words[0], f"{printable(name)}:{number}"
                segment = Segment(
                    utterance,
                    text="".join(words[1:]).strip(),
                    speaker=utterance.partition("-")[0],
                    language="English",
                    alignment={"word": alignments[utterance]} if utterance in alignments else None,
                )
                yield source, segment


def _archives(sets: tuple[str, ...]) -> dict[str, openslr.Archive]:
    for name in sets:
        if name not in ARCHIVES:
            raise UserError(f"LibriSpeech has no set {name}.{did_you_mean(name, ARCHIVES)}")
    return {name: ARCHIVES[name] for name in sets}


def _entry(name: str, audio: list[str], lines: list[tuple[str, Segment]]) -> Entry:
    """The first line and the first file (FLAC before any other) make the utterance; all else is reported."""
    audio = sorted(audio, key=lambda path: not path.endswith(".flac"))
    segments = [segment for _, segment in lines] or [Segment(name, fault=f"{printable(audio[0])} is in no transcript")]
    for source, segment in lines[1:]:
        segment.fault = f"duplicate id: {source} repeats {lines[0][0]}"
    if lines and not segments[0].text:
        segments[0].fault = f"{lines[0][0]} has no text"
    if not audio:
        segments[0].fault = f"the audio file is missing for {lines[0][0]}"
    elif printable(audio[0]) != audio[0]:
        return Entry(name, None, [Segment(name, fault=f"the path {printable(audio[0])} is not UTF-8")])
    segments += [Segment(name, fault=f"duplicate id: {printable(other)} repeats {audio[0]}") for other in audio[1:]]
    return Entry(name, audio[0] if audio else None, segments)


def _read_alignments(texts: TextFiles, path: Path) -> dict[str, list[AlignmentItem]]:
    """Lines of `id "word,word" "end,end"`, from the public LibriSpeech alignments."""
    alignments: dict[str, list[AlignmentItem]] = {}
    for number, line in enumerate(texts.lines(path), 1):
        if line.strip():
            try:
                name, words, ends = line.split()
                spans = itertools.pairwise([0.0, *map(float, ends.strip('"').split(","))])
                alignments[name] = [
                    (word, start, round(end - start, 8), None)
                    for word, (start, end) in zip(words.strip('"').split(","), spans, strict=True)
                ]
            except ValueError:
                raise UserError(f'{path}:{number}: expected `id "word,word" "end,end"`.') from None
    return alignments
