"""Stage 10: exports. By default it makes those whose inputs exist, and names the rest."""

import dataclasses
from collections.abc import Iterator

from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import CutsStage
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.export.hubert.plan import FOLDER_TASK, HubertExport
from khumbu.features.fbank_stage import FbankStage
from khumbu.features.plan import SetPlan, join_task
from khumbu.settings.stages import STAGES


class ExportStage(Stage):
    info = STAGES["export"]

    @property
    def _to_kaldi(self) -> bool:
        return self.settings.exports is None or "kaldi" in self.settings.exports

    @property
    def _hubert(self) -> HubertExport | None:
        """Unless it is ruled out."""
        if self.settings.exports is None:
            return HubertExport(self.run) if self.train_sets else None
        return HubertExport(self.run) if "hubert" in self.settings.exports else None

    def needs(self) -> list[Stage]:
        with_features = self._to_kaldi and self.settings.kaldi_feats
        asked = self._hubert.needs() if self._hubert and self.settings.exports else []
        return [(FbankStage if with_features else CutsStage)(self.run, self.sets), *asked]

    def may_use(self) -> list[Stage]:
        return self._hubert.needs() if self._hubert else []

    def modules(self) -> tuple[str, ...]:
        own = ("soundfile", *(["lhotse"] if self.settings.kaldi_feats else []))
        return own + (self._hubert.modules() if self._hubert else ())

    def prepare(self) -> list[str]:
        return self._hubert.prepare() if self._hubert else []

    def steps(self) -> Iterator[Step]:
        self._findings = []
        if self._to_kaldi:
            yield from self._kaldi_steps()
        if hubert := self._hubert:
            yield from self._hubert_steps(hubert)

    def _hubert_steps(self, hubert: HubertExport) -> Iterator[Step]:
        if waiting := hubert.unfinished_upstream():
            if self.settings.exports:
                raise NotReady(f"hubert waits for {waiting[0].info}")
            self._findings.append(f"hubert left out: run {waiting[0].info} on all training and dev sets first")
            return
        for step in hubert.steps():
            yield dataclasses.replace(step, in_summary=not self._to_kaldi)
        self._findings += [line.partition(": ")[2] for line in hubert.findings()]
        if self._to_kaldi:  # the summary has Kaldi's accounts
            self._findings.append(f"hubert: {self.stamps.get(self.info.name, FOLDER_TASK).counts}")

    def _kaldi_steps(self) -> Iterator[Step]:
        plans = {name: self._archives_plan(name) for name in self.sets if self.settings.kaldi_feats}
        yield Step([task for plan in plans.values() for task in plan.tasks])
        folders = [self._folder_task(name, plans.get(name)) for name in self.sets]
        yield Step(folders, on_driver=True)
        if renamed := [task.label for task in folders if self.stamps.of(task).facts["renamed"]]:
            self._findings.append(f"Kaldi needs other utterance ids in {' '.join(renamed)}; utt2cut gives ours")

    def _archives_plan(self, name: str) -> SetPlan:
        if not self.settings.precomputed_features:
            raise UserError("--kaldi-feats needs stored features; rerun stage 4 with --precomputed-features true.")
        fbank = FbankStage(self.run, self.sets)
        source = fbank.plan(name)
        features = fbank.features(source)
        return SetPlan(
            self,
            source.cuts,
            "khumbu.export.kaldi_archives:write_archive",
            {},
            variant="kaldi",
            archives=(self.work.kaldi_dir(name) / "data", ".ark"),
            of_shard=lambda n: (
                {"the features": self.stamps.of(source.tasks[n]).digest},
                {"features": features.of_shard(n)},
            ),
        )

    def _folder_task(self, name: str, archives: SetPlan | None) -> Task:
        return join_task(
            self,
            f"kaldi/{self.key(name)}",
            ShardedSet(self, name, copies=True),
            "khumbu.export.kaldi:write_folder",
            self.pick("kaldi_feats"),
            {"the shards": archives.digest if archives else ""},
            {"files": archives.files if archives else []},
        )
