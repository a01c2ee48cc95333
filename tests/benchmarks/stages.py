"""Whole stages, as a user runs them, beside the tools that do the same today."""

import itertools
import shutil
from functools import partial

import h5py
import lhotse
import msgspec
import numpy as np

from benchmarks import gigaspeech_scale, limits
from benchmarks.inputs import LAYER, NO_HELD_OUT, TRAIN
from benchmarks.measuring import in_turns, run_sh, script
from benchmarks.table import Row, Side
from khumbu.audio.clips import clips
from khumbu.digests import file_digest
from khumbu.manifests import Cut
from khumbu.models.placement import fastest_precision
from khumbu.quantizer.checkpoint import load_checkpoint
from khumbu.quantizer.model import Quantizer
from khumbu.settings.common import RunOptions
from khumbu.storage import jsonl
from khumbu.teachers.teacher import Teacher
from support.driving import Recipe
from support.references import assert_fbank_equals_lhotses

# Users' corpora have hundreds of shards, so that the last ones keep no worker waiting long. So do these.
_SMALL_SHARDS = "--shard-seconds", 45


def _durations(manifest):
    return [cut.duration for cut in jsonl.read(manifest, Cut)]


def _stage(inputs, work, number, *options, cores=None, first_core=0):
    cores = inputs.cores if cores is None else cores
    stage = "--stage", number, "--stop-stage", number, "--device", inputs.device
    return run_sh(work, *stage, *options, cores=cores, first_core=first_core)


def _beside_the_fastest(run, peers, rounds=1):
    """Our timing, and the name and timing of the peer's best way."""
    timings = in_turns({"khumbu": run}, peers, rounds)
    name = min(peers, key=lambda name: timings[name].seconds)
    return timings["khumbu"], name, timings[name]


def _to_cuts(inputs, segments):
    corpus, work, out = (inputs.fresh(name) for name in ("generated", "work", "peer"))
    gigaspeech_scale.generate(corpus, segments)
    run_sh(
        work, "--recipe", "gigaspeech", "--corpus-dir", corpus, "--train-sets", "XL", *NO_HELD_OUT, "--stop-stage", 0
    )
    stages = "--stage", 1, "--stop-stage", 3, "--force"
    ours = {cores: partial(run_sh, work, *stages, cores=cores) for cores in (1, 2)}
    return corpus, work, out, in_turns(ours, {"lhotse": partial(script, "lhotse_cuts", corpus, out, cores=1)})


def _less_start_up(timings, starts):
    return {side: each._replace(seconds=each.seconds - starts[side].seconds) for side, each in timings.items()}


def manifests(inputs):
    """Each side's start-up is its time on one recording."""
    *_, starts = _to_cuts(inputs, gigaspeech_scale.SEGMENTS_A_RECORDING)
    corpus, work, out, timings = _to_cuts(inputs, round(400_000 * inputs.scale))
    rest = _less_start_up(timings, starts)

    def summary(path):
        cuts = (msgspec.json.decode(line, type=Cut) for line in jsonl.read_lines(path))
        return {cut.id: (cut.text, cut.recording, round(cut.start * 16000), cut.num_samples) for cut in cuts}

    manifest = Recipe(work).manifest("cuts", "XL")
    mine = summary(manifest)
    seconds = sum(samples for *_, samples in mine.values()) / 16000
    limit = seconds / limits.parsing_and_gzip_seconds(corpus / "GigaSpeech.json", manifest)
    is_same = mine == summary(out / "cuts.jsonl.gz")
    for cores, own, more, targets in (
        (1, timings, "", (15, 25)),
        (1, rest, ", without start-up", (15, 25)),
        (2, timings, ", on two cores", (0, 0)),
        (2, rest, ", on two cores and without start-up", (24, 45)),
    ):
        sides = Side.of(own["lhotse"], seconds), Side.of(own[cores], seconds)
        work = f"GigaSpeech JSON to {len(mine):,} shuffled cuts{more}"
        yield Row(work, "lhotse", *sides, *targets, cores * limit, "same cuts", is_same)


def _fbank_row(inputs, name, work, set_name, targets, paths, check, rounds=1):
    manifest = Recipe(work).manifest("cuts", set_name)
    seconds = sum(_durations(manifest))

    def theirs(way):
        return script("lhotse_fbank", manifest, way, inputs.device, inputs.fresh("peer"), cores=inputs.cores)

    peers = {way: partial(theirs, way) for way in ("per-cut", "batch")}
    ours, way, peer = _beside_the_fastest(partial(_stage, inputs, work, 4, "--force"), peers, rounds)
    sample = Recipe(work).cuts("fbank", set_name).subset(first=60).to_eager()
    sides = Side.of(peer, seconds), Side.of(ours, seconds)
    limit = limits.decoding_speed(paths) * (1 + 1 / 0.9 + 1 / 1.1)
    return Row(f"{name}, {seconds / 3600:.1f} h", f"lhotse, {way}", *sides, *targets, limit, *check(sample))


