"""What was fitted and trained: codebooks, the teacher, training runs, and the students' scores."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from khumbu import stages
from khumbu.asr.decoding_plan import all_scores
from khumbu.quantizer.codebooks import CODEBOOK_SIZE
from khumbu.report.plots import curves
from khumbu.report.view import Report
from khumbu.table.results import Usage
from khumbu.table.table import table_stages

_RUNS_SHOWN, _STUDENTS_ALIGNED, _EXAMPLES_SHOWN = 6, 4, 3
# A student's total loss would dwarf its CTC loss, which is all that validation measures.
_CURVES = {
    "train": {
        "CTC loss": {"train_ctc": "training", "valid_loss": "validation"},
        "Loss on the teacher's indexes": {"train_codebook": "training"},
    },
    "pretrain": {
        "Loss": {"train_loss": "training", "valid_loss": "validation"},
        "Accuracy on masked frames": {
            "train_accuracy": "training",
            "valid_accuracy": "validation",
            "valid_commonest": "always the commonest label",
        },
    },
}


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
    content["round_trip"] = [facts["round_trip"] for facts in report.facts("teacher", "round_trip").values()]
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


def adapting(report: Report) -> dict[str, Any]:
    found = next(iter(report.facts("adapt", "comparisons").values()), {})
    last = found.get("comparisons", [])[-1:]
    labelled = any(facts["changed"] for facts in report.facts("adapt", "changed").values())
    return {
        "found": found,
        "cards": [(f"{each['after']['wer'][0]:.2f}%", f"adapted model's WER on {each['set']}") for each in last],
        "notices": [("Some of the training text is", "model-labelled,", "and has its text_source.")] * labelled,
    }


def training(report: Report) -> dict[str, Any]:
    """Of the latest runs that have finished."""
    runs, run = {}, report.run
    for kind in (name for name in _CURVES if name in report.views):
        names = [name for name in run.stamps.names(kind) if name.endswith("/training")]
        for name in sorted(names, key=lambda name: run.stamps.path(kind, name).stat().st_mtime)[-_RUNS_SHOWN:]:
            folder = vars(run.recipe.stages[kind])["run_folder"](run.work, tag=name.removesuffix("/training"))
            if (stamp := run.stamps.find(kind, name)) and folder.exists():
                history = [{"train_ctc": epoch.get("train_loss")} | epoch for epoch in stamp.facts["history"]]
                plots = (curves(title, history, lines) for title, lines in _CURVES[kind].items())
                runs[run.work.relative(folder)] = [plot for plot in plots if plot]
    return {"runs": runs}


def students(report: Report) -> dict[str, Any]:
    """Each one's scores by set and way of decoding, and how each decoding aligns with a few utterances."""
    scores = all_scores((run := report.run).stage("decode", ()))
    rows: dict[str, list[dict[str, Any]]] = {}
    for score in scores:
        rows.setdefault(run.work.relative(run.stage(stages.TRAIN).run_folder(tag=score["tag"])), []).append(score)
    shown = max((score["set"] for score in scores), key=lambda name: name in run.settings.test_sets, default="")
    examples: dict[str, list[tuple[str, list[tuple[str, str]]]]] = {}
    for score in itertools.islice((score for score in scores if score["set"] == shown), _STUDENTS_ALIGNED):
        for utterance, pairs in score.get("examples", {}).items():
            examples.setdefault(f"{shown} {utterance}", []).append((f"{score['tag']}, {score['method']}", pairs))
    telling = sorted(examples, key=lambda name: all(a == b for _, pairs in examples[name] for a, b in pairs))
    examples = {name: examples[name] for name in telling[:_EXAMPLES_SHOWN]}
    best = min((score for score in scores if score["set"] == shown), key=lambda score: score["wer"], default=None)
    cards = [(f"{best['wer']:.2f}%", f"best student's WER on {shown}")] if best else []
    return {"rows": rows, "examples": examples, "cards": cards}
