"""The codebook search and the trainer, beside multi_quantization and faiss. A frame counts as 20 ms."""

from functools import partial

import numpy as np

from benchmarks import limits
from benchmarks.measuring import in_turns, run_sh, script
from benchmarks.table import Row, Side
from khumbu.quantizer.checkpoint import encode_with_reference, load_checkpoint
from khumbu.quantizer.model import Quantizer
from khumbu.quantizer.training import frames_an_alternation
from train_quantizer import DEFAULT_STEPS

_FRAME_RATE = 50
_REFERENCE_STEPS = 10_000  # in each of two phases


def _searches(inputs, checkpoint, held_out, search):
    """multi_quantization's and ours on the same frames: their speeds, and their errors."""
    frames, out = np.load(held_out)[::4], inputs.fresh("search")
    np.save(out / "frames.npy", frames := frames[: max(200, round(len(frames) * inputs.scale))])
    quantizer, ways = Quantizer(load_checkpoint(checkpoint)[0]), ("multi_quantization", search)

    def run(way):
        timing = script("search", checkpoint, out / "frames.npy", way, inputs.device, out / f"{way}.npy", cores=1)
        return timing._replace(seconds=len(frames) / timing.report)

    theirs, ours = ({way: partial(run, way)} for way in ways)
    timings = in_turns(ours, theirs)
    sides = [Side.of(timings[way], len(frames) / _FRAME_RATE) for way in ways]
    return sides, [quantizer.relative_error(frames, np.load(out / f"{way}.npy")) for way in ways]


def search(inputs):
    held_out = inputs.frames(768)[1]
    limit = limits.peak("int16" if inputs.device == "cpu" else "float32", inputs.device) / (768 * 2048) / _FRAME_RATE
    for whose, checkpoint, way, targets, slack, products in (
        ("our", inputs.our_quantizer(), "beam", (100, 250), 1, 1),
        ("its", inputs.reference_quantizer(768, 8, 500, 128), "refinement", (30, 100), 1.01, 2),
    ):
        sides, (theirs, ours) = _searches(inputs, checkpoint, held_out, way)
        result = f"error {ours:.4f} against {theirs:.4f}", ours <= slack * theirs
        yield Row(
            f"Search, {whose} trainer's quantizer", "multi_quantization", *sides, *targets, limit / products, *result
        )


def training(inputs):
    frames, work = inputs.frames(768)[0], inputs.embedded()
    ours = run_sh(work, "--stage", 8, "--stop-stage", 8, "--force", "--device", inputs.device, cores=inputs.cores)
    sample = script(
        "train_reference", frames, 8, 16, 512, inputs.device, inputs.fresh("peer") / "q.pt", cores=inputs.cores
    )
    count, their_seconds = len(np.load(frames, mmap_mode="r")), _REFERENCE_STEPS * sum(sample.report)
    searched = sum(frames_an_alternation(count, DEFAULT_STEPS["khumbu"]))
    yield Row(
        f"Quantizer training, {count:,} frames",
        f"multi_quantization, {their_seconds / 3600:.1f} h by a sample",
        Side(count / _FRAME_RATE / their_seconds, sample.megabytes),
        Side.of(ours, count / _FRAME_RATE),
        *(50, 300),
        count
        / _FRAME_RATE
        * limits.peak("int16" if inputs.device == "cpu" else "float32", inputs.device)
        / (searched * 768 * 2048),
        f"{ours.seconds:.0f} s; for the error, see trainers",
        True,
    )


def trainers(inputs):
    """Each trainer's full schedule, on 96 of the embeddings' dimensions with 4 codebooks. Gives whether ours holds."""
    frames, held_out = inputs.frames(96)
    checkpoint = inputs.reference_quantizer(96, 4, _REFERENCE_STEPS, 512)
    codes = encode_with_reference(checkpoint, np.load(held_out), inputs.device)
    refined = Quantizer(*load_checkpoint(checkpoint))
    theirs, ours_on_theirs = (refined.relative_error(np.load(held_out), each) for each in (codes, None))
    print("| Trainer | Training | Search, frames a second | Held-out error |\n|-|-|-|-|")
    steps = script("train_reference", frames, 4, 40, 512, inputs.device, inputs.fresh("peer") / "q.pt", cores=1).report
    speed = _searches(inputs, checkpoint, held_out, "refinement")[0]
    cells = (
        f"{_REFERENCE_STEPS * sum(steps):,.0f} s by a sample",
        f"{speed[0].speed * _FRAME_RATE:,.0f}",
        f"{theirs:.4f}",
    )
    print("| multi_quantization |", " | ".join(cells), "|")
    print(
        f"| its centres, khumbu's search | | {speed[1].speed * _FRAME_RATE:,.0f} | {ours_on_theirs:.4f} |", flush=True
    )
    errors = {}
    # faiss's LSQ would take a quarter of an hour on all the frames.
    for name, count in (("khumbu", 0), *((name, 50_000) for name in ("khumbu", "faiss residual", "faiss LSQ"))):
        np.save(some := inputs.fresh("peer") / "frames.npy", np.load(frames)[: count or None])
        seconds, speed, errors[name, count] = script("train_small", some, held_out, 4, name, cores=1).report
        title = f"{name}, on {count:,} frames" if count else name
        print(f"| {title} | {seconds:,.0f} s | {speed:,.0f} | {errors[name, count]:.4f} |", flush=True)
    return errors["khumbu", 0] <= 1.02 * theirs and ours_on_theirs <= 1.01 * theirs