def fbank_flac(inputs):
    def check(cuts):
        try:
            assert_fbank_equals_lhotses(cuts)
        except AssertionError as error:
            return f"{error} differs", False
        return "within the parity tolerances", True

    work = inputs.cut_librispeech(200, "--perturb-speed")
    yield _fbank_row(inputs, "fbank, FLAC, 3 speeds", work, TRAIN, (1.6, 2.5), inputs.clips()[:40], check)


def fbank_opus(inputs):
    def check(cuts):
        # lhotse seeks, after which Opus decodes a little differently.
        apart = max(np.median(np.abs(cut.load_features() - cut.compute_features(lhotse.Fbank()))) for cut in cuts)
        return f"median difference at most {apart:.3f}", apart < 0.1

    # The first has all of its recordings' speech, as XL has; the second a sixteenth of it.
    for subset, name, targets in (("TEST", "long Opus", (2.7, 4)), ("XS", "sparse cuts of long Opus", (0, 0))):
        corpus, work = ("--corpus-dir", inputs.corpora / "GigaSpeech", "--train-sets", subset), inputs.fresh("work")
        run_sh(work, "--recipe", "gigaspeech", *corpus, *NO_HELD_OUT, "--stop-stage", 3)
        recordings = Recipe(work).records("manifests", subset, "recordings").values()
        paths = [recording["sources"][0]["source"] for recording in recordings]
        yield _fbank_row(
            inputs, f"fbank, {name}, 3 speeds", work, subset, targets, paths[:8], check, 2 if targets[0] else 1
        )


def encodec(inputs):
    model = inputs.encodec()
    work = inputs.cut_librispeech(9, "--codec-model", model)
    manifest = Recipe(work).manifest("cuts")
    seconds, out = sum(_durations(manifest)), inputs.fresh("peer")
    ways = {
        "transformers": ("transformers", 1),
        "encodec": ("encodec", 1),
        "transformers, batched": ("transformers", 4),
    }
    theirs = partial(script, "peer_encodec", manifest, model, cores=inputs.cores)
    peers = {name: partial(theirs, *way, inputs.device, out / f"{name}.h5") for name, way in ways.items()}
    ours, name, peer = _beside_the_fastest(partial(_stage, inputs, work, 5, "--force"), peers)
    codes, equal = Recipe(work).arrays("codec"), []
    for reference in ("transformers", "encodec"):
        with h5py.File(out / f"{reference}.h5") as file:
            equal.append(np.concatenate([mine == file[key][: len(mine)] for key, mine in codes.items()]).mean())
    yield Row(
        f"EnCodec, {seconds / 60:.0f} min",
        name,
        Side.of(peer, seconds),
        Side.of(ours, seconds),
        *(2.2, 3.5),
        limits.peak("float32", inputs.device) / limits.encodec_products(model, 8),
        f"{min(equal):.2%} of codes equal",
        min(equal) >= 0.995 and len(np.unique(np.concatenate(list(codes.values())))) > 500,
    )


def _ready_for_stage_9(inputs, work, checkpoint, *options):
    """Stage 8 on a few utterances, with a well-trained quantizer then put in its place."""
    stages = "--stage", 4, "--stop-stage", 8, "--skip-stages", "5 6", "--device", inputs.device
    run_sh(work, *stages, "--num-utts", 3, "--quantizer-steps", 2, *options)
    shutil.copyfile(checkpoint, next(work.glob("exp/vq/*/*quantizer.pt")))


def codebooks(inputs):
    checkpoint, teacher = inputs.our_quantizer(), inputs.teacher()
    work, out = inputs.cut_librispeech(12), inputs.fresh("peer")
    manifest, quantizer = Recipe(work).manifest("cuts"), Quantizer(load_checkpoint(checkpoint)[0])
    durations = _durations(manifest)
    indexes = {}

    def extract(precision):
        _ready_for_stage_9(inputs, work, checkpoint, "--teacher-precision", precision)
        timing = _stage(inputs, work, 9, "--force")
        indexes[precision] = Recipe(work).arrays(f"vq_fbank_layer{LAYER}_cb8")
        return timing

    fastest = fastest_precision(RunOptions(device=inputs.device))
    ours = {precision: partial(extract, precision) for precision in (fastest, "float32")}
    peer = partial(script, "peer_codebooks", manifest, teacher, LAYER, checkpoint, inputs.device, out)
    timings = in_turns(ours, {"peer": partial(peer, cores=inputs.cores)})
    with h5py.File(out / "exact.h5") as exact, h5py.File(out / "indexes.h5") as theirs:
        names = list(exact)
        frames, their_codes = (np.concatenate([file[name] for name in names]) for file in (exact, theirs))
    their_error = quantizer.relative_error(frames, their_codes)

    for precision in ours:
        error = quantizer.relative_error(frames, np.concatenate([indexes[precision][name] for name in names]))
        products = limits.teacher_products(teacher, LAYER, durations) + 50 * quantizer.centres.size
        yield Row(
            f"Stage 9 in {precision}, {sum(durations) / 60:.0f} min",
            "transformers and multi_quantization",
            Side.of(timings["peer"], sum(durations)),
            Side.of(timings[precision], sum(durations)),
            *(4, 15 if precision == "bfloat16" else 8),
            limits.peak(precision, inputs.device) / products,
            f"error {error:.4f} against {their_error:.4f}",
            error <= 1.01 * their_error,
        )


