"""--speakers: what it keeps of conversations and how it names their voices, and its speed beside sherpa-onnx."""

import csv
import gzip
import json
import runpy
import shutil
from collections import Counter
from functools import partial

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

from benchmarks.longform import Chapters, heading
from benchmarks.measuring import in_turns, run_sh, script
from khumbu.speakers.models import DEFAULT_TURNS_MODEL, TURNS_MODEL, file_of
from support.long_recordings import MUSIC


def _supervisions(inputs, name, recipe, corpus, *options):
    """Work directories are kept, so that a second model transcribes nothing again."""
    work = inputs.folder / "speakers" / name
    run_sh(work, "--recipe", recipe, "--corpus-dir", corpus, "--stop-stage", 1, "--report", "false", *options)
    return [json.loads(line) for path in work.glob("data/manifests/*_supervisions_*") for line in gzip.open(path)]


def _linked(inputs, name, files):
    corpus = inputs.folder / "speakers/corpora" / name
    shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(parents=True)
    for path in files:
        (corpus / path.name).symlink_to(path)
    return corpus


def _episodes(inputs):
    made = inputs.folder / "speakers/episodes"
    if not made.exists():
        runpy.run_path(str(inputs.corpora / "Conversations/make_episodes.py"))["make"](
            made, inputs.corpora / "Chapters"
        )
    return sorted(made.glob("audio/*")), made / "truth"


def _finding(model):
    return "--speakers", "find", "--speaker-model", model


def conversations(inputs):
    score, holds = runpy.run_path(str(inputs.corpora / "Conversations/score.py"))["score"], True
    (audio, truth), meetings = _episodes(inputs), inputs.corpora / "Conversations/meetings"
    cases = {
        "episodes with their text": ([*audio, *truth.glob("*.txt")], truth, (0.85, 0.03, 0.05)),
        "episodes without": (audio, truth, (0.85, 0.03, 0.05)),
        "meetings": (meetings.glob("*.flac"), meetings, (0.5, 0.25, 0.15)),
    }
    print("| Recordings | Model | Segments | Kept | Mixed | Misnamed | Voices |\n|-|-|-|-|-|-|-|")
    for title, (files, own_truth, (kept, mixed, misnamed)) in cases.items():
        corpus = _linked(inputs, name := title.replace(" ", "_"), files)
        for model in (None, *inputs.speaker_models):
            options = "--min-segment", 1, "--transcriber", inputs.transcriber, "--dev-fraction", 0
            options += _finding(model) if model else ("--speakers", "turns")
            found = score(_supervisions(inputs, name, "longform", corpus, *options), own_truth)
            names = f"{found['misnamed']:.1%} | {found['speakers']}" if model else "|"
            cells = title, model.name if model else "turns alone", found["segments"], f"{found['kept']:.1%}"
            print("|", " | ".join(map(str, cells)), f"| {found['mixed']:.1%} | {names} |", flush=True)
            holds &= found["kept"] >= kept and found["mixed"] < (mixed if model else max(mixed, 0.1))
            holds &= not model or found["misnamed"] < misnamed
            holds &= own_truth == meetings or found["speakers"] <= 5
    return holds


def later_episode(inputs):
    (audio, truth), holds = _episodes(inputs), True
    for model in inputs.speaker_models:
        shutil.rmtree(inputs.folder / "speakers/later", ignore_errors=True)
        options, runs = ("--transcriber", "none", "--dev-fraction", 0, *_finding(model)), []
        for files in (audio[:-1], audio):
            found = _supervisions(inputs, "later", "longform", _linked(inputs, "later", files), *options)
            runs.append({each["id"]: each.get("speaker") for each in found})
        before, after = runs
        holds &= (stay := {pair for pair in before.items() if pair[1]} <= after.items())
        counts = [len(set(each.values()) - {None}) for each in runs]
        print(
            f"{model.name}: the last episode renames {'none' if stay else 'some'}; voices {counts[0]}, then {counts[1]}"
        )
    work = inputs.folder / "speakers/later"
    run_sh(work, "--make", "rttm", "--report", "false")
    from pyannote.database.util import load_rttm
    from pyannote.metrics.diarization import DiarizationErrorRate

    ours, metric = load_rttm(work / "data/rttm/train/turns.rttm"), DiarizationErrorRate()
    for path in truth.glob("*.rttm"):
        metric(theirs := load_rttm(path)[path.stem], ours[path.stem], uem=theirs.get_timeline().extent())
    print(f"pyannote.metrics gives the exported RTTM a diarization error rate of {abs(metric):.1%}")
    return holds


