#!/usr/bin/env python3
"""Stage 1: check every audio file, and write recordings and supervisions into data/manifests/.

The corpus is listed, its files are checked in shards, and each utterance is given its set. With --speakers, its voices
are found before that. In long recordings a model then finds the utterances.
The options from --corpus-format on are for a corpus of your own, where it cannot be recognised without them.
"""

from collections.abc import Iterator
from pathlib import Path

from khumbu import Stage, Step, files, option, stage, stages
from khumbu.cli.main import run_stage
from khumbu.corpora.steps import released
from khumbu.corpora.steps.plan import ManifestsPlan
from khumbu.corpora.steps.reader import USUAL_SHARED_SECONDS, corpus_of
from khumbu.engine.stage import Verdict
from khumbu.engine.stamps import NEW, NotReady
from khumbu.longform import plan as longform
from khumbu.longform.transcribers import DEFAULT_TRANSCRIBER
from khumbu.models.folder import model_source
from khumbu.models.placement import PRECISIONS
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.speakers.models import DEFAULT_SPEAKER_MODEL, DEFAULT_TURNS_MODEL
from khumbu.speakers.plan import SpeakersPlan
from khumbu.text.profile import default_language

_UPGRADE = "upgrade"  # without it, results that version 0.1.0 held to be done count as done


