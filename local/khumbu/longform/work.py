"""What workers do: recognise a shard of stretches, and segment a shard of recordings."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

from khumbu.audio.files import BadAudio
from khumbu.corpora.custom.transcript_files import MAX_TRANSCRIPT_BYTES
from khumbu.corpora.steps.long_recordings import Outcome
from khumbu.corrections.anchors import Memory, corrected_spans, recording_key
from khumbu.corrections.table import corrections_in
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.longform.matching import Matcher
from khumbu.longform.models import SpeechModel, letters_by_id
from khumbu.longform.recognition import Recognition
from khumbu.longform.recognizer import Recognizer
from khumbu.longform.script import Alphabet, Script
from khumbu.longform.segmenting import Segmenter
from khumbu.longform.survey import Recording, Stretch
from khumbu.longform.transcribers import CUBLAS
from khumbu.longform.turn_taking import Timeline
from khumbu.models.device import Device
from khumbu.models.placement import device_for
from khumbu.speakers.turns import TICKS, Turn
from khumbu.storage import jsonl, packs
from khumbu.storage.text_files import TextFiles
from khumbu.text.languages import language_named
from khumbu.timed_text.cues import Cue


class Result(msgspec.Struct, array_like=True):
    key: str
    recognition: Recognition | str  # or what is wrong with the audio


def recognize_shard(job: Job) -> None:
    speech_model = job.param("model", SpeechModel)
    recognizer = _recognizer(speech_model, device_for(job, "if there is one" if speech_model.name else "never"))
    with jsonl.Writer(job.output(job.path("results"))) as results:
        for stretch in packs.read(job.path("pack"), job.param("extent", tuple[int, int]), Stretch):
            path = os.path.join(job.work.root if stretch.is_converted else job.param("folder", str), stretch.path)
            try:
                found = recognizer.recognize(path, stretch.start, stretch.end, job.settings["language"])
                results.write(Result(stretch.key, found.without(stretch.withdrawn)))
            except BadAudio as fault:
                results.write(Result(stretch.key, f"{os.path.basename(path)}: {fault}"))
            job.advance(stretch.seconds)


@lru_cache(maxsize=1)
def _recognizer(speech_model: SpeechModel, device: Device) -> Recognizer:
    if speech_model.kind == "ctc":
        from khumbu.longform.ctc_recognizer import CtcRecognizer

        return CtcRecognizer(Path(speech_model.folder), speech_model.precision, device, speech_model.transcribes)
    from khumbu.longform.speech import SpeechDetector
    from khumbu.longform.whisper_recognizer import WhisperRecognizer

    try:
        return WhisperRecognizer(Path(speech_model.folder), device) if speech_model.name else SpeechDetector()
    except (RuntimeError, ValueError, OSError) as error:  # CTranslate2 has needs of its own
        if not device.is_gpu:
            raise
        raise UserError(
            f"the transcriber cannot use the GPU: {error}. If it lacks cuBLAS, run `pip install {CUBLAS}` in khumbu's "
            "environment. Or give --device cpu, which transcribes on all cores."
        ) from None


def segment_shard(job: Job) -> None:
    jsonl.write(job.output(job.path("results")), _outcomes(job))


def _timeline(job: Job, recording: Recording) -> Timeline | None:
    if not ((voiced := recording.whole.voiced) and voiced.turns):
        return None
    turns = packs.read(job.work.root / voiced.turns[0], voiced.turns[1:], Turn)
    return Timeline(turns, voiced.names, voiced.changes, round(recording.seconds * TICKS) + 1)


def _outcomes(job: Job) -> Iterator[Outcome]:
    speech_models, files = job.param("models", dict[str, SpeechModel]), job.param("recognized", dict[str, str])
    texts = TextFiles(job.settings["text_encoding"])
    corrected = corrected_spans(
        corrections_in(list(map(Path, job.param("corrections", list[str])))), Memory.of(job.work)
    )

    @lru_cache(maxsize=1)
    def results_of(shard: str) -> dict[str, Recognition | str]:
        return {result.key: result.recognition for result in jsonl.read(job.work.root / files[shard], Result)}

    @lru_cache(maxsize=1)  # a book's chapters come one after another
    def matcher_of(text: str | tuple[Cue, ...], language: str, speech_model: SpeechModel) -> Matcher:
        if isinstance(text, str):
            text = (Cue(0, None, texts.text(Path(job.param("folder", str), text), MAX_TRANSCRIPT_BYTES)),)
        letters = (
            letters_by_id(Path(speech_model.folder), speech_model.name).values() if speech_model.kind == "ctc" else ()
        )
        return Matcher(Script(text, language_named(language), Alphabet("".join(letters))))

    for recording in packs.read(job.path("pack"), job.param("extent", tuple[int, int]), Recording):
        whole, speech_model = recording.whole, speech_models[str(recording.need)]
        parts = [
            results_of(shard)[each.key]
            for each, shard in zip(recording.stretches, recording.recognized_in, strict=True)
        ]
        lengths = job.settings["min_segment"], job.settings["max_segment"]
        spans = corrected.get(recording_key(recording.stretches[0].identity), set()) | corrected.get(whole.id, set())
        segmenter = Segmenter(whole, recording.seconds, *lengths, _timeline(job, recording), tuple(sorted(spans)))
        recognition = Recognition.joined(part for part in parts if isinstance(part, Recognition))
        if fault := next((part for part in parts if isinstance(part, str)), None):
            yield Outcome(fault=fault)
        elif text := whole.text_path if not whole.cues else tuple(whole.cues):
            yield segmenter.with_text(
                recognition, matcher_of(text, whole.language, speech_model), whole.text_path or "its text"
            )
        else:
            yield segmenter.transcribed(recognition, speech_model.name or None)
