"""LJ Speech: `metadata.csv`, with id|text|normalised text on each line, and `wavs/`."""

from collections.abc import Iterator

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Segment
from khumbu.corpora.pairing import Line
from khumbu.corpora.undivided import OneTranscript


class LjSpeech(OneTranscript):
    prefix = "ljspeech"
    transcript, audio_folder = "metadata.csv", "wavs"
    archive = Archive(
        "https://data.keithito.com/data/speech",
        "LJSpeech-1.1.tar.bz2",
        "c4763be9595ddfa79c2fc6eaeb3b6c8e",
        "LJSpeech-1.1",
    )

    def lines(self) -> Iterator[Line]:
        """The file is no CSV: its quotation marks are part of the text."""
        for number, line in enumerate(self.texts.lines(self.folder / self.transcript), 1):
            name, *texts = (field.strip() for field in line.strip().rstrip("|").split("|"))
            source = f"{self.transcript}:{number}"
            if len(texts) in (1, 2):
                custom = {"normalized_text": texts[-1]}
                yield source, Segment(name, text=texts[0], language="English", gender="female", custom=custom)
            elif name:
                yield source, Segment(name, fault=f"{source} is not of the form id|text|normalised text")
