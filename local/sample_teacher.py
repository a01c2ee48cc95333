#!/usr/bin/env python3
"""Stage 7: score the teacher on the dev and test sets, and save a sample of its embeddings in exp/vq/."""

from collections.abc import Iterator
from typing import Any

from khumbu import Output, Stage, Step, option, stage, stages
from khumbu.cli.main import run_stage
from khumbu.counts import Amount
from khumbu.digests import digest
from khumbu.engine.task import SHARDS
from khumbu.errors import UserError
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.table.calls import Call
from khumbu.table.columns import ShardFiles
from khumbu.table.sample import DRAW, Sample, sample_task
from khumbu.table.shards import Computation, Shards, choice, tasks_of
from khumbu.table.table import Table
from khumbu.teachers.choice import precision_names, teacher_sources
from khumbu.teachers.stage import TeacherInUse, TeacherStage
from khumbu.text.profile import scoring_settings, sets_with_text


@stage(7, "teacher")
class SampleTeacher(TeacherStage):
    """score the teacher; save a sample of its embeddings"""

    reads = ("cuts",)
    scores = Output("exp/vq/{method}-{teacher_name}", "its transcripts and errors")
    sample_file = Output(
        "exp/vq/{teacher_name}_layer{embedding_layer}/num_utts_{num_utts}-layer_{embedding_layer}-embedding_embeddings.h5"
    )
    sections = (sections.CODEBOOKS,)
    pools_training_sets = True

    teacher: str = option(
        "facebook/wav2vec2-base-960h",
        "a wav2vec2, HuBERT, WavLM or Whisper model, by hub name or folder; or several in quotes",
        teacher_sources,
    )
    teacher_precision: Any = option(
        "auto",
        "int8, bfloat16, int16 or float32; of several, stage 9 takes the fastest that passes its check; "
        "auto names those that suit the hardware, and is then remembered",
        precision_names,
    )
    embedding_layer: Any = option(
        9,
        "the teacher's layer to use, counted from 1; with several teachers, one layer for each",
        v.one_or_more(v.integer(1, 1000)),
    )
    num_utts: int = option(
        1000, "the number of utterances whose embeddings are saved to train the quantizer", v.integer(1)
    )
    scoring_rules: str = option("general", "how words are compared for a WER", v.Choice("general", "gigaspeech"))
    max_teacher_wer: float | None = option(
        None, "stop if the teacher's WER on a set is above this, in %; by default 50", v.number(0, 1000)
    )
    also_takes = ("language", "quantizer", "codebook_indexes")

    @property
    def _scored_sets(self) -> tuple[str, ...]:
        return tuple(name for name in self.sets if name not in self.train_sets)

    @property
    def _sampled_sets(self) -> tuple[str, ...]:
        """The sample is of all the training sets, whichever this run works on."""
        return self.settings.train_sets if self.train_sets and not self.given_elsewhere else ()

    def needs(self) -> list[Stage]:
        needed = [self.earlier("cuts", self._sampled_sets + self._scored_sets), *self.adapting()]
        return [] if self.settings.codebook_indexes else needed

    def packages(self) -> tuple[str, ...]:
        return (*super().packages(), "kaldialign")

    def steps(self) -> Iterator[Step]:
        if self.settings.codebook_indexes:
            self.note("no teacher is needed with --codebook-indexes")
            return
        scored: list[str] = []
        for each in self.each_teacher():
            teacher = each.chosen.in_use()
            if teacher.lacks:
                self.note(f"{each.teacher_name} has no {teacher.lacks}, so its WER is not checked")
            elif (sets := sets_with_text(self, self._scored_sets)) and each.teacher_name not in scored:
                yield from each._scoring_steps(teacher, sets)
                yield from () if scored else each._round_trip_steps(teacher)
                scored.append(each.teacher_name)
            if self._sampled_sets:
                yield from each._sampling_steps(teacher)

    def may_use(self) -> list[Stage]:
        is_decoded = self.settings.codec not in ("encodec", "mel_vq") or self.settings.round_trip_seconds
        return [self.earlier("codec")] if is_decoded else []

    def _round_trip_steps(self, teacher: TeacherInUse) -> Iterator[Step]:
        codec, stamp = self.earlier(stages.CODEC), self.stamps.find("codec", "round_trip")
        try:
            if not (stamp and codec.is_current() and (decoding := codec.round_trip())):
                return
        except UserError as error:
            self.note(f"the codec's round trip is not scored: {error}")
            return
        scoring = scoring_settings(self, self._scored_sets)
        task = self.task(
            f"{self.teacher_name}/round_trip",
            "round trip",
            "khumbu.codecs.round_trip:score_round_trip",
            settings=self._to_transcribe(teacher) | scoring,
            inputs=teacher.inputs | {"codec_cuts": stamp.digest},
            params=teacher.transcribing() | {"folder": decoding.params["folder"], "scoring": scoring},
        )
        yield Step([task], uses_model=True, gigabytes=teacher.gigabytes)
        if scores := self.stamps.of(task).facts.get("round_trip"):
            count, before, after = scores
            change = f"goes from {before:.2f}% to {after:.2f}%"
            self.note(f"through {codec.codec} and back, the WER of {count} cuts {change}")
        else:
            self.note("the codec's round trip is not scored, as its set has no cut with a text and of up to 30 s")

    def _to_transcribe(self, teacher: TeacherInUse) -> dict[str, Any]:
        takes_it = self.settings.language and teacher.config.model_type == "whisper"
        return teacher.settings | ({"spoken_language": self.settings.language} if takes_it else {})

    def _scoring_steps(self, teacher: TeacherInUse, names: tuple[str, ...]) -> Iterator[Step]:
        transcribing = Computation(
            "khumbu.teachers.scoring:transcribe_shard",
            self._to_transcribe(teacher) | {"teacher_precision": "float32"},  # as in published figures
            teacher.inputs,
            teacher.transcribing(precision="float32") | {"without_context": True},
        )
        sets = [
            Shards(self, Table(self, name, copies=False), transcribing, variant=self.teacher_name) for name in names
        ]
        yield Step(tasks_of(sets), uses_model=True, gigabytes=teacher.gigabytes)
        where = {"folder": self.scores(method=teacher.method), "method": teacher.method}
        joins = [
            each.join("khumbu.teachers.scoring:score_set", scoring_settings(self, [each.cuts.name]), params=where)
            for each in sets
        ]
        yield Step(joins, on_driver=True)

        for join in joins:
            self.note(self.label((facts := self.stamps.of(join).facts)["line"]))
            limit = facts["default_limit"] if self.max_teacher_wer is None else self.max_teacher_wer
            if facts["wer"] > limit:
                refusal = self.task(
                    f"{join.group}/accepted",
                    join.label,
                    "khumbu.teachers.scoring:refuse_teacher",
                    settings={"max_teacher_wer": limit},
                    inputs={"teacher_wer": facts["line"]},
                    params={"wer": facts["wer"]} | where,
                )
                yield Step([refusal], on_driver=True)

    def _sampling_steps(self, teacher: TeacherInUse) -> Iterator[Step]:
        group = self.sample_group
        quantizers = [self.stamps.find("quantizer", name) for name in self.stamps.names("quantizer", group)]
        drawing = sample_task(self, f"{group}/sample", self._sampled_sets, self.pick("num_utts", "seed"), quantizers)
        yield Step([drawing], on_driver=True)

        sample = Sample.of(self.stamps.of(drawing))
        settings, inputs = teacher.settings | self.pick("embedding_layer"), teacher.inputs | {DRAW: sample.draw}
        call = Call.to("khumbu.teachers.targets:embeddings", teacher=teacher.call(layer=self.embedding_layer))
        shards = [
            Computation(call, settings, inputs).task(
                self,
                f"{group}/{SHARDS}/{shard.name}",
                "embeddings",
                self.work.interim_folder(self.info.name) / group / SHARDS,
                inputs={"audio": shard.audio},
                params={"cuts": shard.cuts},
                seconds=shard.amount.seconds,
                choice=choice(self, settings, inputs),
            )
            for shard in sample.shards
        ]
        yield Step(shards, uses_model=True, gigabytes=teacher.gigabytes)

        collecting = self.task(
            f"{group}/embeddings",
            self.label("embeddings"),
            "khumbu.teachers.scoring:collect_embeddings",
            settings=settings,
            inputs=inputs | {"shards": digest([self.stamps.of(task).outputs for task in shards])},
            params={
                "files": [ShardFiles.of(self.stamps.of(task)) for task in shards],
                "sources": [shard.cuts for shard in sample.shards],
                "taken": sum((shard.amount for shard in sample.shards), Amount()),
                "embeddings": self.sample_file(),
            },
        )
        yield Step([collecting], on_driver=True)
        self.detail(f"{self.stamps.of(collecting).facts['frames']:,} frames are in {collecting.params['embeddings']}")


if __name__ == "__main__":
    run_stage(SampleTeacher)
