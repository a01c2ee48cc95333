"""What was fitted and trained: codebooks, the teacher, training runs, and the students' scores."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from khumbu.asr.decode_stage import DecodeStage
from khumbu.engine.stage import Run
from khumbu.features.usage import Usage
from khumbu.report.plots import Plot, curves
from khumbu.report.stages import StageView

_RUNS_SHOWN, _STUDENTS_ALIGNED, _EXAMPLES_SHOWN = 6, 4, 3
_LOSSES, _ACCURACIES = (
    ("train_loss", "valid_loss", "train_ctc"),
    ("train_accuracy", "valid_accuracy", "valid_commonest"),
)


class Codebooks(NamedTuple):
    title: str
    size: int
    frames: int
    rows: list[tuple[int, float, float]]  # entries used, perplexity, and the commonest's share


def codebook_usage(views: dict[str, StageView]) -> list[Codebooks]:
    found = []
    for view in (views[name] for name in ("codec", "codebooks") if name in views):
        usage, codec = Usage(), view.stage.settings.codec if view.stage.info.name == "codec" else ""
        for _, stamp in view.with_fact("usage"):
            usage.add(np.array(stamp.facts["usage"]))
        if usage.counts.size:
            shares = [counts[counts > 0] / counts.sum() for counts in usage.counts]
            rows = [(len(each), float(np.exp(-each @ np.log(each))), float(each.max())) for each in shares]
            size = max(1024 if codec == "encodec" else 256, usage.counts.shape[1])
            found.append(
                Codebooks(
                    f"{codec} codes" if codec else "The teacher's indexes", size, int(usage.counts[0].sum()), rows
                )
            )
    return found


def training_plots(run: Run) -> list[Plot]:
    """Of the latest runs that have finished."""
    plots = []
    for stage, folder_of in (("train", run.work.student), ("pretrain", run.work.pretrained)):
        names = [name for name in run.stamps.names(stage) if name.endswith("/training")]
        for name in sorted(names, key=lambda name: run.stamps.path(stage, name).stat().st_mtime)[-_RUNS_SHOWN:]:
            stamp, folder = run.stamps.find(stage, name), folder_of(name.partition("/")[0]).root
            if stamp and folder.exists():
                where = run.work.relative(folder).removeprefix("exp/")
                plots += [curves(where, stamp.facts["history"], names) for names in (_LOSSES, _ACCURACIES)]
    return [plot for plot in plots if plot]


class Students(NamedTuple):
    columns: list[tuple[str, str]]  # a set and a way of decoding
    rows: dict[str, dict[tuple[str, str], dict[str, Any]]]  # by tag
    examples: dict[str, list[tuple[str, list[tuple[str, str]]]]]  # by utterance, each decoding's alignment


def students(run: Run) -> Students:
    scores = DecodeStage(run, ()).all_scores()
    rows: dict[str, dict[tuple[str, str], dict[str, Any]]] = {}
    for score in scores:
        rows.setdefault(score["tag"], {})[score["set"], score["method"]] = score
    shown = max((score["set"] for score in scores), key=lambda name: name in run.settings.test_sets, default="")
    examples: dict[str, list[tuple[str, list[tuple[str, str]]]]] = {}
    for score in itertools.islice((score for score in scores if score["set"] == shown), _STUDENTS_ALIGNED):
        for utterance, pairs in score.get("examples", {}).items():
            examples.setdefault(f"{shown} {utterance}", []).append((f"{score['tag']}, {score['method']}", pairs))
    telling = sorted(examples, key=lambda name: all(a == b for _, pairs in examples[name] for a, b in pairs))
    examples = {name: examples[name] for name in telling[:_EXAMPLES_SHOWN]}
    return Students(list(dict.fromkeys((score["set"], score["method"]) for score in scores)), rows, examples)
