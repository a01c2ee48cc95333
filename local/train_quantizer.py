#!/usr/bin/env python3
"""Stage 8: train the multi-codebook quantizer, and save it as multi_quantization's checkpoint in exp/vq/."""

from collections.abc import Iterator

from khumbu import Output, Stage, Step, option, stage, stages
from khumbu.cli.main import run_stage
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.teachers.stage import TeacherStage

DEFAULT_STEPS = {"khumbu": 20, "multi_quantization": 20_000}
_NOTABLE_GAP = 0.02


@stage(8, "quantizer")
class TrainQuantizer(TeacherStage):
    """train the multi-codebook quantizer"""

    reads = ("teacher",)
    checkpoint_file = Output(
        "exp/vq/{teacher_name}_layer{embedding_layer}_cb{num_codebooks}/"
        "num_utts-{num_utts}-layer-{embedding_layer}-num_codebooks_{num_codebooks}-quantizer.pt"
    )
    sections = (sections.CODEBOOKS,)
    pools_training_sets = True

    num_codebooks: int = option(8, "the number of codebooks, of 256 entries each", v.Choice(1, 2, 4, 8, 16, 32))
    quantizer_trainer: str = option("khumbu", "whose code trains the quantizer", v.Choice(*DEFAULT_STEPS))
    quantizer_steps: int | None = option(
        None,
        "rounds of khumbu's trainer (by default 20), or batches of multi_quantization's (by default 20000)",
        v.integer(2),
    )
    also_takes = ("teacher", "embedding_layer", "num_utts", "quantizer", "codebook_indexes")

    def needs(self) -> list[Stage]:
        is_trained = self.train_sets and not self.given_elsewhere
        return [self.earlier("teacher", self.settings.train_sets)] if is_trained else []

    def packages(self) -> tuple[str, ...]:
        return ("h5py", "torch", "numba", "scipy", "multi_quantization")

    @property
    def task_name(self) -> str:
        return f"{self.sample_group}/cb{self.num_codebooks}"

    def steps(self) -> Iterator[Step]:
        if (flag := self.given_elsewhere) or not self.train_sets:
            self.note(f"none is trained with {flag}" if flag else "there is no training set among the sets")
            return
        for each in self.each_teacher():
            yield from each._training_steps()

    def _training_steps(self) -> Iterator[Step]:
        sample = self.stamps.get("teacher", f"{self.sample_group}/embeddings")
        steps = {"quantizer_steps": self.quantizer_steps or DEFAULT_STEPS[self.quantizer_trainer]}
        files = {
            "embeddings": self.with_the_same_teacher(stages.TEACHER).sample_file(),
            "quantizer": self.checkpoint_file(),
        }
        task = self.lasting_task(
            self.task_name,
            self.label(f"{self.num_codebooks} x 256"),
            "khumbu.quantizer.fitting:train_quantizer",
            settings=sample.settings | self.pick("num_codebooks", "quantizer_trainer", "seed") | steps,
            # The draw and the teacher, not the file: see khumbu.table.sample.
            inputs={name: value for name, value in sample.inputs.items() if name != "shards"},
            params=files | {"taken": sample.given},
        )
        yield Step([task], uses_model=True, gigabytes=3)

        facts = self.stamps.of(task).facts
        self.note(f"held-out relative error {facts['error']:.4f}, after training on {facts['frames']:,} frames")
        advice = "; take indexes from stage 9, or train for that search with --quantizer-trainer multi_quantization"
        gap = facts["reference_gap"]
        (self.note if gap > _NOTABLE_GAP else self.detail)(
            f"multi_quantization's own encode gets {gap:+.1%} error with it{(advice if gap > _NOTABLE_GAP else '')}"
        )
        self.detail(
            f"it is in {task.params['quantizer']}, has the id {facts['id']}, and uses the {facts['search']} search"
        )


if __name__ == "__main__":
    run_stage(TrainQuantizer)
