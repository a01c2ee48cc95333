"""Stage 1's steps that find who speaks, between checking the audio and settling the sets."""

from collections.abc import Generator
from typing import Any

import msgspec

from khumbu.corpora.steps.listing import Part
from khumbu.corpora.steps.reader import corpus_of
from khumbu.counts import hours
from khumbu.digests import digest, path_state
from khumbu.engine.stage import Stage
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.errors import UserError
from khumbu.files import VOICE_RECORD
from khumbu.models.records import find_model
from khumbu.speakers.models import SPEAKER_MODEL, TURNS_MODEL, fetch, packages_for
from khumbu.speakers.survey import Group, survey_items


class SpeakersPlan:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._corpus, self._settings = stage, corpus_of(stage.run), stage.settings
        self._work, self._stamps, self._is_long = stage.work, stage.stamps, self._corpus.is_unsegmented
        self.finds = self._settings.speakers == "find"
        self.is_asked = self.finds or (self._is_long and self._settings.speakers is not None)

    @property
    def _sources(self) -> dict[str, str]:
        """The models that it runs, by their options."""
        listens = self.is_asked and self._settings.speakers != "given"
        sources = {TURNS_MODEL: self._settings.turns_model} if listens else {}
        return sources | ({SPEAKER_MODEL: self._settings.speaker_model} if self.finds else {})

    def packages(self) -> tuple[str, ...]:
        return packages_for(self._sources.get(SPEAKER_MODEL)) if self._sources else ()

    def prepare(self) -> None:
        if self.finds and (known := self._settings.known_speakers) and not known.is_dir():
            raise UserError(f'--known-speakers {known} is not a folder. To do without, give --known-speakers "".')
        for flag, source in self._sources.items():
            fetch(self._work, source, flag)

    def steps(self, parts: list[Part]) -> Generator[Step, None, list[Part]]:
        """Gives the parts back with their voices."""
        models = {
            flag[2:].replace("-", "_"): find_model(self._work, each, flag) for flag, each in self._sources.items()
        }
        self._model_inputs = {name: model.identity for name, model in models.items()}
        self._model_params = {name: model.folder for name, model in models.items()}
        yield Step(surveys := list(map(self._survey, parts)), on_driver=True)
        groups = [(each, msgspec.convert(self._stamps.of(each).facts["groups"], list[Group])) for each in surveys]
        listening = [[self._listening(survey, group) for group in own] for survey, own in groups]
        known = [self._known()] if self.finds and self._settings.known_speakers else []
        yield Step([*known, *(task for own in listening for tasks in own for task in tasks)], gigabytes=0.7)
        grouping = [
            [self._grouping(survey, *pair) for pair in zip(own, tasks, strict=True)]
            for (survey, own), tasks in zip(groups, listening, strict=True)
        ]
        yield Step([task for own in grouping for task in own])
        naming = self._naming(parts, grouping, known)
        yield Step([naming], on_driver=not self.finds, gigabytes=1)
        stamp = self._stamps.of(naming)
        if self.finds:
            unnamed = stamp.facts.get("unnamed_seconds", 0)
            rest = f"; {hours(unnamed)} of speech is in voices that are heard too briefly to name" if unnamed else ""
            self._stage.note(f"voices found: {stamp.facts['voices']:,}{rest}")
            self._stage.findings += stamp.facts["remarks"]
        return [
            msgspec.structs.replace(part, digest=digest([part.digest, stamp.outputs[file]]), voices=file)
            for part, (_, file) in zip(parts, naming.params["parts"], strict=True)
        ]

    def _survey(self, part: Part) -> Task:
        name, folder = f"{self._stage.key(part.name)}/speakers", str(self._corpus.folder)
        return self._stage.task(
            name,
            part.name or "corpus",
            survey_items,
            settings={"listens": bool(self._sources)},
            inputs={"corpus": part.digest, "paths": digest([folder, str(self._work.root)])},
            params={"part": part, "folder": folder, "pack": self._work.interim("manifests", name)},
        )

    def _shard_task(self, survey: Task, kind: str, name: str, function: str, **fields: Any) -> Task:
        fields["params"] |= self._model_params | {"pack": survey.params["pack"]}
        task = self._stage.task(f"{survey.group}/{kind}/{SHARDS}/{name}", survey.label, function, **fields)
        results = self._work.relative(self._work.interim("manifests", f"{task.group}/{task.file_stem}"))
        task.params.update(results=results, turns=results.replace(".jsonl.gz", ".turns.jsonl.gz"))
        return task

    def _listening(self, survey: Task, group: Group) -> list[Task]:
        return [
            self._shard_task(
                survey,
                "turns",
                name,
                "khumbu.speakers.listening:listen_to_shard",
                inputs={"audio": contents} | self._model_inputs,
                params={"extent": extent},
                seconds=seconds,
                choice=digest(self._model_inputs),
            )
            for name, extent, contents, seconds in group.shards
        ]

    @property
    def _grouping_settings(self) -> dict[str, Any]:
        count = self._settings.num_speakers if self.finds and self._is_long else None
        return self._stage.pick("speakers") | {"is_long": self._is_long, "num_speakers": count}

    def _grouping(self, survey: Task, group: Group, listening: list[Task]) -> Task:
        return self._shard_task(
            survey,
            "voices",
            group.name,
            "khumbu.speakers.grouping:find_voices",
            settings=self._grouping_settings,
            inputs={"corpus": group.contents, "turns": digest([self._stamps.of(task).digest for task in listening])},
            params={"extent": group.extent, "pieces": [task.params["results"] for task in listening]},
        )

    def _known(self) -> Task:
        name, folder = f"voices/{self._stage.key('known')}", self._settings.known_speakers
        return self._stage.task(
            name,
            "known speakers",
            "khumbu.speakers.known:embed_samples",
            inputs={"samples": path_state(folder)} | self._model_inputs,
            params={"folder": str(folder), "results": self._work.interim("manifests", name)} | self._model_params,
        )

    def _naming(self, parts: list[Part], grouping: list[list[Task]], known: list[Task]) -> Task:
        """Other models or another count find other voices, and going back gives the earlier names."""
        settings, work = self._grouping_settings, self._work
        key = digest([settings, self._model_inputs])[:8]
        name = f"voices/{self._stage.key(key)}"
        files = [
            ([task.params["results"] for task in own], work.relative(work.interim("manifests", f"{name}_{part.name}")))
            for part, own in zip(parts, grouping, strict=True)
        ]
        inputs = {"voices": digest([files, [self._stamps.of(task).digest for own in grouping for task in own]])}
        params = {"parts": files, "record": VOICE_RECORD(work, key=key)}
        for task in known:
            inputs["samples"], params["known"] = self._stamps.of(task).digest, task.params["results"]
        return self._stage.task(
            name, "voices", "khumbu.speakers.naming:name_voices", settings=settings, inputs=inputs, params=params
        )
