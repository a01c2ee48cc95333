"""LibriSpeech and mini LibriSpeech: `{set}/{speaker}/{chapter}/` with audio and a `.trans.txt` file."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from khumbu.corpora.archives import Archive, chosen
from khumbu.corpora.corpus import Corpus, Entry, Segment
from khumbu.corpora.files import File, is_audio, printable, walk
from khumbu.corpora.pairing import Line, paired
from khumbu.errors import UserError
from khumbu.manifests import AlignmentItem
from khumbu.storage.text_files import TextFiles

TOP_FOLDER = "LibriSpeech"
ARCHIVES = {
    name: Archive(resource, f"{name}.tar.gz", md5, f"{TOP_FOLDER}/{name}")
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
        return self._subfolders()

    def archives(self, sets: tuple[str, ...]) -> dict[str, Archive]:
        return chosen(ARCHIVES, sets, TOP_FOLDER)

    def files(self, set_name: str) -> Iterator[File]:
        for name, status in walk(self.folder, set_name):
            if is_audio(name) or name.lower().endswith((".trans.txt", ".alignment.txt")):
                yield name, status

    def entries(self, set_name: str) -> Iterator[Entry]:
        names = [name for name, _ in self.files(set_name)]
        transcripts = (name for name in names if name.lower().endswith(".trans.txt"))
        return paired(names, (line for name in transcripts for line in self._transcript(name)))

    def _transcript(self, name: str) -> Iterator[Line]:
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