def stretched(inputs):
    checkpoint, work = inputs.our_quantizer(), inputs.cut_librispeech(5, "--perturb-speed")
    _ready_for_stage_9(inputs, work, checkpoint)
    seconds, indexes = sum(_durations(manifest := Recipe(work).manifest("cuts"))), {}

    def extract(way):
        timing = _stage(inputs, work, 9, "--copy-indexes", way, "--force")
        indexes[way] = Recipe(work).arrays(f"vq_fbank_layer{LAYER}_cb8")
        return timing

    timings = in_turns(*({way: partial(extract, way)} for way in ("stretch", "compute")))
    teacher, quantizer = Teacher(inputs.teacher(), LAYER), Quantizer(load_checkpoint(checkpoint)[0])
    copies = [cut for cut in jsonl.read(manifest, Cut) if cut.speed != 1][:20]
    frames = {clip.cut.id: teacher(np.concatenate(list(clip.blocks))) for clip in clips(copies, 16000)}
    errors = [
        quantizer.relative_error(np.concatenate(list(frames.values())), np.concatenate([own[name] for name in frames]))
        for own in (indexes["stretch"], indexes["compute"])
    ]
    sides = [Side.of(timings[way], seconds) for way in ("compute", "stretch")]
    yield Row(
        f"Stage 9 with stretched copies, 3 speeds, {seconds / 60:.0f} min",
        "computed copies",
        *sides,
        *(2.4, 3),
        sides[0].speed * (1 + 1 / 0.9 + 1 / 1.1),
        f"the copies' error {errors[0]:.4f} against {errors[1]:.4f}",
        all(
            np.array_equal(own, indexes["compute"][name])
            for name, own in indexes["stretch"].items()
            if "_sp" not in name
        ),
    )


def workers(inputs):
    if inputs.device != "cpu":
        return
    # Every worker loads the model, which for the teacher takes as long as a minute of audio. That must not decide.
    # Where loading is quick, short runs in more rounds cancel more of the host's drift.
    rows = (4, 400, 4, "fbank"), (5, 30, 4, "codec"), (9, 60, 1, f"vq_fbank_layer{LAYER}_cb8")
    for number, minutes, rounds, folder in rows:
        options = ("--perturb-speed",) if number == 4 else (*_SMALL_SHARDS, "--codec-model", inputs.encodec())
        work = inputs.cut_librispeech(minutes, *options)
        if number == 9:
            # A precision that needs no check, since one worker would do that while the other waited.
            _ready_for_stage_9(inputs, work, inputs.our_quantizer(), "--teacher-precision", "int16")
        timings, seconds, same = _with_each_count(inputs, work, number, work / "data" / folder, rounds)
        yield _workers_row(f"Stage {number} with 2 workers, {seconds / 3600:.1f} h", timings, seconds, same, 1.8, 1.95)


def _joins(inputs, segments):
    """Without features, since computing those of 3,600 hours would take hours. Stage 4 is then only its join."""
    corpus, work = inputs.fresh("generated"), inputs.fresh("work")
    gigaspeech_scale.generate(corpus, segments)
    options = "--train-sets", "XL", *NO_HELD_OUT, "--precomputed-features", "false", "--split-sets", ""
    run_sh(work, "--recipe", "gigaspeech", "--corpus-dir", corpus, *options, "--stop-stage", 3)
    return _with_each_count(inputs, work, 4, work / "data/fbank", 2, "XL")


def joining(inputs):
    """The start-up is the time on one recording."""
    starts, *_ = _joins(inputs, gigaspeech_scale.SEGMENTS_A_RECORDING)
    timings, seconds, same = _joins(inputs, segments := round(1_000_000 * inputs.scale))
    name = f"Joining {3 * segments:,} shuffled cuts with 2 workers"
    yield _workers_row(name, timings, seconds, same, 1.7, 1.9)
    yield _workers_row(f"{name}, without start-up", _less_start_up(timings, starts), seconds, same, 1.7, 1.9)


def _with_each_count(inputs, work, number, outputs, rounds, set_name=TRAIN):
    """The timings by the count of workers, the seconds of audio, and whether all runs wrote the same files."""
    seconds, written = sum(_durations(Recipe(work).manifest("cuts", set_name))), []

    def run(count, first_core=0):
        timing = _stage(inputs, work, number, "--nj", count, "--force", cores=count, first_core=first_core)
        written.append({path: file_digest(path) for path in outputs.rglob("*") if path.is_file()})
        return timing

    either_core = itertools.cycle((0, 1))  # a virtual machine's cores need not be equally fast
    timings = in_turns({2: partial(run, 2)}, {1: lambda: run(1, next(either_core))}, rounds)
    return timings, seconds, bool(written[0]) and all(files == written[0] for files in written)


def _workers_row(name, timings, seconds, same, *targets):
    sides = [Side.of(timings[count], seconds) for count in (1, 2)]
    return Row(name, "1 worker", *sides, *targets, 2 * sides[0].speed, "identical files", same)
