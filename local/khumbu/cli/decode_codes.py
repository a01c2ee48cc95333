"""local/decode_codes.py."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from khumbu.cli import preflight
from khumbu.cli.pipeline import start_run
from khumbu.codec.stage import CodecStage
from khumbu.engine.stage import Run
from khumbu.errors import UserError
from khumbu.manifests import Cut
from khumbu.paths import short_name
from khumbu.storage import jsonl


def decode_codes(command_line: Mapping[str, Any], names: list[str]) -> None:
    import numpy as np
    import soundfile

    from khumbu.codec.decoder import EncodecDecoder
    from khumbu.features.loading import load_features
    from khumbu.storage.atomic import replacing

    run = start_run(command_line)
    if run.settings.codec == "mel_vq":
        raise UserError(f"{run.work.root} has mel_vq codes, which cannot be turned back into audio.")
    if run.options.output and len(names) > 1:
        raise UserError("--output names one file; give one cut with it.")
    found = _find(run, names)
    stage = CodecStage(run, tuple({set_name for set_name, _ in found}))
    preflight.require_inputs(stage)
    if not stage.verdict().done:  # so the codes may be another model's
        raise UserError(f"{stage.info} is out of date ({stage.verdict().reasons[0]}). Run it first.")
    decoder = EncodecDecoder(Path(stage.model().folder))
    for _, cut in found:
        path = run.options.output or Path(f"{short_name(cut.id.replace('/', '_'))}.wav")
        rate = decoder.config.sampling_rate
        with replacing(path) as temporary, soundfile.SoundFile(temporary, "w", rate, 1, format="WAV") as file:
            for samples in decoder(load_features(cut)):
                file.write(np.clip(samples, -1, 1))
        print(f"{path}: {cut.duration:.2f} s, {cut.text or 'no text'}")


def _find(run: Run, names: list[str]) -> list[tuple[str, Cut]]:
    """Each cut with its set."""
    if not (sets := [name for name in run.sets if run.work.codec_cuts(name).exists()]):
        raise UserError(f"{run.work.root} has no codes. Run {CodecStage.info} first, or give another --work-dir.")
    found: dict[str, tuple[str, Cut]] = {}
    for set_name in sets:
        for cut in jsonl.read(run.work.codec_cuts(set_name), Cut):
            if cut.id in names and found.setdefault(cut.id, (set_name, cut)) and found.keys() == set(names):
                return list(found.values())
    missing = next(name for name in names if name not in found)
    raise UserError(f"there is no cut {missing} with codes in the sets {' '.join(sets)}.")
