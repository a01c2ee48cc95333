"""Stage 7: check the teacher's WER, then save a sample of its embeddings."""

from collections.abc import Iterator

from khumbu.cuts.sample import DRAW, Sample, sample_task
from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import CutsStage
from khumbu.digests import digest
from khumbu.distill.base import DistillationStage, TeacherInUse
from khumbu.engine.counts import Amount
from khumbu.engine.stage import Run, Stage
from khumbu.engine.task import SHARDS, Step
from khumbu.features.plan import SetPlan, with_files
from khumbu.settings.stages import STAGES
from khumbu.text.normalize_stage import sets_with_text
from khumbu.text.profile import scoring_settings


class TeacherStage(DistillationStage):
    info = STAGES["teacher"]
    pools_training_sets = True

    def __init__(self, run: Run, sets: tuple[str, ...]) -> None:
        super().__init__(run, sets)
        self._scored_sets = tuple(name for name in sets if name not in self.train_sets)
        # The sample is of all the training sets, whichever this run works on.
        self._sampled_sets = self.settings.train_sets if self.train_sets and not self.given_elsewhere else ()

    def needs(self) -> list[Stage]:
        if self.settings.codebook_indexes:
            return []
        return [CutsStage(self.run, self._sampled_sets + self._scored_sets)]

    def modules(self) -> tuple[str, ...]:
        return (*super().modules(), "kaldialign")

    def steps(self) -> Iterator[Step]:
        self._findings = []
        if self.settings.codebook_indexes:
            self._findings.append("no teacher is needed with --codebook-indexes")
            return
        teacher = self.teacher()
        if not teacher.can_transcribe:
            self._findings.append(f"{self.teacher_name} has no CTC head with a vocab.json, so its WER is not checked")
        elif sets := sets_with_text(self, self._scored_sets):
            yield from self._score(teacher, sets)
        if self._sampled_sets:
            yield from self._embed(teacher)

    def _score(self, teacher: TeacherInUse, sets: tuple[str, ...]) -> Iterator[Step]:
        plans = [
            SetPlan(
                self,
                ShardedSet(self, name, copies=False),
                "khumbu.distill.transcribe:transcribe_shard",
                teacher.settings | {"teacher_precision": "float32"},  # as in the published figure that it is held to
                variant=self.teacher_name,
                inputs=teacher.inputs,
                params=teacher.params,
            )
            for name in sets
        ]
        yield Step([task for plan in plans for task in plan.tasks], uses_model=True, gigabytes=teacher.gigabytes)
        folder = self.work.relative(self.work.teacher_scores(self.settings.teacher))
        scores = [
            plan.join_task(
                "khumbu.distill.score:score_set", scoring_settings(self, [plan.cuts.name]), params={"folder": folder}
            )
            for plan in plans
        ]
        yield Step(scores, on_driver=True)

        for task in scores:
            facts = self.stamps.of(task).facts
            self._findings.append(facts["line"])
            # Version 0.1.0 stated no default limit, so a teacher that it went on with stays accepted.
            limit = self.settings.max_teacher_wer
            limit = facts.get("default_limit", facts["wer"]) if limit is None else limit
            if facts["wer"] > limit:
                refusal = self.task(
                    f"{task.group}/accepted",
                    task.label,
                    "khumbu.distill.score:refuse_teacher",
                    settings={"max_teacher_wer": limit},
                    inputs={"the teacher's WER": facts["line"]},
                    params={"wer": facts["wer"], "folder": folder},
                )
                yield Step([refusal], on_driver=True)

    def _embed(self, teacher: TeacherInUse) -> Iterator[Step]:
        group = self.sample_group
        quantizers = [self.stamps.find("quantizer", name) for name in self.stamps.names("quantizer", group)]
        drawing = sample_task(self, f"{group}/sample", self._sampled_sets, self.pick("num_utts", "seed"), quantizers)
        yield Step([drawing], on_driver=True)

        sample = Sample.of(self.stamps.of(drawing))
        settings, inputs = teacher.settings | self.pick("embedding_layer"), teacher.inputs | {DRAW: sample.draw}
        shards = [
            self.task(
                f"{group}/{SHARDS}/{shard.name}",
                "embeddings",
                "khumbu.distill.embeddings:embed_shard",
                settings=settings,
                inputs=inputs | {"the audio or its cuts": shard.audio},
                params={"cuts": shard.cuts} | teacher.params,
                seconds=shard.amount.seconds,
                choice=self.choice(settings, inputs),
            )
            for shard in sample.shards
        ]
        pieces = self.work.interim_folder(self.info.name) / group / SHARDS
        shards = [with_files(self, task, (pieces, ".h5")) for task in shards]
        yield Step(shards, uses_model=True, gigabytes=teacher.gigabytes)

        collecting = self.task(
            f"{group}/embeddings",
            "embeddings",
            "khumbu.distill.collect:collect_embeddings",
            settings=settings,
            inputs=inputs | {"the shards": digest([self.stamps.of(task).outputs for task in shards])},
            params={
                "files": [task.params["files"] for task in shards],
                "sources": [shard.cuts for shard in sample.shards],
                "taken": sum((shard.amount for shard in sample.shards), Amount()),
                "embeddings": self.embeddings_file,
            },
        )
        yield Step([collecting], on_driver=True)
        self._findings.append(f"{self.stamps.of(collecting).facts['frames']:,} frames are in {self.embeddings_file}")
