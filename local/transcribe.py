#!/usr/bin/env python3
"""Turn audio files into text with a packed student. Each gives a line: its name, a tab, and the text."""

import itertools
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from khumbu import option, stages
from khumbu.asr.runtime import Recognizer
from khumbu.audio.files import BadAudio
from khumbu.audio.intake import Intake
from khumbu.audio.layout import layout_of
from khumbu.cli.main import run_tool
from khumbu.engine.run import Run
from khumbu.engine.stamps import NotReady
from khumbu.errors import UserError, explain_os_error
from khumbu.recipe.configuring import configure
from khumbu.recipe.decorators import tool


@tool("work_dir", "recipe", "tag", arguments="FILE")
def transcribe(
    command_line: Mapping[str, Any],
    files: list[str],
    model: Path | None = option(None, "a folder that stage 13 packed"),
) -> None:
    folder = model or _packed_student(command_line)
    try:
        recognizer = Recognizer(folder)
    except Exception as error:  # onnxruntime's have no common base
        raise UserError(f"{folder} is not a student as stage 13 packs it: {error}") from None
    failures = 0
    for name in files:
        try:
            print(f"{name}\t{_text_of(name, recognizer)}", flush=True)
        except (BadAudio, FileNotFoundError, PermissionError) as fault:
            print(f"{name}: {explain_os_error(fault) if isinstance(fault, OSError) else fault}", file=sys.stderr)
            failures += 1
    if failures:
        raise UserError(f"{failures} of {len(files)} files could not be read.")


def _packed_student(command_line: Mapping[str, Any]) -> Path:
    """That of the settings in force, or else the only one."""
    run = Run(configure(command_line))
    student, place = run.stage(stages.TRAIN, ()).student, run.stage(stages.PACK, ()).packed
    packed = {each.root.name: folder for each in student.all_runs() if (folder := place(tag=each.root.name)).is_dir()}
    try:
        tag = student.folder.root.name
    except NotReady:
        tag = ""
    if tag in packed or (len(packed) == 1 and not run.settings.tag):
        return Path(packed.get(tag) or packed.popitem()[1])
    way_on = f"--tag names one of {', '.join(packed)}" if packed else "run stages 11 and 13 first"
    raise UserError(f"{run.work.root} has no such packed student; {way_on}.")


def _text_of(name: str, recognizer: Recognizer) -> str:
    path, numbers = os.path.abspath(name), itertools.count()
    with tempfile.TemporaryDirectory() as folder, Intake(None, lambda: Path(folder, str(next(numbers)))) as audio:
        audio.take(path, layout_of(path))
        return recognizer.transcribe(audio.blocks(), audio.sampling_rate)


if __name__ == "__main__":
    run_tool(transcribe)
