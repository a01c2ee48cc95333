"""How well each score tells spoiled clips from clean ones, what the scores cost, and what a new filter costs."""

import gzip
import json
import shutil
import time

import numpy as np
import soundfile
import soxr

from benchmarks.gigaspeech_scale import generate
from benchmarks.inputs import NO_HELD_OUT
from benchmarks.measuring import in_turns, run_sh, script
from khumbu.storage import jsonl

SCORES = ("dnsmos", "speech_share", "snr", "loudness", "clipping", "bandwidth", "speaking_rate")
MEANT_FOR = {"noise at 5 dB": ("snr", "dnsmos"), "clipping": ("clipping",), "8 kHz": ("bandwidth",)}


def _spoiled(samples, kind, draw):
    if kind == "noise at 5 dB":
        return samples + draw.normal(0, samples.std() * 10 ** (-5 / 20), len(samples))
    if kind == "clipping":
        return samples * 4 / np.abs(samples).max()
    return soxr.resample(soxr.resample(samples, 16000, 8000), 8000, 16000) if kind == "8 kHz" else samples


def scores(inputs):
    """The peer, speechmos, needs librosa."""
    corpus, draw, work = inputs.fresh("spoiled"), np.random.default_rng(0), inputs.fresh("work")
    clips, rows = inputs.clips(), ["path,kind"]
    for number, place in enumerate(draw.permutation(len(clips))):
        kind = [*MEANT_FOR, *["clean"] * 6][number % 9]
        soundfile.write(
            corpus / f"{number}.flac", _spoiled(soundfile.read(clips[place])[0], kind, draw).clip(-1, 1), 16000
        )
        rows.append(f"{number}.flac,{kind}")
    (corpus / "list.csv").write_text("\n".join(rows))
    common = "--recipe", "custom", "--corpus-dir", corpus, "--text-column", "none", "--dev-sets", "", "--stop-stage", 3
    run_sh(work, *common, "--scores", " ".join(SCORES[:-1]), "--shard-seconds", 100)
    cuts = list(jsonl.read(next(work.glob("data/scores/*")), dict))

    def values(kind, score):
        return np.array([cut["custom"][score] for cut in cuts if cut["custom"]["kind"] == kind])

    print("| Score | Clean | " + " | ".join(MEANT_FOR) + " |\n|-|-|-|-|-|")
    holds = True
    for score in SCORES[:-1]:
        cells = [f"{np.median(clean := values('clean', score)):.4g}"]
        for kind, meant in MEANT_FOR.items():
            area = (np.sign((own := values(kind, score))[:, None] - clean).mean() + 1) / 2
            cells.append(f"{np.median(own):.4g} ({max(area, 1 - area):.2f})")
            holds &= score not in meant or max(area, 1 - area) > 0.95
        print(f"| {score} | {' | '.join(cells)} |")
    print(f"\nMedians of {len(cuts)} clips, with the area under the ROC curve against the clean ones.")

    for score, count in (("dnsmos", 8), ("loudness", len(cuts))):
        paths = [cut["recording"]["sources"][0]["source"] for cut in cuts[:count]]
        ours, peer = (
            {side: lambda side=side, score=score, paths=paths: _timed(side, score, paths)}
            for side in ("khumbu", "peer")
        )
        ours, peer = in_turns(ours, peer).values()
        apart = np.abs(np.subtract(peer.report["values"], [cut["custom"][score] for cut in cuts[:count]])).max()
        seconds = sum(cut["duration"] for cut in cuts[:count])
        print(
            f"{score}: {seconds / ours.seconds:,.1f}x against {seconds / peer.seconds:,.1f}x; at most {apart:.4f} apart"
        )
        holds &= apart < 0.01 and ours.seconds < 1.05 * peer.seconds
    return holds


def _timed(side, score, paths):
    timing = script("score_clips", side, score, *paths, cores=1)
    return timing._replace(seconds=timing.report["seconds"])


def new_filter(inputs):
    """Stages 3 and 4, without stored features: stage 4 then only joins, as it does after a filter."""
    found = []
    for count in (round(100_000 * inputs.scale), round(1_000_000 * inputs.scale)):
        generate(corpus := inputs.fresh("gigaspeech"), count)
        work, common = inputs.fresh("work"), ("--stop-stage", 4, "--report", "false")
        options = "--recipe", "gigaspeech", "--corpus-dir", corpus, "--train-sets", "XL", *NO_HELD_OUT
        run_sh(work, *options, "--perturb-speed", "false", "--precomputed-features", "false", *common)
        for name, *given in (
            ("a condition", "--keep", "duration<=5"),
            ("and half the hours", "--max-hours", count / 1700),
        ):
            ours, copying = run_sh(work, *given, *common, cores=1), _copying(work, inputs.fresh("copy"))
            print(
                f"{count:,} cuts, {name}: {ours.seconds:.1f} s in {ours.megabytes} MB; the copy {copying:.1f} s",
                flush=True,
            )
            found.append((ours.seconds / copying, ours.megabytes))
        shutil.rmtree(work)
    return all(ratio < 2 and large < 2 * small for (_, small), (ratio, large) in zip(found[:2], found[2:], strict=True))


def _copying(work, folder):
    started = time.monotonic()
    for path in (path for name in ("cuts", "selected", "fbank") for path in work.glob(f"data/{name}/*.jsonl.gz")):
        with gzip.open(path, "rt") as source, gzip.open(folder / path.name, "wt", compresslevel=1) as target:
            target.writelines(json.dumps(json.loads(line)) + "\n" for line in source)
    return time.monotonic() - started


CHECKS = {"scores": scores, "filter": new_filter}
