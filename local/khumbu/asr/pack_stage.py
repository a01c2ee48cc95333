"""Stage 13: pack the student."""

from collections.abc import Iterator

from khumbu.asr.train_stage import TrainedStudent
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step
from khumbu.models.store import find_model
from khumbu.settings.stages import STAGES


class PackStage(Stage):
    info = STAGES["pack"]

    def needs(self) -> list[Stage]:
        return [TrainedStudent(self.run, ())]

    def modules(self) -> tuple[str, ...]:
        return ("torch", "onnx", "onnxruntime")

    def steps(self) -> Iterator[Step]:
        student = TrainedStudent(self.run, ())
        student.steps()
        folder = student.folder
        checkpoint = find_model(self.work, str(folder.checkpoint(self.settings.checkpoint)), "--checkpoint")
        task = self.task(
            folder.root.name,
            folder.root.name,
            "khumbu.asr.packing:pack",
            settings=self.pick("checkpoint"),
            inputs={"the checkpoint": checkpoint.identity},
            params={"folder": self.work.relative(folder.root)},
        )
        yield Step([task], on_driver=True)
        size = self.stamps.of(task).facts["megabytes"]
        self._findings = [f"{self.work.relative(folder.export)} ({size:.1f} MB) runs alone, or by local/transcribe.py"]
