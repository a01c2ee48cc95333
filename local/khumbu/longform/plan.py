"""The steps between checking long recordings and writing their manifests."""

import os
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import msgspec

from khumbu.corpora.steps.listing import Part
from khumbu.corpora.steps.reader import FILES, corpus_of
from khumbu.corrections.table import correction_files
from khumbu.counts import clock
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.errors import UserError
from khumbu.files import LEFT_OUT
from khumbu.longform.models import (
    ALIGNER,
    DEFAULT_ALIGNERS,
    NONE,
    TRANSCRIBER,
    SpeechModel,
    as_aligner,
    convert_transcriber,
    fetch,
    get_model,
)
from khumbu.longform.survey import Need, Shard, survey_recordings
from khumbu.longform.transcribers import is_whisper
from khumbu.models.folder import short_name
from khumbu.models.placement import precision_for_aligning
from khumbu.models.records import find_model
from khumbu.table.columns import ShardFiles

PACKAGES = ("torch", "numba", "rapidfuzz", "faster_whisper", "py3langid", "num2words")
_MODELS = "models"


class LongformPlan:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._corpus = stage, corpus_of(stage.run)
        self.settings, self.work, self.stamps = stage.settings, stage.work, stage.stamps

    def prepare(self) -> None:
        settings = self.settings
        if settings.min_segment > settings.max_segment:
            raise UserError(f"--min-segment {settings.min_segment:g} is over --max-segment {settings.max_segment:g}.")
        if settings.aligner_precision == "auto":
            self._stage.run.configuration.choose(aligner_precision=precision_for_aligning(self._stage.run.options))
        for source, flag in ((settings.aligner, ALIGNER), (settings.transcriber, TRANSCRIBER)):
            if source and os.path.isabs(source):
                fetch(self.work, source, flag)
        in_force = settings.transcriber, *([settings.aligner] if settings.aligner else DEFAULT_ALIGNERS.values())
        for name in self.stamps.names("manifests", _MODELS):  # the hub's cache may have been cleared
            if (stamp := self.stamps.find("manifests", name)) and stamp.facts.get("fetched", [""])[0] in in_force:
                fetch(self.work, *stamp.facts["fetched"])

    def steps(self, parts: list[Part]) -> Generator[Step, None, list[Part]]:
        """Gives the parts back with their segments."""
        yield Step(surveys := [self._survey(part) for part in parts], on_driver=True)
        layouts = [msgspec.convert(self.stamps.of(survey).facts, dict[str, list[Shard]]) for survey in surveys]
        speech_models = yield from self._speech_models(
            sorted({shard.needs[0] for each in layouts for shard in each["hearing"]})
        )

        hearing = [
            {shard.name: self._recognizing(survey, shard, speech_models[shard.needs[0]]) for shard in layout["hearing"]}
            for survey, layout in zip(surveys, layouts, strict=True)
        ]
        gigabytes = 1 + max((speech_model.gigabytes for speech_model in speech_models.values()), default=0)
        uses_model = any(speech_model.name for speech_model in speech_models.values())
        yield Step([task for own in hearing for task in own.values()], uses_model=uses_model, gigabytes=gigabytes)

        segmenting = [
            [self._segmenting(survey, shard, recognizing, speech_models) for shard in layout["segmenting"]]
            for survey, layout, recognizing in zip(surveys, layouts, hearing, strict=True)
        ]
        yield Step([task for tasks in segmenting for task in tasks], gigabytes=1)
        return [
            msgspec.structs.replace(
                part,
                digest=digest([part.digest, *(self.stamps.of(task).digest for task in tasks)]),
                outcomes=[ShardFiles.of(self.stamps.of(task)).index for task in tasks],
            )
            for part, tasks in zip(parts, segmenting, strict=True)
        ]

    def _survey(self, part: Part) -> Task:
        name = f"{self._stage.key(part.name)}/survey"
        return self._stage.task(
            name,
            part.name or "corpus",
            survey_recordings,
            settings=self._stage.pick("language", "text_encoding"),
            inputs={"corpus": part.digest, FILES: digest(self._corpus.state(part.name))},
            params={"part": part, "folder": str(self._corpus.folder), "pack": self.work.interim("manifests", name)},
        )

    def _speech_models(self, needs: list[Need]) -> Generator[Step, None, dict[Need, SpeechModel]]:
        given, transcriber = self.settings.aligner, self.settings.transcriber
        named = {need: given or DEFAULT_ALIGNERS.get(need.language, NONE) for need in needs if need.has_text}
        getting = {
            need: self._getting(source, ALIGNER, may_lack=not given and need.language != "en")
            for need, source in named.items()
            if source != NONE
        }
        yield Step(list({task.name: task for task in getting.values()}.values()), on_driver=True)
        speech_models = {}
        for need, task in getting.items():
            if why := self.stamps.of(task).facts.get("lacking"):
                self._stage.note(f"text in {need.language} is aligned through the transcriber, since {why}")
                continue
            speech_models[need] = as_aligner(self.work, named[need], self.settings.aligner_precision)
        others = [need for need in needs if need not in speech_models]
        if not others or transcriber == NONE:
            for need in (need for need in others if need.has_text):
                raise UserError(f"text in {need.language} can be aligned only with an --aligner or a --transcriber.")
            return speech_models | dict.fromkeys(others, SpeechModel("speech"))
        yield Step([self._getting(transcriber, TRANSCRIBER)], on_driver=True)
        model = find_model(self.work, transcriber, TRANSCRIBER)
        name = short_name(transcriber) if os.path.isabs(transcriber) else transcriber
        if not is_whisper(Path(model.folder)):
            own = name, model.identity, model.folder, model.gigabytes, self.settings.aligner_precision
            return speech_models | {need: SpeechModel("ctc", *own, not need.has_text) for need in others}
        converted = self.work.interim_folder("manifests") / f"{short_name(transcriber)}-{model.identity[:8]}"
        inputs, params = {"weights": model.identity}, {"folder": model.folder, "converted": converted}
        converting = self._stage.task(
            f"{_MODELS}/converted", "transcriber", convert_transcriber, inputs=inputs, params=params
        )
        yield Step([converting], gigabytes=1 + 3 * model.gigabytes)
        return speech_models | dict.fromkeys(
            others, SpeechModel("whisper", name, model.identity, str(converted), model.gigabytes)
        )

    def _getting(self, source: str, flag: str, **more: bool) -> Task:
        name, settings = f"{_MODELS}/{digest(source)[:12]}", {"model": source} | more
        name += "-aligner" if flag == ALIGNER and source == self.settings.transcriber else ""
        return self._stage.task(name, flag.lstrip("-"), get_model, settings=settings, params={"flag": flag})

    def _shard_task(self, survey: Task, group: str, shard: Shard, function: Any, **fields: Any) -> Task:
        fields["params"] |= {"extent": shard.extent} | {name: survey.params[name] for name in ("pack", "folder")}
        name = f"{survey.group}/{group}/{SHARDS}/{shard.name}"
        task = self._stage.task(name, survey.label, function, seconds=shard.seconds, **fields)
        task.params["results"] = self.work.relative(self.work.interim("manifests", f"{task.group}/{task.file_stem}"))
        return task

    def _recognizing(self, survey: Task, shard: Shard, model: SpeechModel) -> Task:
        by_whisper = model.kind == "whisper"
        settings = {"precision": model.precision, "language": shard.needs[0].language if by_whisper else ""}
        return self._shard_task(
            survey,
            "heard",
            shard,
            "khumbu.longform.work:recognize_shard",
            settings=settings,
            inputs={"audio": shard.contents, "model": model.identity},
            params={"model": model},
            choice=digest([settings, model.identity]),
            version=2 if by_whisper else 1,
            news="the first word after a pause could land in the segment before it" if by_whisper else "",
        )

    def _segmenting(
        self, survey: Task, shard: Shard, recognizing: dict[str, Task], speech_models: dict[Need, SpeechModel]
    ) -> Task:
        results = [self.stamps.of(recognizing[name]).digest for name in shard.recognized_in]
        return self._shard_task(
            survey,
            "segments",
            shard,
            "khumbu.longform.work:segment_shard",
            settings=self._stage.pick("min_segment", "max_segment", "text_encoding"),
            version=2,
            news="words now start at their onsets, and speech that the transcriber skipped is left out",
            inputs={
                "text": shard.contents,
                "posteriors": digest([results, [speech_models[need].name for need in shard.needs]]),
            },
            params={
                "recognized": {
                    name: ShardFiles.of(self.stamps.of(recognizing[name])).index for name in shard.recognized_in
                },
                # They are no input: a correction is made for a segment that is there, so it matters only in a redo.
                "corrections": list(map(str, correction_files(self.settings, self.work.root))),
                "models": {str(need): speech_models[need] for need in shard.needs},
            },
        )


def findings(stage: Stage, writing: Step) -> Iterator[str]:
    facts = [stage.stamps.of(task).facts for task in writing.tasks]
    if stage.run.recipe.name == "custom" and (count := sum(each.get("long_ones", 0) for each in facts)):
        yield f"utterances of over two minutes, too long to train on: {count:,}. --recipe longform cuts them up"
    if left_out := [each["left_out"] for each in facts if "left_out" in each]:
        for unit, words in (("seconds", clock), ("words", "{:,} words".format)):
            total = sum((Counter(each[unit]) for each in left_out), Counter[str]())
            yield from (f"left out {words(amount)}: {why}" for why, amount in total.most_common())
        yield f"each stretch that is left out is in {stage.work.relative(LEFT_OUT(stage.work, '*'))}"
