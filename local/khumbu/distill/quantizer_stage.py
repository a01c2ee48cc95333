"""Stage 8: train the quantizer on the sample of embeddings."""

from collections.abc import Iterator

from khumbu.distill.base import DistillationStage
from khumbu.distill.teacher_stage import TeacherStage
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step
from khumbu.settings.stages import STAGES

DEFAULT_STEPS = {"khumbu": 20, "multi_quantization": 20_000}
_NOTABLE_GAP = 0.02


class QuantizerStage(DistillationStage):
    info = STAGES["quantizer"]
    pools_training_sets = True

    def needs(self) -> list[Stage]:
        return (
            [TeacherStage(self.run, self.settings.train_sets)] if self.train_sets and not self.given_elsewhere else []
        )

    def modules(self) -> tuple[str, ...]:
        return ("h5py", "torch", "numba", "scipy", "multi_quantization")

    def steps(self) -> Iterator[Step]:
        if not self.train_sets or self.given_elsewhere:
            return
        embeddings = self.stamps.get("teacher", f"{self.sample_group}/embeddings")
        trainer = self.settings.quantizer_trainer
        steps = {"quantizer_steps": self.settings.quantizer_steps or DEFAULT_STEPS[trainer]}
        task = self.lasting_task(
            self.quantizer_name,
            f"{self.settings.num_codebooks} x 256",
            "khumbu.distill.fit:train_quantizer",
            settings=embeddings.settings | self.pick("num_codebooks", "quantizer_trainer", "seed") | steps,
            # The draw and the teacher, not the file: see khumbu.cuts.sample.
            inputs={name: value for name, value in embeddings.inputs.items() if name != "the shards"},
            params={"embeddings": self.embeddings_file, "quantizer": self.quantizer_file, "taken": embeddings.given},
        )
        yield Step([task], uses_model=True, gigabytes=3)

    def findings(self) -> list[str]:
        if self.given_elsewhere:
            return [f"quantizer: none is trained with {self.given_elsewhere}"]
        if not self.train_sets:
            return ["quantizer: there is no training set among the sets"]
        facts = self.stamps.get(self.info.name, self.quantizer_name).facts
        gap = f"quantizer: multi_quantization's own encode gets {facts['reference_gap']:+.1%} error with it"
        if facts["reference_gap"] > _NOTABLE_GAP:
            gap += "; take indexes from stage 9, or train for that search with --quantizer-trainer multi_quantization"
        return [
            f"quantizer: held-out relative error {facts['error']:.4f}, from {facts['frames']:,} training frames",
            gap,
            f"quantizer: {facts['id']}, searched by {facts['search']}, is in {self.quantizer_file}",
        ]
