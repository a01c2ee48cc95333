"""Stages 0 to 4 with MUSAN beside the corpus: the same stage again, on a run of MUSAN's own."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from khumbu import stages
from khumbu.corpora.musan import PARTS, Musan
from khumbu.corpora.steps.reader import corpus_of
from khumbu.counts import Counts
from khumbu.engine.run import Run
from khumbu.engine.stage import Stage, Verdict
from khumbu.engine.task import Step
from khumbu.errors import Unavailable
from khumbu.settings.common import Settings

STAGES = range(5)
_SHARED = ("mirror", "seed", "num_mel_bins", "storage_type", "precomputed_features", "shard_seconds", "max_reject_rate")
NAME = "musan"  # also what --only-sets calls it


def wants_musan(settings: Settings) -> bool:
    """Left to itself, a run downloads MUSAN only if it downloads its corpus too."""
    downloads = not (settings.corpus_dir or settings.fbank_dir)
    return bool(settings.musan_dir or downloads) if settings.musan is None else settings.musan


def musan_run(run: Run) -> Run:
    """With the defaults for all but a few settings, and without the recipe's own stages."""
    numbered = {name: stage for name, stage in run.recipe.stages.items() if stage.info.number is not None}
    values = {
        each.key: getattr(run.settings, each.key) if each.key in _SHARED else each.default
        for each in run.recipe.options.values()
    }
    settings = Settings(**values | {"corpus_dir": run.settings.musan_dir, "test_sets": PARTS})
    recipe = dataclasses.replace(run.recipe, corpus=Musan, stages=numbered)
    other = run.beside(dataclasses.replace(run.configuration, recipe=recipe, settings=settings))
    if settings.corpus_dir:
        corpus_of(other).check_on_disk(PARTS)
        other.configuration.settings = settings.replace(test_sets=tuple(corpus_of(other).sets_on_disk()))
    return other


class WithMusan(Stage):
    def __init__(self, own: Stage) -> None:
        super().__init__(own.run, (*own.sets, NAME))
        self.info, self.sections, self.own = own.info, own.sections, own  # type: ignore[misc]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own, name)

    @property
    def _wanted(self) -> bool:
        only = self.run.options.only_sets
        return wants_musan(self.settings) and (not only or NAME in only)

    def parts(self) -> list[Stage]:
        musan = [(run := musan_run(self.run)).stage(self.info.name, run.settings.all_sets)] if self._wanted else []
        return ([self.own] if self.own.sets else []) + musan

    def needs(self) -> list[Stage]:
        return [need for part in self.parts() for need in part.needs()]

    def packages(self) -> tuple[str, ...]:
        return self.own.packages()

    def prepare(self) -> list[str]:
        notices = []
        for part in self.parts():
            try:
                notices += part.prepare()
            except Unavailable as error:
                if part is self.own:
                    raise
                if self.settings.musan:
                    raise Unavailable(error.why, "Give --musan-dir, another --mirror, or --musan false.") from None
                self.run.configuration.choose(musan=False)
                notices.append(f"going on without MUSAN: {error.why}")
        return notices

    def steps(self) -> Iterator[Step]:
        counts = Counts()
        for part in self.parts():
            if part is self.own:
                yield from part.plan()
                self.findings += part.findings
                continue
            for step in part.plan():
                yield dataclasses.replace(step, in_summary=False)
                counts = sum((self.stamps.of(task).counts or Counts() for task in step.tasks), counts)
        if self._wanted and self.info.number:
            self.note(f"MUSAN: {counts}")
        elif self.info.number == STAGES[-1] and not wants_musan(self.settings) and not self.settings.fbank_dir:
            stale = (
                ", and the earlier ones are not kept up to date"
                if self.earlier(stages.FBANK).musan_cuts().exists()
                else ""
            )
            # Only a user who augments in other ways is likely to miss it.
            is_missed = self.settings.musan is None and self.settings.perturb_speed
            (self.note if is_missed or stale else self.detail)(
                f"no MUSAN cuts are made{stale}; --musan-dir FOLDER takes a copy, --musan downloads one"
            )

    def verdict(self) -> Verdict:
        verdict = super().verdict()
        return verdict if verdict.done or not self.own.sets or self.own.verdict().done else self.own.verdict()
