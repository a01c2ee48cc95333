#!/usr/bin/env python3
"""Stage 13: pack the student as an ONNX model that runs without khumbu, into exp/asr/{tag}/export/."""

from collections.abc import Iterator

from khumbu import Output, Stage, Step, stage, stages
from khumbu.asr.run import TRAINED
from khumbu.cli.main import run_stage
from khumbu.models.records import find_model


@stage(13, "pack")
class PackStudent(Stage):
    """pack the student as an ONNX model"""

    reads = ("train",)
    packed = Output("exp/asr/{tag}/export", "model.onnx, with its tokens and a transcribe.py")
    also_takes = ("tag", "checkpoint", "average_epochs")

    def needs(self) -> list[Stage]:
        return [self.earlier("train", (), TRAINED)]

    def packages(self) -> tuple[str, ...]:
        return ("torch", "onnx", "onnxruntime")

    def steps(self) -> Iterator[Step]:
        student = self.earlier(stages.TRAIN).student
        name, folder = (yield from student.checkpoint(self)), student.folder
        checkpoint = find_model(self.work, str(folder.checkpoint(name)), "--checkpoint")
        task = self.task(
            tag := folder.root.name,
            tag,
            "khumbu.asr.packing:pack",
            settings={"checkpoint": name},
            inputs={"checkpoint": checkpoint.identity},
            params={"folder": folder.root, "packed": self.packed(tag=tag)},
        )
        yield Step([task], on_driver=True)
        size = self.stamps.of(task).facts["megabytes"]
        self.note(f"{task.params['packed']} ({size:.1f} MB) runs alone, or by local/transcribe.py")


if __name__ == "__main__":
    run_stage(PackStudent)