def acted_voices(inputs):
    chapters, holds = Chapters(inputs), True
    corpus = chapters.corpus("chapters", True)
    heading()
    for options in (("--speakers", "given"), ("--speakers", "turns"), *map(_finding, inputs.speaker_models)):
        found = _supervisions(inputs, "chapters", "longform", corpus, *options)
        voices = len({(each["recording_id"], each.get("speaker")) for each in found})
        holds &= chapters.row(f"{getattr(options[-1], 'name', options[-1])}, {voices} voices", found, 0.982, 0.01)
        holds &= voices == 4
    return holds


def clips(inputs):
    """speechocean762's training set with its speakers hidden, and two speakers' telephone prompts, each alone."""
    folder, holds = inputs.corpora / "speechocean762/train", True
    with (folder / "metadata.tsv").open() as table:
        truth = {row["path"].rpartition("/")[2][:-5]: row["speaker"] for row in csv.DictReader(table, delimiter="\t")}
    hard = _linked(inputs, "hard", folder.glob("*/*.opus"))
    singles = {
        name: _linked(
            inputs, name, (each for each in MUSIC.parent.glob(f"sounds/{voice}/*.wav") if each.stem != "tt-monkeys")
        )
        for name, voice in (("one", "en_US*"), ("french", "fr_CA_*"))
    }
    for model in inputs.speaker_models:
        found = _supervisions(inputs, "hard", "custom", hard, "--dev-fraction", 0, *_finding(model))
        pairs = Counter((each["speaker"], truth[each["id"]]) for each in found if "speaker" in each)
        names = [sorted(set(side)) for side in zip(*pairs, strict=True)]
        together = np.array([[pairs[ours, theirs] for theirs in names[1]] for ours in names[0]])
        right, pure = together[linear_sum_assignment(-together)].sum(), together.max(1).sum()
        print(
            f"{model.name}: {len(names[0])} voices for {len(set(truth.values()))} speakers; "
            f"{right / len(found):.1%} of the clips have the right name, and "
            f"{pure / len(found):.1%} that of a voice which is mostly their speaker's"
        )
        for name, corpus in singles.items():
            voices = Counter(
                each.get("speaker") for each in _supervisions(inputs, name, "custom", corpus, *_finding(model))
            )
            print(f"{model.name}: one speaker's prompts ({name}) have the voices {dict(voices)}", flush=True)
            holds &= len(voices.keys() - {None}) == 1
    return holds


def speed(inputs):
    """khumbu's time includes checking the file and cutting it at its pauses."""
    models = [model for model in inputs.speaker_models if model.suffix == ".onnx"]
    samples = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in _episodes(inputs)[0][:3]])
    soundfile.write(path := inputs.fresh("speed") / "talk.flac", samples, 16000)
    options = "--recipe", "longform", "--corpus-dir", path.parent, "--transcriber", "none", "--stop-stage", 1, "--force"
    ours = partial(run_sh, inputs.fresh("work"), *options, "--report", "false", *_finding(models[0]), cores=1)
    theirs = partial(script, "peer_diarize", path, file_of(DEFAULT_TURNS_MODEL, TURNS_MODEL), models[0], cores=1)
    ours, theirs = in_turns({"khumbu": ours}, {"sherpa-onnx": theirs}).values()
    for name, timing in (("khumbu", ours), ("sherpa-onnx", theirs)):
        print(f"{name}: {len(samples) / 16000 / timing.seconds:.1f}x real time, {timing.megabytes} MB")
    print(f"ratio: {theirs.seconds / ours.seconds:.2f}")
    return theirs.seconds >= ours.seconds


CHECKS = {"conversations": conversations, "later-episode": later_episode, "acted-voices": acted_voices}
CHECKS |= {"voices-of-clips": clips, "speakers-speed": speed}
