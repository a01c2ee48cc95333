"""Baker (BZNSYP): `Wave/`, and a file of line pairs: an id with its marked-up text, then its pinyin."""

import re
from collections.abc import Iterator

from khumbu.corpora.archives import Archive
from khumbu.corpora.corpus import Segment
from khumbu.corpora.pairing import Line
from khumbu.corpora.undivided import OneTranscript
from khumbu.errors import UserError
from khumbu.text.normalize import strip_prosody


class Baker(OneTranscript):
    prefix = "baker_zh"
    transcript, audio_folder = "ProsodyLabeling/000001-010000.txt", "Wave"
    archive = Archive(
        "https://huggingface.co/openspeech/BZNSYP/resolve/main",
        "BZNSYP.tar.bz2",
        "5e771051f90732c789ad50a4a39fa5104f53b47355ec487cdd2cb7d06ee969d8",
        "BZNSYP",
    )

    def lines(self) -> Iterator[Line]:
        """Lines are told apart by their form, so that a missing one shifts nothing."""
        custom: dict[str, str] | None = None
        for number, line in enumerate(map(str.strip, self.texts.lines(self.folder / self.transcript)), 1):
            if found := re.fullmatch(r"([0-9]+)(?:\s+(.*))?", line):
                text = found[2] or ""
                custom = {"normalized_text": strip_prosody(text)}
                segment = Segment(found[1], text=text, language="Chinese", gender="female", custom=custom)
                yield f"{self.transcript}:{number}", segment
            elif line and (custom is None or "pinyin" in custom):
                raise UserError(f"{self.folder / self.transcript}:{number}: expected an id and its text.")
            elif line and custom:
                custom["pinyin"] = line
