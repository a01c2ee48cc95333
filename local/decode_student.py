#!/usr/bin/env python3
"""Stage 12: decode and score the dev and test sets, into exp/asr/{tag}/decode/ and exp/asr/RESULTS.md."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from khumbu import Output, Stage, Step, option, stage, stages
from khumbu.asr.decoding_plan import DecodingPlan, lm_unit_of, results_task
from khumbu.asr.run import TRAINED
from khumbu.cli.main import run_stage
from khumbu.engine.task import Task
from khumbu.errors import UserError
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.table.shards import tasks_of
from khumbu.training.folder import checkpoint_name

GREEDY, BEAM_SEARCH = _METHODS = "ctc_greedy", "ctc_beam_search"


@stage(12, "decode")
class DecodeStudent(Stage):
    """decode and score the dev and test sets"""

    reads = ("cuts", "train")
    scores = Output("exp/asr/{tag}/decode", "transcripts, errors and the LM")
    results = Output("exp/asr/RESULTS.md", "every student's error rates")
    sections = (sections.STUDENTS,)

    checkpoint: str = option(
        "averaged", "which of the student's checkpoints to use: averaged, best, last or epoch-N", checkpoint_name
    )
    decoding_method: tuple[str, ...] = option(
        _METHODS, "how to decode; give one or both", v.ListOf(v.Choice(*_METHODS))
    )
    lm: Path | None = option(None, "a language model, as an ARPA or KenLM binary file; by default khumbu estimates one")
    lm_text: Path | None = option(
        None, "a file of sentences to estimate the language model from; by default the training text"
    )
    lm_order: int = option(3, "the order of the estimated language model", v.Choice(2, 3, 4, 5, 6))
    lm_unit: str | None = option(
        None,
        "the units of the language model, or none for no model; by default words if the text has spaces",
        v.Choice("word", "char", "none"),
    )
    alpha: float | None = option(None, "the LM's weight; by default tuned on the dev sets", v.number(0, 100))
    beta: float | None = option(None, "the bonus for each word; by default tuned on the dev sets", v.number(-100, 100))
    beam_size: int = option(100, "the number of hypotheses that the search keeps", v.integer(1, 100_000))
    cutoff_prob: float = option(
        1.0, "in each frame, try the likeliest tokens until their probabilities add up to this", v.number(1e-6, 1)
    )
    cutoff_top_n: int = option(40, "in each frame, try at most this many tokens", v.integer(1, 1_000_000))
    also_takes = ("tag", "average_epochs", "language", "scoring_rules")

    @property
    def _decoded(self) -> tuple[str, ...]:
        return tuple(name for name in self.sets if name not in self.train_sets)

    @property
    def _uses_lm(self) -> bool:
        return BEAM_SEARCH in self.decoding_method and self.lm_unit != "none"

    @property
    def _tuned_on(self) -> tuple[str, ...]:
        is_open = self.alpha is None or (self.beta is None and lm_unit_of(self) == "word")
        return self.settings.dev_sets if self._decoded and self._uses_lm and is_open else ()

    def needs(self) -> list[Stage]:
        needed = [self.earlier("cuts", self._tuned_on + self._decoded), self.earlier("train", (), TRAINED)]
        return needed if self._decoded else []

    def packages(self) -> tuple[str, ...]:
        return ("torch", "h5py", "kaldialign", *(["flashlight"] if BEAM_SEARCH in self.decoding_method else []))

    def prepare(self) -> list[str]:
        if not self.decoding_method:
            raise UserError("--decoding-method is empty; give ctc_greedy, ctc_beam_search or both.")
        if self._uses_lm and self.lm and self.lm_text:
            raise UserError('--lm and --lm-text each say where the LM comes from; set one to "".')
        for flag, path in (("--lm", self.lm), ("--lm-text", self.lm_text)):
            if self._uses_lm and path and not path.is_file():
                raise UserError(f"{flag} {path} is not a file.")
        return []

    def steps(self) -> Iterator[Step]:
        if not self._decoded:
            self.note("there is no dev or test set among the sets")
            return
        student = self.earlier(stages.TRAIN).student
        checkpoint, folder = (yield from student.checkpoint(self)), student.folder
        plan = DecodingPlan(self, folder, checkpoint, self.scores(tag=folder.root.name))
        posteriors = {name: plan.posteriors(name) for name in self._tuned_on + self._decoded}
        yield Step(tasks_of(posteriors.values()), uses_model=True, in_summary=False)

        methods: dict[str, tuple[dict[str, Any], Task | None]] = dict.fromkeys(self.decoding_method, ({}, None))
        if BEAM_SEARCH in methods:
            lm = plan.lm() if self._uses_lm else None
            yield Step([lm] if lm else [], gigabytes=4)
            search = self.pick("beam_size", "cutoff_prob", "cutoff_top_n") | {"lm_unit": lm_unit_of(self)}
            yield Step(trials := plan.trials(self._tuned_on, posteriors, search, lm), decodes=True)
            methods[BEAM_SEARCH] = search | plan.weights(self._tuned_on, trials), lm
        pairs = [(name, method) for name in self._decoded for method in methods]
        searches = {(name, method): plan.search(posteriors[name], method, *methods[method]) for name, method in pairs}
        yield Step(tasks_of(searches.values()), decodes=True)

        scores = {
            (name, method): plan.score(searches[name, method], method, methods[method][0]) for name, method in pairs
        }
        for place, method in enumerate(methods):
            yield Step([scores[name, method] for name in self._decoded], on_driver=True, in_summary=not place)
        found = {pair: self.stamps.of(task).facts for pair, task in scores.items()}
        trained_on = {name: facts["trained_on"] for (name, _), facts in found.items() if "trained_on" in facts}
        for name, count in trained_on.items():
            self.note(
                f"utterances of {name} that the student was trained on, and that are not scored: {count:,}. "
                "--stage 11 --force trains it anew"
            )
        results = {pair: facts for pair, facts in found.items() if "wer" in facts}
        self.findings += [f"{facts['line']} %CER {facts['cer']:.2f}%" for facts in results.values()]
        if any("scored_by" in task.settings for task in scores.values()):
            self.note("in scripts without spaces, each character counts as a word")
        summaries = [plan.summary(name, results) for name in dict.fromkeys(name for name, _ in results)]
        yield Step([*summaries, results_task(self, self.results())], on_driver=True)
        self.detail(f"the files are in {self.work.relative(plan.files)}")


if __name__ == "__main__":
    run_stage(DecodeStudent)