@stage(1, "manifests")
class Manifests(Stage):
    """check the audio; write recordings and supervisions"""

    reads = ("download",)
    recordings, supervisions, converted, copies = files.RECORDINGS, files.SUPERVISIONS, files.CONVERTED, files.COPIES
    shared, left_out, not_used = files.SHARED, files.LEFT_OUT, files.NOT_USED
    sections = (sections.RECORDINGS, sections.VOICES)

    dev_fraction: float = option(
        0.05, "the share of the corpus that becomes dev, if the corpus names no sets", v.number(0, 0.9)
    )
    test_fraction: float = option(
        0.05, "the share that becomes test, in the TTS recipes that make a test set", v.number(0, 0.9)
    )
    max_shared_seconds: float = option(
        USUAL_SHARED_SECONDS,
        "drop a training utterance of your own corpus if it shares more audio than this with dev or test",
        v.number(0, 1e6),
    )
    tier: str = option(
        "premium", "the lowest quality of WenetSpeech4TTS to use", v.Choice("premium", "standard", "basic")
    )
    text_encoding: str | None = option(None, "the encoding of files that are not UTF-8, such as cp1252", v.encoding)
    corpus_format: str | None = option(
        None,
        "which form of corpus to read; by default khumbu recognises it",
        v.Choice("kaldi", "lhotse", "table", "transcripts", "parquet", "webdataset", "audio"),
    )
    path_column: str | None = option(None, "the column or key with the audio's path, by name or number")
    text_column: str | None = option(None, "the column with the text, or none")
    speaker_column: str | None = option(None, "the column with the speaker")
    speaker_folder: int | None = option(
        None,
        "take speakers from the names of folders: 1 is the folder that holds the audio, and 2 the one above it",
        v.integer(1, 32),
    )
    start_column: str | None = option(None, "the column with a segment's start")
    end_column: str | None = option(None, "the column with a segment's end")
    set_column: str | None = option(None, "the column with the set, such as train or dev; or none")
    channel_column: str | None = option(None, "the column with the channel, or none")
    first_channel: int | None = option(
        None, "the number that the channel column gives the first channel", v.Choice(0, 1)
    )
    table_quotes: str | None = option(
        None, "whether quotes in a table are CSV's quoting, or part of the text", v.Choice("csv", "text")
    )
    transcript_times: bool | None = option(None, "whether the numbers at the start of a transcript's lines are times")
    transcript_ending: str | None = option(None, "which file of text to read if a recording has several, by its ending")
    drop_unfit_cues: bool | None = option(
        None, "leave out a subtitle that is too long for its time, instead of stopping"
    )
    sets_by_name: bool | None = option(
        None, "whether a folder or table with a name such as my_test is a set of its own"
    )
    missing_text: str | None = option(
        None,
        "what becomes of audio without text: by default it is rejected; keep takes it as it is, and label has a model "
        "transcribe it",
        v.Choice("reject", "keep", "label"),
    )
    allow_commands: bool = option(False, "run the commands in a Kaldi wav.scp")
    also_takes = ("corpus_dir", "fbank_dir", "language")

    aligner: str | None = option(
        None,
        "for longform: the CTC model that aligns text with audio, or none; by default one for the language",
        model_source,
    )
    aligner_precision: str = option(
        "auto",
        "the aligner's precision; auto takes bfloat16 on a GPU or with AMX, and otherwise int8",
        v.Choice("auto", *PRECISIONS),
    )
    transcriber: str = option(
        DEFAULT_TRANSCRIBER,
        "the Whisper or CTC model that transcribes audio without text, for longform and --missing-text label; or none",
        model_source,
    )
    min_segment: float = option(2.0, "for longform: the shortest segment, in seconds", v.number(0, 600))
    max_segment: float = option(20.0, "for longform: the longest segment, in seconds", v.number(1, 600))

    speakers: str | None = option(
        None,
        "take speakers only as the corpus gives them; also cut long recordings at turns, as longform does by default; "
        "or also find and name the voices",
        v.Choice("given", "turns", "find"),
    )
    turns_model: str = option(
        DEFAULT_TURNS_MODEL, "pyannote's segmentation model in ONNX, by hub name or file", model_source
    )
    speaker_model: str = option(
        DEFAULT_SPEAKER_MODEL,
        "an ONNX model with WeSpeaker's interface, by hub name or file; or Resemblyzer's pretrained.pt",
        model_source,
    )
    num_speakers: int | None = option(None, "how many voices each long recording has, if you know", v.integer(1, 100))
    known_speakers: Path | None = option(None, "a folder with a sample of each voice to name, such as anna.wav")

    @property
    def _is_longform(self) -> bool:
        return corpus_of(self.run).is_unsegmented

    def idle_options(self) -> dict[str, str]:
        corpus, names = corpus_of(self.run), list(self.options())
        quotas = len(division.quotas) if (division := corpus.division()) else 0
        idle = dict.fromkeys(
            ("dev_fraction", "test_fraction")[quotas:], "this corpus's sets are not made by that share"
        )
        if corpus.may_hold_copies:  # there, 0 lets a corpus begin to name its sets
            idle = {name: why for name, why in idle.items() if getattr(self, name) or name == "test_fraction"}
        else:
            of_tables = names[names.index("corpus_format") : names.index("aligner")]
            idle |= dict.fromkeys((*of_tables, "max_shared_seconds"), "it is for a corpus of your own")
        if self.speakers != "find":
            idle |= dict.fromkeys(("num_speakers", "known_speakers"), "it needs --speakers find")
        if not self._is_longform:
            of_longform = *names[names.index("aligner") : names.index("speakers")], "num_speakers"
            idle |= dict.fromkeys(of_longform, "it is for --recipe longform")
            idle |= {"speakers": "turns are for --recipe longform"} if self.speakers == "turns" else {}
        if not SpeakersPlan(self).packages():
            idle["turns_model"] = "it needs --speakers turns or find, or the score other_voice"
        if self.speakers != "find":
            idle["speaker_model"] = "it needs --speakers find, or a score of speakers"
        return idle | ({} if "tier" in corpus.reading_settings() else {"tier": "it is for --recipe wenetspeech4tts"})

    def makeup_of_sets(self) -> dict[str, str]:
        return ManifestsPlan(self).makeup_of_sets()

    def prepare(self) -> list[str]:
        SpeakersPlan(self).prepare()
        if self._is_longform:
            default_language(self.settings)
            longform.LongformPlan(self).prepare()
        return []

    def packages(self) -> tuple[str, ...]:
        return (
            "soundfile",
            "soxr",
            "numpy",
            "scipy",
            "numba",
            "xxhash",
            *SpeakersPlan(self).packages(),
            *(longform.PACKAGES if self._is_longform else ()),
        )

    def steps(self) -> Iterator[Step]:
        plan = ManifestsPlan(self)
        if not all(map(self.earlier(stages.DOWNLOAD).has_counted, plan.corpus.parts(self.sets))):
            raise NotReady(NEW)
        if not (self.part or self.run.options.force) and (step := released.step_as_released(self, plan.corpus)):
            yield step
            return
        yield Step(plan.earlier_sets(), on_driver=True)

        listings = plan.listings()
        yield Step([*listings.values(), *plan.unused()], on_driver=True)

        checks = {part: plan.checks(part, listing) for part, listing in listings.items()}
        yield Step([task for tasks in checks.values() for task in tasks])

        parts = [plan.checked(part, listings[part], checks[part]) for part in listings]
        if (speakers := SpeakersPlan(self)).is_asked:
            parts = yield from speakers.steps(parts)
        division = plan.division(parts) if plan.compares_sets else None
        yield Step([division] if division else [], on_driver=True)
        overlaps = (yield from plan.search(division)) if division and plan.searches else None
        voices = (yield from plan.shared_voices(parts, division)) if division and speakers.finds else []
        if self._is_longform:
            parts = yield from longform.LongformPlan(self).steps(parts)
        yield (writing := plan.writing(parts, division, overlaps, voices))
        plan.note_shared_audio(writing)
        if corpus_of(self.run).earlier.withdrawn.state:
            self.note(f"the audio that {files.WITHDRAWN.template} stands for is left out")
        self.findings += longform.findings(self, writing)

    def verdict(self) -> Verdict:
        verdict = super().verdict()
        if not verdict.done and any(released.released_stamp(self.work, self.stamps, name) for name in self.sets):
            return Verdict([f"{self.info.name}: the corpus or its settings changed since khumbu 0.1.0 read it"], True)
        return verdict

    def recheck(self, is_chosen: bool) -> tuple[str, Stage] | None:
        """Only reading the audio can tell whether the results still stand."""
        plan = ManifestsPlan(self)
        if released.step_as_released(self, plan.corpus):
            why = "these results are khumbu 0.1.0's, which knew audio by its size and time"
        elif not is_chosen and plan.files_were_only_moved():
            why = "files of the corpus were moved, replaced or written to"
        elif not is_chosen and plan.is_only_older():
            why = "an earlier release did not look for stretches that the sets share"
        else:
            return None
        # Sets that are listed together are upgraded together.
        others = self.settings.all_sets if plan.compares_sets else ()
        sets = *self.sets, *(name for name in others if released.released_stamp(self.work, self.stamps, name))
        return why, self.earlier(self.info.name, sets, _UPGRADE)


if __name__ == "__main__":
    run_stage(Manifests)
