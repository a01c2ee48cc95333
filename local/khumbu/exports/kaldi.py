"""The steps that make Kaldi's data directories."""

from collections.abc import Iterator

from khumbu import stages
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.exports.export import Export, rate_setting
from khumbu.table.shards import Computation, Shards, tasks_of
from khumbu.table.table import Table


class KaldiExport(Export):
    takes = ("kaldi_feats", "sample_rate")

    def needs(self) -> list[Stage]:
        return [self.stage.earlier("fbank" if self.settings.kaldi_feats else "cuts")]

    def packages(self) -> tuple[str, ...]:
        return ("soundfile", *(["lhotse"] if self.settings.kaldi_feats else []))

    def steps(self) -> Iterator[Step]:
        archives = {name: self._archives(name) for name in self.stage.sets if self.settings.kaldi_feats}
        yield Step(tasks_of(archives.values()))
        yield Step(folders := [self._folder(name, archives.get(name)) for name in self.stage.sets], on_driver=True)
        if renamed := [task.label for task in folders if self.stamps.of(task).facts["renamed"]]:
            self.stage.note(f"Kaldi needs other utterance ids in {' '.join(renamed)}; utt2cut gives ours")

    def _archives(self, name: str) -> Shards:
        if not self.settings.precomputed_features:
            raise UserError("--kaldi-feats needs stored features; rerun stage 4 with --precomputed-features true.")
        source = self.stage.earlier(stages.FBANK).shards(name)
        features, storage = source.column("fbank"), (".ark", "khumbu.exports.kaldi_folder:KaldiArchive")
        return Shards(
            self.stage,
            Table(self.stage, name, copies=True),
            Computation("khumbu.exports.kaldi_folder:write_archive", storage=storage),
            variant="kaldi",
            archives=self.stage.kaldi(name) / "data",
            of_shard=lambda n, bits: ({"features": source.digest_of(n, bits)}, {"features": features.of_shard(n)}),
        )

    def _folder(self, name: str, archives: Shards | None) -> Task:
        return Table(self.stage, name, copies=True).join(
            f"kaldi/{self.stage.key(name)}",
            "khumbu.exports.kaldi_folder:write_folder",
            self.stage.pick("kaldi_feats") | rate_setting(self.stage, name),
            {"shards": archives.digest if archives else ""},
            {"files": archives and archives.files, "folder": self.stage.kaldi(name)},
        )
