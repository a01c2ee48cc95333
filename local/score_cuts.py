#!/usr/bin/env python3
"""Put measures of each cut into its custom fields, in data/scores/ and in all later manifests.

It follows stage 3 when --scores or --keep names a score. Asking for another computes only that one.
"""

from collections.abc import Iterator

from khumbu import Call, Output, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.cuts.selecting import scores_in_conditions
from khumbu.engine.task import Task
from khumbu.models.records import find_model
from khumbu.report import sections
from khumbu.scores.names import AUDIT, EMBEDDING, MATCH, SCORES
from khumbu.settings import values as v
from khumbu.speakers.models import SPEAKER_MODEL, TURNS_MODEL, fetch, packages_for
from khumbu.speakers.scores import SpeakerScores
from khumbu.table.columns import Column, fields_input
from khumbu.table.shards import Computation, Shards, tasks_of
from khumbu.table.table import Table, TableStage, order_settings

# The scores that share one decoding of the audio, by their names in khumbu/recipe/scores.py.
_STEPS = {
    "audio": {"dnsmos": "Dnsmos"}
    | {name: name for name in ("speech_share", "snr", "loudness", "clipping", "bandwidth")},
    "text": {"speaking_rate": "speaking_rate"},
    "turns": {"other_voice": "OtherVoice"},
}
_PACKAGES = {
    "dnsmos": ("speechmos", "onnx", "onnxruntime"),
    "speech_share": ("faster_whisper",),
    "loudness": ("pyloudnorm",),
    "other_voice": ("onnxruntime",),
}


@stage(name="scores", after="cuts")
class ScoreCuts(TableStage):
    """with --scores: quality, loudness, speaking rate and more"""

    extends = "cuts"
    manifest = Output("data/scores/{prefix}_cuts_{set}.jsonl.gz", "the cuts, with their scores in custom")
    embeddings = Output("data/scores/{prefix}_speaker_embeddings_{set}")
    sections = (sections.SCORES,)

    scores: tuple[str, ...] = option((), "measures to put on each cut", v.ListOf(v.Choice(*SCORES)))
    also_takes = ("keep", "shuffle", "turns_model", "speaker_model")

    @property
    def _asked(self) -> set[str]:
        return {*self.scores, *scores_in_conditions(self.settings.keep, self.run.recipe.stages)}

    def packages(self) -> tuple[str, ...]:
        of_speakers = ("h5py", *packages_for(self.settings.speaker_model)) if self._asked & {MATCH, EMBEDDING} else ()
        return ("soundfile", "soxr", *of_speakers, *(each for name in self._asked for each in _PACKAGES.get(name, ())))

    def prepare(self) -> list[str]:
        if "other_voice" in self._asked:
            fetch(self.work, self.settings.turns_model, TURNS_MODEL, "other_voice")
        for name in sorted(self._asked & {MATCH, EMBEDDING}):
            fetch(self.work, self.settings.speaker_model, SPEAKER_MODEL, name)
        return []

    def steps(self) -> Iterator[Step]:
        speakers = {name: self._speakers(name) for name in self.sets if self._wanted(name) & {MATCH, EMBEDDING}}
        measures = (shards for name in self.sets for shards in self._measures(name).values())
        yield Step(tasks_of([*measures, *(each.embeddings for each in speakers.values())]), gigabytes=0.7)
        matched = [each for name, each in speakers.items() if MATCH in self._wanted(name)]
        yield Step([each.sums() for each in matched], on_driver=True)
        yield Step(tasks_of(each.matches() for each in matched))
        yield Step(joins := list(map(self._join, self.sets)), on_driver=True)
        for join in joins:
            medians = (f"{name} {each['median']:.4g}" for name, each in self.stamps.of(join).facts["spreads"].items())
            self.note(f"the medians of {join.label}: {', '.join(medians) or 'none'}")

    def columns(self, set_name: str) -> list[Column]:
        return self._fields(set_name, self.join_stamp(set_name).facts["left_out"])

    def _fields(self, name: str, left_out: str = "") -> list[Column]:
        groups = self._measures(name) | (
            {(MATCH,): self._speakers(name).matches()} if MATCH in self._wanted(name) else {}
        )
        fields = [
            each.column(self.info.name, "shared", keys=names, left_out=left_out) for names, each in groups.items()
        ]
        if EMBEDDING in self._wanted(name):
            fields.append(self._speakers(name).embeddings.column(EMBEDDING, "shared", left_out=left_out))
        return fields

    def _of_the_corpus(self, set_name: str) -> list[str]:
        return list(self.stamps.get("cuts", self.key(set_name)).settings.get("fields", ()))

    def _wanted(self, set_name: str) -> set[str]:
        """A condition takes a column of a score's name, if the corpus has one."""
        return self._asked - ({*self._of_the_corpus(set_name)} - {*self.scores})

    def _speakers(self, set_name: str) -> SpeakerScores:
        return SpeakerScores(self, set_name, self.embeddings(set_name))

    def _measures(self, set_name: str) -> dict[tuple[str, ...], Shards]:
        """By the scores that they give."""
        cuts, groups = Table(self, set_name, copies=False), {}
        for variant, steps in _STEPS.items():
            if not (names := tuple(name for name in steps if name in self._wanted(set_name))):
                continue
            model = find_model(self.work, self.settings.turns_model, TURNS_MODEL) if variant == "turns" else None
            arguments = {"turns_model": model.folder} if model else {}
            calls = {name: Call.to(f"khumbu.recipe.scores:{step}", **arguments) for name, step in steps.items()}
            measuring = Computation(
                "khumbu.scores.measuring:score_shard",
                inputs={"turns_model": model.identity} if model else {},
                params={"steps": calls, "takes_samples": variant != "text"},
            )
            groups[names] = Shards(
                self,
                cuts,
                measuring,
                variant=variant,
                of_shard=(lambda place, _: ({"text": cuts.shards[place].text}, {})) if variant == "text" else None,
                layers=tuple(map(SCORES.index, names)),
            )
        return groups

    def _join(self, name: str) -> Task:
        cuts, columns = Table(self, name, copies=True), self._fields(name)
        fields, own = [*cuts.fields(), *columns], [key for each in columns for key in each.keys]
        others = *self._of_the_corpus(name), *(each.name for each in fields if each.name == AUDIT)
        shown = list(dict.fromkeys([*own, *sorted(others, key=lambda each: each != AUDIT)]))
        params = {"fields": fields, "manifest": self.manifest(name), "shown": shown}
        settings = order_settings(self, name) | {"scores": own}
        return cuts.join(self.key(name), "khumbu.scores.spread:join_scores", settings, fields_input(fields), params)


if __name__ == "__main__":
    run_stage(ScoreCuts)
