"""A rerun of stages 1-4 after one transcript is edited, beside the last release, each on one core.

The corpus is generated, in GigaSpeech's layout or as a CSV table that khumbu divides. Its utterances last 50 ms, so
their features take minutes to compute, and a shard has as many of them as it would of real ones. Nothing is shuffled.
"""

import itertools
import json
import random
import shutil
from functools import partial

import numpy as np
import soundfile

from benchmarks.measuring import ROOT, in_turns, timed
from khumbu.storage import jsonl

MUST = 3
SEGMENTS_A_RECORDING, SEGMENTS_A_SECOND = 200, 20
OPTIONS = {
    "gigaspeech": ("--recipe", "gigaspeech", "--train-sets", "XL", "--dev-sets", "", "--test-sets", ""),
    "table": ("--recipe", "custom"),
}


def write_audio(folder, utterances):
    folder.mkdir(parents=True)
    for number in range(utterances // SEGMENTS_A_RECORDING):
        samples = np.random.default_rng(number).integers(-300, 300, 16000 * SEGMENTS_A_RECORDING // SEGMENTS_A_SECOND)
        soundfile.write(folder / f"{number:06d}.flac", samples.astype("int16"), 16000)


def recordings(utterances):
    """Each with its name and its segments' ids, times and texts. The text in the middle ends with EDIT."""
    rng = random.Random(0)
    words = ["".join(rng.choices("ETAOINSHRDLUCMFWYP", k=rng.randint(1, 8))) for _ in range(20_000)]
    for number in range(utterances // SEGMENTS_A_RECORDING):
        segments = []
        for place in range(SEGMENTS_A_RECORDING):
            is_edited = number * SEGMENTS_A_RECORDING + place == utterances // 2
            text = " ".join(rng.choices(words, k=14)) + (" EDIT0EDIT" if is_edited else "")
            times = (round(each / SEGMENTS_A_SECOND, 2) for each in (place, place + 1))
            segments.append((f"u{number:06d}_{place:03d}", *times, text))
        yield f"{number:06d}", segments


def write_gigaspeech(corpus, utterances):
    keys, subsets = ("sid", "begin_time", "end_time", "text_tn"), {"subsets": ["{XL}"]}
    audios = [
        {
            "aid": name,
            "path": f"audio/{name}.flac",
            "segments": [dict(zip(keys, s, strict=True)) | subsets for s in own],
        }
        | subsets
        for name, own in recordings(utterances)
    ]
    (corpus / "GigaSpeech.json").write_text(json.dumps({"audios": audios}))
    return corpus / "GigaSpeech.json"


def write_table(corpus, utterances):
    with (corpus / "metadata.csv").open("w") as file:
        file.write("id,path,start,end,speaker,text\n")
        for name, segments in recordings(utterances):
            file.writelines(f"{a},audio/{name}.flac,{b},{c},s{int(name) // 5},{d}\n" for a, b, c, d in segments)
    return corpus / "metadata.csv"


def edit(path, edits=itertools.count(1)):  # noqa: B008
    before, _, after = path.read_text().split("EDIT")
    path.write_text(f"{before}EDIT{next(edits)}EDIT{after}")


def fbank_cuts(work):
    for path in sorted(work.glob("data/fbank/**/*.gz")):
        yield from (line.replace(bytes(work), b"") for line in jsonl.read_lines(path))


def compare(kind, folder, beside, utterances):
    """The work directories are kept for the next call."""
    corpus, works = folder / "corpus", {ROOT: folder / "ours", beside: folder / "theirs"}
    path = corpus / {"gigaspeech": "GigaSpeech.json", "table": "metadata.csv"}[kind]
    if not works[ROOT].exists():
        shutil.rmtree(folder, ignore_errors=True)
        write_audio(corpus / "audio", utterances)
        {"gigaspeech": write_gigaspeech, "table": write_table}[kind](corpus, utterances)
        options = "--corpus-dir", corpus, "--shuffle", "false", "--shard-seconds", 7, "--stop-stage", 4
        timed(beside / "run.sh", "--work-dir", works[beside], *OPTIONS[kind], *options)
        shutil.copytree(works[beside], works[ROOT], symlinks=True)

    def run(checkout, cores=1, edits=True):
        if edits:
            edit(path)
        return timed(checkout / "run.sh", "--work-dir", works[checkout], "--stage", 1, "--stop-stage", 4, cores=cores)

    run(ROOT, cores=0)
    timings = in_turns({"ours": partial(run, ROOT)}, {"theirs": partial(run, beside)})
    run(beside, cores=0, edits=False)
    is_same = all(a == b for a, b in itertools.zip_longest(*map(fbank_cuts, works.values())))
    ratio = timings["theirs"].seconds / timings["ours"].seconds
    cells = (f"{timings[side].seconds:.1f} s, {timings[side].megabytes} MB" for side in ("theirs", "ours"))
    print(f"| {kind} | {' | '.join(cells)} | {ratio:.2f} | {'the same' if is_same else 'other'} cuts |", flush=True)
    return is_same and ratio >= MUST


def editing(inputs):
    print("| Corpus | The release | This checkout | Ratio | Result |\n|-|-|-|-|-|", flush=True)
    utterances = round(1_000_000 * inputs.scale)
    return all([compare(kind, inputs.folder / f"{kind}_{utterances}", inputs.release, utterances) for kind in OPTIONS])  # noqa: C419
