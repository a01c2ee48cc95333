"""Stage 9 beside the last release, on one core. Start-up is left out, by the times in the shards' stamps."""

import json
import shutil
from functools import partial

from benchmarks.inputs import NO_HELD_OUT, TRAIN
from benchmarks.measuring import ROOT, in_turns, run_sh
from khumbu import hardware


def _extract(checkout, work, *options):
    """The seconds for one second of audio. The slowest shard has loaded the teacher."""
    (stamps,) = work.glob(f"state/stamps/codebooks/*/*{TRAIN}/shards")
    for folder in (stamps, work / "state/shelf/codebooks"):
        shutil.rmtree(folder, ignore_errors=True)
    timing = run_sh(work, "--stage", 9, "--stop-stage", 9, "--nj", 1, *options, cores=1, checkout=checkout)
    shards = [json.loads(path.read_text()) for path in stamps.iterdir()]
    shards = sorted(shards, key=lambda each: each["wall_seconds"] / each["audio_seconds"])[:-1]
    return timing._replace(seconds=sum(s["wall_seconds"] for s in shards) / sum(s["audio_seconds"] for s in shards))


def stage_9(inputs):
    corpus, quantizer, works = inputs.librispeech(3.5 * inputs.scale), inputs.our_quantizer(), {}
    for checkout, precision in ((inputs.release, "int16"), (ROOT, "int8")):
        works[checkout] = work = inputs.fresh(precision)
        options = "--perturb-speed", "--shard-seconds", 30, "--teacher-precision", precision, "--skip-stages", "5 6"
        options += "--num-utts", 3, "--quantizer-steps", 2, "--recipe", "mini_librispeech", *NO_HELD_OUT
        run_sh(work, "--corpus-dir", corpus, *options, "--stop-stage", 8, checkout=checkout)
        shutil.copyfile(quantizer, next(work.glob("exp/vq/*/*quantizer.pt")))
        run_sh(work, "--stage", 9, "--stop-stage", 9, checkout=checkout)
    ours = {way: partial(_extract, ROOT, works[ROOT], "--copy-indexes", way) for way in ("compute", "stretch")}
    timings = in_turns(ours, {"release": partial(_extract, inputs.release, works[inputs.release])}, rounds=2)
    musts, holds = {"compute": 1.35 if hardware.cpu_has_vnni() else 1, "stretch": 3.8}, True
    print("| `--copy-indexes` | The release in int16 | This checkout in int8 | Ratio | Must |\n|-|-|-|-|-|")
    for way, must in musts.items():
        theirs, own = (1 / timings[name].seconds for name in ("release", way))
        print(f"| {way} | {theirs:.3g}x | {own:.3g}x | {own / theirs:.2f} | {must:g} |", flush=True)
        holds &= own / theirs >= must
    return holds
