"""Times each stage beside the tool that users run today, on the same audio and cores.

Without names it runs the main table, and fails if a ratio is under its floor or a result differs.
`trainers`, `growth`, `decoding`, `learning`, `loader`, `audit`, `copies`, `scores`, `filter`,
`engines`, `commands`, `editing`, `release` and `round-trip` are runs of their own,
and so are those of long recordings: `aligning`, `transcribing`, `prompts`, `hours`,
`aligning-speed` and `transcribing-speed`.
Those of speakers are `conversations`, `later-episode`, `acted-voices`, `voices-of-clips` and `speakers-speed`.
Nothing else should be running meanwhile.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

from benchmarks import engines, limits, longform, pretraining, quantizers, release, shaping, speakers, stages
from benchmarks.audit import audit
from benchmarks.commands import commands
from benchmarks.copies import finding_copies
from benchmarks.decoding import decoding
from benchmarks.editing import editing
from benchmarks.growth import growth
from benchmarks.inputs import WHISPER, Inputs
from benchmarks.measuring import ROOT, cpu_name
from benchmarks.table import HEADER
from khumbu.codecs.encodec import Encodec
from khumbu.engine.executors.gpus import gpus
from khumbu.features.fbank import Fbank
from khumbu.hardware import worker_threads
from khumbu.models.device import Device
from khumbu.models.placement import fastest_precision
from khumbu.quantizer.training import train_centres
from khumbu.settings.common import RunOptions
from khumbu.storage.lilcom_format import compress
from khumbu.teachers.teacher import Teacher

ROWS = {
    "manifests": stages.manifests,
    "flac": stages.fbank_flac,
    "opus": stages.fbank_opus,
    "encodec": stages.encodec,
    "training": quantizers.training,
    "search": quantizers.search,
    "codebooks": stages.codebooks,
    "stretched": stages.stretched,
    "workers": stages.workers,
    "joining": stages.joining,
}
CHECKS = {"learning": pretraining.learning, "loader": pretraining.loader, "audit": audit, "copies": finding_copies}
CHECKS |= (
    longform.CHECKS
    | shaping.CHECKS
    | engines.CHECKS
    | speakers.CHECKS
    | {"commands": commands, "editing": editing, "release": release.stage_9}
)
APART = "trainers", "growth", "decoding", *CHECKS


def compile_kernels(inputs):
    """That happens once for an installation, and is not what is being timed."""
    speech = inputs.speech(5)
    compress(Fbank()(speech))
    Encodec(inputs.encodec())(speech)
    frames = Teacher(inputs.teacher(), 1)(speech).astype("float16")
    with worker_threads() as threads:
        train_centres(frames, 2, 1, 0, Device.cpu(), threads)


def main():
    parser = argparse.ArgumentParser("tests/benchmarks/run.sh", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join([*ROWS, *APART])}")
    parser.add_argument(
        "--corpora",
        type=Path,
        default=os.environ.get("KHUMBU_TEST_CORPORA"),
        help="holds LibriSpeech/train-clean-5 and GigaSpeech; by default KHUMBU_TEST_CORPORA",
    )
    parser.add_argument(
        "--folder",
        type=Path,
        default=ROOT / "exp/benchmarks",
        help="where to work, and to keep embeddings and quantizers",
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--scale", type=float, default=1.0, help="of all the inputs; a GPU needs about 20")
    parser.add_argument("--codec-model", type=Path, help="an EnCodec folder, in place of seeded weights")
    parser.add_argument("--real-models", action="store_true", help="growth: full-size models, in place of narrow ones")
    parser.add_argument("--student", type=Path, help="decoding: a folder of exp/asr that stage 12 has decoded")
    parser.add_argument("--transcriber", default=WHISPER, help="long recordings: the Whisper model")
    parser.add_argument("--speaker-model", type=Path, action="append", default=[], help="speakers: a file; repeatable")
    parser.add_argument("--release", type=Path, help="editing and release: a checkout of the last release")
    given = parser.parse_args()
    if {"editing", "release"} & {*given.names} and not given.release:
        parser.error("give --release a checkout of the last release")
    for name in set(given.names) - {*ROWS, *APART}:
        parser.error(f"there is no benchmark {name}")
    if "decoding" in given.names:
        if not given.student or given.names != ["decoding"]:
            parser.error("decoding runs alone, and needs --student")
        sys.exit(0 if decoding(given.student.resolve()) else "the beam search is slower than it may be")
    if not given.corpora or not (given.corpora / "LibriSpeech").is_dir():
        parser.error("give --corpora a folder that holds LibriSpeech/ and GigaSpeech/")
    if given.device == "cuda" and not gpus().cards:
        parser.error(f"--device cuda: {gpus().why_none()}")
    given.folder.mkdir(parents=True, exist_ok=True)
    codec_model = given.codec_model and given.codec_model.resolve()
    models = codec_model, given.transcriber, tuple(path.resolve() for path in given.speaker_model)
    checkout = given.release and given.release.resolve()
    inputs = Inputs(given.corpora.resolve(), given.folder.resolve(), given.device, given.scale, *models, checkout)
    if speakers.CHECKS.keys() & given.names and not given.speaker_model:
        parser.error("the benchmarks of speakers need a --speaker-model")

    kinds = dict.fromkeys(["float32", fastest_precision(RunOptions(device=given.device))])
    peaks = (f"{2e-9 * limits.peak(kind, given.device):,.0f} in {kind}" for kind in kinds)
    print(f"{cpu_name()}, on {given.device}. Peak GFLOP/s: {', '.join(peaks)}.\n", flush=True)
    holds = True
    if chosen := [rows for name, rows in ROWS.items() if name in given.names or not given.names]:
        compile_kernels(inputs)
        print(HEADER)
        for row in (row for rows in chosen for row in rows(inputs)):
            print(row, flush=True)
            holds &= row.holds
    if "trainers" in given.names:
        compile_kernels(inputs)
        holds &= quantizers.trainers(inputs)
    if "growth" in given.names:
        compile_kernels(inputs)
        holds &= growth(inputs, given.real_models)
    for name in sorted(CHECKS.keys() & given.names):
        holds &= CHECKS[name](inputs)
    shutil.rmtree(inputs.folder / "scratch", ignore_errors=True)
    sys.exit(0 if holds else "not every floor and result check holds")


if __name__ == "__main__":
    main()
