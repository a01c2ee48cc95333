"""Stages 0 to 4 with MUSAN beside the corpus: the same stage again, on a run of MUSAN's own."""

import dataclasses
from collections.abc import Iterator

from khumbu.corpora.musan import PARTS, Musan
from khumbu.engine.counts import Counts
from khumbu.engine.stage import Run, Stage, Verdict
from khumbu.engine.task import Step, Task
from khumbu.errors import Unavailable
from khumbu.features.fbank_stage import FbankStage
from khumbu.features.plan import combining_task
from khumbu.settings.schema import Recipe, Settings

LAST_STAGE = FbankStage.info.number
NAME = "musan"  # also what --only-sets calls it


def wants_musan(settings: Settings) -> bool:
    """Left to itself, a run downloads MUSAN only if it downloads its corpus too."""
    downloads = not (settings.corpus_dir or settings.fbank_dir)
    return bool(settings.musan_dir or downloads) if settings.musan is None else settings.musan


def musan_run(run: Run) -> Run:
    kept = (
        "mirror",
        "seed",
        "num_mel_bins",
        "storage_type",
        "precomputed_features",
        "shard_seconds",
        "max_reject_rate",
    )
    settings = Settings(corpus_dir=run.settings.musan_dir, **{name: getattr(run.settings, name) for name in kept})
    parts: tuple[str, ...] = PARTS
    if settings.corpus_dir:
        corpus = Musan(settings, run.work)
        corpus.check_on_disk(PARTS)
        parts = tuple(corpus.sets_on_disk())
    settings = dataclasses.replace(settings, test_sets=parts)
    return run.beside(dataclasses.replace(run.configuration, recipe=Recipe(NAME), settings=settings), Musan.prefix)


class WithMusan(Stage):
    def __init__(self, own: Stage) -> None:
        super().__init__(own.run, (*own.sets, NAME))
        self.info = own.info  # type: ignore[misc]
        self._own = own
        self._counts = Counts()

    @property
    def _wanted(self) -> bool:
        only = self.run.options.only_sets
        return wants_musan(self.settings) and (not only or NAME in only)

    def parts(self) -> list[Stage]:
        parts = [self._own] if self._own.sets else []
        if self._wanted:
            run = musan_run(self.run)
            parts.append(type(self._own)(run, run.settings.all_sets))
        return parts

    def needs(self) -> list[Stage]:
        return [need for part in self.parts() for need in part.needs()]

    def modules(self) -> tuple[str, ...]:
        return self._own.modules()

    def prepare(self) -> list[str]:
        notices = []
        for part in self.parts():
            try:
                notices += part.prepare()
            except Unavailable as error:
                if part is self._own:
                    raise
                why = str(error).partition(" Give ")[0]
                if self.settings.musan:
                    raise Unavailable(f"{why} Give --musan-dir, another --mirror, or --musan false.") from None
                self.run.configuration.choose(musan=False)
                notices.append(f"going on without MUSAN: {why}")
        return notices

    def steps(self) -> Iterator[Step]:
        self._counts = Counts()
        for part in self.parts():
            if part is self._own:
                yield from part.steps()
                continue
            for step in part.steps():
                yield dataclasses.replace(step, in_summary=False)
                self._counts = sum((self.stamps.of(task).counts or Counts() for task in step.tasks), self._counts)
            if isinstance(part, FbankStage):
                yield Step([_combining_task(part)], on_driver=True)

    def verdict(self) -> Verdict:
        verdict = super().verdict()
        return verdict if verdict.done or not self._own.sets or self._own.verdict().done else self._own.verdict()

    def findings(self) -> list[str]:
        lines = self._own.findings()
        if self._wanted and self.info.number:
            lines.append(f"{self.info.name}: MUSAN: {self._counts}")
        elif self.info.number == LAST_STAGE and not wants_musan(self.settings) and not self.settings.fbank_dir:
            stale = ", and the earlier ones are not kept up to date" if self.work.musan_cuts.exists() else ""
            lines.append(
                f"fbank: no MUSAN cuts are made{stale}; --musan-dir FOLDER takes a copy, --musan downloads one"
            )
        return lines


def _combining_task(fbank: FbankStage) -> Task:
    parts = {fbank.work.fbank_cuts(p): fbank.stamps.get("fbank", f"{fbank.key(p)}/manifest") for p in fbank.sets}
    return combining_task(fbank, f"{NAME}/manifest", parts, fbank.work.musan_cuts, {})
