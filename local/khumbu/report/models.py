"""What was fitted and trained: codebooks, the teacher, training runs, and the students' scores."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from khumbu import stages
from khumbu.asr.decoding_plan import all_scores
from khumbu.codecs.round_trip import pairs_in
from khumbu.quantizer.codebooks import CODEBOOK_SIZE
from khumbu.report.plots import curves
from khumbu.report.view import Report
from khumbu.table.results import Usage
from khumbu.table.table import table_stages

_RUNS_SHOWN, _STUDENTS_ALIGNED, _EXAMPLES_SHOWN, _PLAYED_SECONDS = 6, 4, 3, 5
_LOSSES, _ACCURACIES = (
    ("train_loss", "valid_loss", "train_ctc"),
    ("train_accuracy", "valid_accuracy", "valid_commonest"),
)


class Codebooks(NamedTuple):
    title: str
    size: int
    frames: int
    rows: list[tuple[int, float, float]]  # entries used, perplexity, and the commonest's share


def codebooks(report: Report) -> dict[str, Any]:
    scored = report.views["teacher"].with_fact("wer") if "teacher" in report.views else []
    scores = {(task.name.partition("/")[0], task.label): stamp.facts for task, stamp in scored}
    quantizers = report.facts("quantizer", "error")
    content: dict[str, Any] = {"usage": [], "teacher_scores": scores, "quantizers": quantizers, "notices": []}
    content["cards"] = [(f"{facts['wer']:.2f}%", f"teacher's WER on {name}") for (_, name), facts in scores.items()][:1]
    content["cards"] += [(f"{facts['error']:.3f}", "quantizer's error") for facts in quantizers.values()]
    content["round_trip"] = [facts["round_trip"] for facts in report.facts("teacher", "round_trip").values()]
    pairs = pairs_in(report.run.stage(stages.CODEC).decoded()) if report.facts("codec", "decoded") else []
    shortest = sorted(pairs, key=lambda pair: abs(pair[0].duration - _PLAYED_SECONDS))[:2]
    content["decoded"] = [(pair[0], list(map(report.players, pair))) for pair in shortest]
    codec = report.run.stage(stages.CODEC)
    for stage in table_stages(map(report.run.stage, report.views)):
        usage, name = Usage(), stage.info.name
        for _, stamp in report.views[name].with_fact("usage"):
            usage.add(np.array(stamp.facts["usage"]))
        if usage.counts.size:
            shares = [counts[counts > 0] / counts.sum() for counts in usage.counts]
            rows = [(len(each), float(np.exp(-each @ np.log(each))), float(each.max())) for each in shares]
            size = max(codec.codes.size if name == "codec" else CODEBOOK_SIZE, usage.counts.shape[1])
            content["usage"].append(
                Codebooks(stage.shown_as.replace("the ", "The ", 1), size, int(usage.counts[0].sum()), rows)
            )
            if name == "codec" and codec.kind.caveat:
                content["notices"].append(("The audio tokens are", codec.codec, f"codes: {codec.kind.caveat}."))
    return content


def training(report: Report) -> dict[str, Any]:
    """Of the latest runs that have finished."""
    plots, run = [], report.run
    for stage in (stage for stage in map(run.stage, report.views) if hasattr(stage, "run_folder")):
        kind = stage.info.name
        names = [name for name in run.stamps.names(kind) if name.endswith("/training")]
        for name in sorted(names, key=lambda name: run.stamps.path(kind, name).stat().st_mtime)[-_RUNS_SHOWN:]:
            stamp, folder = run.stamps.find(kind, name), stage.run_folder(tag=name.removesuffix("/training"))
            if stamp and folder.exists():
                where = run.work.relative(folder).removeprefix("exp/")
                plots += [curves(where, stamp.facts["history"], names) for names in (_LOSSES, _ACCURACIES)]
    return {"curves": [plot for plot in plots if plot]}


def students(report: Report) -> dict[str, Any]:
    """Each one's scores by set and way of decoding, and how each decoding aligns with a few utterances."""
    scores = all_scores((run := report.run).stage("decode", ()))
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
    columns = list(dict.fromkeys((score["set"], score["method"]) for score in scores))
    return {"columns": columns, "rows": rows, "examples": examples}
