"""Word times for a segment whose text a step has changed, where the old words' times do not tell them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from khumbu.arrays import Floats
from khumbu.changes.cuts import ChangedSet, as_text, lacks_times, with_times
from khumbu.engine.job import Job
from khumbu.errors import Rejected, Unavailable
from khumbu.longform.models import ALIGNER, DEFAULT_ALIGNERS, NONE, SpeechModel, as_aligner, fetch, letters_by_id
from khumbu.longform.recognition import RATE, TICKS, Frames
from khumbu.longform.tokens import words_of
from khumbu.manifests import AlignmentItem, Cut, without_context
from khumbu.models.device import Device
from khumbu.table.columns import Row, ShardFiles, rows_of
from khumbu.table.layout import Chosen
from khumbu.table.shards import cuts_of
from khumbu.text.languages import ENGLISH, Language, language_named, language_or_unknown
from khumbu.text.scripts import bare
from khumbu.timed_text.cues import Cue

if TYPE_CHECKING:
    from khumbu.longform.ctc_recognizer import CtcRecognizer


def _language(job: Job, cut: Cut) -> Language:
    return language_or_unknown(cut.language, language_named(named) if (named := job.settings["language"]) else ENGLISH)


def _text_to_align(cut: Cut, row_of: Callable[[Cut], Row]) -> str:
    with suppress(Rejected):
        if (value := row_of(cut).value) is not None and (items := (cut.supervisions[0].alignment or {}).get("word")):
            new = as_text(value)
            return new.text if new.text and not new.words and lacks_times(items, words_of(new.text)) else ""
    return ""


def survey_texts(job: Job) -> None:
    """It runs on the driver, since workers may have no network."""
    own, models, lacking = job.param("own", ChangedSet), dict[str, SpeechModel](), list[str]()

    @cache
    def has_aligner(code: str) -> bool:
        if (source := job.settings["aligner"] or DEFAULT_ALIGNERS.get(code, NONE)) != NONE:
            try:
                fetch(job.work, source, ALIGNER)
                models[code] = as_aligner(job.work, source, job.settings["aligner_precision"])
            except Unavailable as error:
                lacking.append(f"the times of added words in {code} are estimated, since {error.why}")
        return code in models

    chosen = {}
    for name, source, files in zip(job.param("names", list[str]), own.sources, own.files, strict=True):
        row_of, cuts = rows_of(job, files), source.all_originals(job.work.root)
        selected = (cut for cut in source.read(job.work.root) if _text_to_align(cut, row_of))
        ids = {cut.id for cut in selected if has_aligner(_language(job, cut).code)}
        chosen[name] = Chosen.of(cuts, [cut.id in ids for cut in cuts], [])
    job.facts |= msgspec.to_builtins({"chosen": chosen, "models": models, "lacking": lacking})


def align_shard(job: Job) -> None:
    from khumbu.models.placement import device_for
    from khumbu.table.extractor import CutFunction
    from khumbu.table.runner import write_rows

    models, row_of = job.param("models", dict[str, SpeechModel]), rows_of(job, job.param("texts", ShardFiles))

    def aligned(cut: Cut, samples: Floats) -> list[AlignmentItem]:
        model, shift = models[(language := _language(job, cut)).code], shifts[cut.id]
        words = word_times(_text_to_align(cut, row_of), samples, language, model, device_for(job, "never"))
        return [(word, round(at + shift, 6), length, score) for word, at, length, score in words]

    cuts = cuts_of(job)
    shifts = {cut.id: cut.supervisions[0].start for cut in cuts}
    write_rows(job, CutFunction(aligned, "samples", RATE), cuts=list(map(without_context, cuts)))


@lru_cache(maxsize=1)
def _recognizer(model: SpeechModel, device: Device) -> "CtcRecognizer":
    from khumbu.longform.ctc_recognizer import CtcRecognizer

    return CtcRecognizer(Path(model.folder), model.precision, device)


def word_times(
    text: str, samples: Floats, language: Language, model: SpeechModel, device: Device
) -> list[AlignmentItem]:
    """As stage 1 finds them. It gives none if the model hears under half of the words."""
    from khumbu.longform.cutting import Piece
    from khumbu.longform.matching import Matcher
    from khumbu.longform.pauses import settle_borders
    from khumbu.longform.script import Alphabet, Script
    from khumbu.longform.segmenting import move_to_onsets

    alphabet = Alphabet("".join(letters_by_id(Path(model.folder), model.name).values()))
    recognition, script = (
        _recognizer(model, device).of_samples(samples),
        Script([Cue(0, None, text)], language, alphabet),
    )
    sounds = Matcher(script).sounds(Frames.of(recognition, alphabet.folded))
    move_to_onsets(sounds, settle_borders(sounds, recognition.decibels, True), [Piece(0, len(sounds), 0, 0, 0)])
    seconds, found = len(samples) / RATE, list[AlignmentItem]()
    for each in (sound for sound in sounds if not sound.fault):
        start, end = (min(ticks / TICKS, seconds) for ticks in (each.start, each.end))
        found.append((bare(each.text), start, round(end - start, 3), round(each.confidence, 3)))
    return with_times(found, list(map(script.word, range(len(script))))) if 2 * len(found) > len(script) else []
