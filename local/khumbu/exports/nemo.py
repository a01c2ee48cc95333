"""NeMo's manifest, which points into the recordings where they lie."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from khumbu.exports.contents import Contents
from khumbu.exports.utterance import WORDS, Utterance
from khumbu.manifests import without_context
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
