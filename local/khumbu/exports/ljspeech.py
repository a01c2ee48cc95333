"""LJSpeech's layout with speakers: WAV files, a table as Piper reads it, and one as Coqui's own formatter does."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from khumbu.digests import digest
from khumbu.exports.contents import Contents
from khumbu.exports.utterance import Utterance

_LONGEST_NAME = 200


def write_ljspeech(folder: Path, utterances: Iterable[Utterance], contents: Contents) -> None:
    with (
        (folder / "metadata.csv").open("w", encoding="utf-8") as piper,
        (folder / "metadata_coqui.csv").open("w", encoding="utf-8") as coqui,
    ):
        for each in utterances:
            name, own = quote(each.cut.id, safe="").replace(".", "%2E"), each.cut.supervisions[0]
            name = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-{digest(name)}"
            (folder / f"{name}.wav").write_bytes(each.audio)
            speaker, text = _cell(own.speaker or "unknown"), _cell(own.spoken_text or "")
            piper.write(f"{name}|{speaker}|{text}\n")
            coqui.write(f"wavs/{name}.wav|{text}|{speaker}\n")


def _cell(text: str) -> str:
    """Some readers split at each pipe, and others take a quote at the start for CSV's. So neither may be there."""
    text = " ".join(text.replace("|", " ").split())
    return text.replace('"', "\u201c", 1).replace('"', "\u201d", 1) if text.startswith('"') else text
