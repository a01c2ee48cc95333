"""RTTM files, which say who speaks when in a long recording."""

import os
from collections import defaultdict

from khumbu.corpora.custom.reading import Reading
from khumbu.corpora.custom.timed_files import is_for
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES, stem_of
from khumbu.errors import UserError
from khumbu.timed_text.annotations import rttm_cues
from khumbu.timed_text.cues import Cue, Faulty


def turns_by_audio(reading: Reading) -> dict[str, list[Cue]]:
    """A file that is named like a recording is that one's. Any other names its recordings in its lines."""
    names = [name for name in reading.unused.files if name.lower().endswith(".rttm")]
    audio, found, sources = defaultdict[str, list[str]](list), dict[str, list[Cue]](), dict[str, str]()
    for path in reading.audio_files() if names else ():
        audio[stem_of(os.path.basename(path))].append(path)
    for name in names:
        reading.unused.take(name)
        for recording, cues in _by_recording(reading, name, audio).items():
            folders = {os.path.dirname(path) for path in audio.get(recording, ())}
            own = [
                each
                for each in audio.get(recording, ())
                if is_for(os.path.dirname(name), os.path.dirname(each), folders)
            ]
            if not own:
                reading.unused.add(f"{name}:{cues[0].line}", "turns of recordings that are missing", cues[0].recording)
            for path in own:
                if sources.setdefault(path, name) != name and _spoken(found[path]) != _spoken(cues):
                    raise UserError(f"{sources[path]} and {name} give {path} different turns. Remove the wrong one.")
                found[path] = cues
    return found


def _by_recording(reading: Reading, name: str, audio: dict[str, list[str]]) -> dict[str, list[Cue]]:
    found = defaultdict[str, list[Cue]](list)
    try:
        for cue in rttm_cues(reading.texts.text(reading.folder / name, 16 * MAX_TRANSCRIPT_BYTES)):
            found[stem_of(os.path.basename(cue.recording))].append(cue)
    except Faulty as fault:
        raise UserError(f"{reading.folder / name}:{fault.args[0]}: {fault.args[1]}.") from None
    if not found:
        reading.unused.add(name, "files of turns without any")
    stem = stem_of(os.path.basename(name).rpartition(".")[0])
    return {stem: next(iter(found.values()))} if len(found) == 1 and stem in audio else found


def _spoken(cues: list[Cue]) -> set[tuple[float, float | None, str | None]]:
    return {(cue.start, cue.end, cue.speaker) for cue in cues}
