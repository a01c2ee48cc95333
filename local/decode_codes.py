#!/usr/bin/env python3
"""Turn cuts' codes back into audio, to listen to. Each goes to CUT.wav in the current directory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from khumbu import option, stages
from khumbu.cli import preflight
from khumbu.cli.main import run_tool
from khumbu.errors import UserError
from khumbu.features.loading import load_features
from khumbu.manifests import Cut
from khumbu.models.folder import short_name
from khumbu.recipe.decorators import tool
from khumbu.recipe.running import start_run
from khumbu.storage import jsonl
from khumbu.storage.atomic import replacing


@tool("work_dir", "recipe", arguments="CUT")
def decode_codes(
    command_line: Mapping[str, Any], names: list[str], output: Path | None = option(None, "the WAV file to write")
) -> None:
    import soundfile  # not before khumbu has found its environment

    run = start_run(command_line)
    if (codec := run.stage(stages.CODEC)).codec != "auto" and not codec.kind.decoder:
        raise UserError(f"{run.work.root} has {codec.codec} codes, which cannot be turned back into audio.")
    if output and len(names) > 1:
        raise UserError("--output names one file; give one cut with it.")
    found = _find(codec, names)
    preflight.require_inputs(stage := run.stage(stages.CODEC, tuple({set_name for set_name, _ in found})))
    if not stage.verdict().done:  # so the codes may be another model's
        raise UserError(f"{stage.info} is out of date ({stage.verdict().reasons[0]}). Run it first.")
    assert codec.kind.decoder
    decoder, rate = codec.kind.decoder(codec.model()[0]), codec.codes.sampling_rate
    for _, cut in found:
        path = output or Path(f"{short_name(cut.id.replace('/', '_'))}.wav")
        with replacing(path) as temporary, soundfile.SoundFile(temporary, "w", rate, 1, format="WAV") as file:
            for samples in decoder(load_features(cut)):
                file.write(samples.clip(-1, 1))
        print(f"{path}: {cut.duration:.2f} s, {cut.text or 'no text'}")


def _find(codec: Any, names: list[str]) -> list[tuple[str, Cut]]:
    """Each cut with its set."""
    if not (sets := [name for name in codec.sets if codec.manifest(name).exists()]):
        raise UserError(f"{codec.work.root} has no codes. Run {codec.info} first, or give another --work-dir.")
    found: dict[str, tuple[str, Cut]] = {}
    for set_name in sets:
        for cut in jsonl.read(codec.manifest(set_name), Cut):
            if cut.id in names and found.setdefault(cut.id, (set_name, cut)) and found.keys() == set(names):
                return list(found.values())
    missing = next(name for name in names if name not in found)
    raise UserError(f"there is no cut {missing} with codes in the sets {' '.join(sets)}.")


if __name__ == "__main__":
    run_tool(decode_codes)
