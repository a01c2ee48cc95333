#!/usr/bin/env python3
"""Turn audio files into text with a packed student or an adapted model.

Each gives a line: its name, a tab, and the text.
"""

import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from khumbu import option, stages
from khumbu.arrays import Floats
from khumbu.asr.runtime import Recognizer
from khumbu.audio.files import BadAudio, at_rate
from khumbu.audio.intake import Intake
from khumbu.audio.layout import layout_of
from khumbu.cli.main import run_tool
from khumbu.engine.run import Run
from khumbu.engine.stamps import NotReady
from khumbu.errors import UserError, explain_os_error
from khumbu.files import ADAPTED_MODEL
from khumbu.models.device import Device
from khumbu.models.folder import read_description
from khumbu.recipe.configuring import configure
from khumbu.recipe.decorators import tool
from khumbu.teachers.table import TEACHERS, load_teacher

Transcribe = Callable[[Iterator[Floats], int], str]  # takes blocks of samples, and their rate


@tool("work_dir", "recipe", "tag", arguments="FILE")
def transcribe(
    command_line: Mapping[str, Any],
    files: list[str],
    model: Path | None = option(None, "a folder that stage 13 packed, or a CTC or Whisper model's"),
) -> None:
    recognizer = _recognizer(model or _model_in(Run(configure(command_line))))
    failures = 0
    for name in files:
        try:
            print(f"{name}\t{_text_of(name, recognizer)}", flush=True)
        except (BadAudio, FileNotFoundError, PermissionError) as fault:
            print(f"{name}: {explain_os_error(fault) if isinstance(fault, OSError) else fault}", file=sys.stderr)
            failures += 1
    if failures:
        raise UserError(f"{failures} of {len(files)} files could not be read.")


def _recognizer(folder: Path) -> Transcribe:
    if not folder.is_dir():
        raise UserError(f"--model {folder} is not a folder.")
    if read_description(folder, "config.json").get("model_type") in list(TEACHERS):
        teacher = load_teacher(folder, None, "float32", Device.cpu())
        return lambda blocks, rate: " ".join(
            teacher.words(teacher.stream(at_rate(blocks, rate, teacher.sampling_rate)))
        )
    try:
        return Recognizer(folder).transcribe
    except Exception as error:  # onnxruntime's have no common base
        raise UserError(f"{folder} is not a student as stage 13 packs it: {error}") from None


def _model_in(run: Run) -> Path:
    """The packed student of the settings in force, or else the only one, or else the adapted model."""
    student, place = run.stage(stages.TRAIN, ()).student, run.stage(stages.PACK, ()).packed
    packed = {each.root.name: folder for each in student.all_runs() if (folder := place(tag=each.root.name)).is_dir()}
    try:
        tag = student.folder.root.name
    except NotReady:
        tag = ""
    if tag in packed or (len(packed) == 1 and not run.settings.tag):
        return Path(packed.get(tag) or packed.popitem()[1])
    if not (packed or run.settings.tag) and ADAPTED_MODEL(run.work).is_dir():
        return ADAPTED_MODEL(run.work)
    way_on = f"--tag names one of {', '.join(packed)}" if packed else "run stages 11 and 13 first"
    raise UserError(f"{run.work.root} has no such packed student; {way_on}.")


def _text_of(name: str, recognizer: Transcribe) -> str:
    path, numbers = os.path.abspath(name), itertools.count()
    with tempfile.TemporaryDirectory() as folder, Intake(None, lambda: Path(folder, str(next(numbers)))) as audio:
        audio.take(path, layout_of(path))
        return recognizer(audio.blocks(), audio.sampling_rate)


if __name__ == "__main__":
    run_tool(transcribe)
