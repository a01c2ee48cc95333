"""Stage 1: list each set, check its audio in shards, and write recordings and supervisions."""

from collections.abc import Iterator

import msgspec

from khumbu.corpora.download_stage import DownloadStage
from khumbu.corpora.registry import corpus_of, corpus_params
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.settings.stages import STAGES
from khumbu.storage.packs import Extent


class ListedShard(msgspec.Struct, array_like=True):
    name: str
    extent: Extent
    audio: str  # a digest of its files' names, sizes and times


class ManifestsStage(Stage):
    info = STAGES["manifests"]

    def needs(self) -> list[Stage]:
        return [DownloadStage(self.run, self.sets)]

    def modules(self) -> tuple[str, ...]:
        return ("soundfile", "numpy")

    def steps(self) -> Iterator[Step]:
        corpus = corpus_of(self.run)
        for name in self.sets:
            self.stamps.get("download", self.key(name))
        listings = {
            name: self.task(
                f"{self.key(name)}/listing",
                name,
                "khumbu.corpora.listing:list_set",
                settings=corpus.reading_settings(),
                inputs={"the corpus's files": corpus.fingerprint(name)},
                params={"set": name, "listing": self._listing(name)} | corpus_params(self.run),
            )
            for name in self.sets
        }
        yield Step(list(listings.values()), on_driver=True)

        folder = str(corpus.folder)
        listed = {name: self._listed(listing) for name, listing in listings.items()}
        checks = {name: [self._check_task(name, shard, folder) for shard in listed[name]] for name in self.sets}
        yield Step([task for tasks in checks.values() for task in tasks])

        yield Step(
            [
                self.task(
                    f"{self.key(name)}/manifests",
                    name,
                    "khumbu.corpora.describe:write_manifests",
                    inputs={
                        "the corpus": digest([self.stamps.of(task).digest for task in (listings[name], *checks[name])]),
                        "the corpus's or the work directory's path": digest([folder, str(self.work.root)]),
                    },
                    params={
                        "set": name,
                        "folder": folder,
                        "listing": self._listing(name),
                        "shards": [(task.params["extent"], task.params["results"]) for task in checks[name]],
                    },
                )
                for name in self.sets
            ],
            on_driver=True,
        )

    def _listing(self, set_name: str) -> str:
        return self.work.relative(self.work.interim(self.info.name, f"{self.key(set_name)}/listing"))

    def _listed(self, listing: Task) -> list[ListedShard]:
        return msgspec.convert(self.stamps.of(listing).facts["shards"], list[ListedShard])

    def _check_task(self, set_name: str, shard: ListedShard, folder: str) -> Task:
        name = f"{self.key(set_name)}/{SHARDS}/{shard.name}"
        return self.task(
            name,
            set_name,
            "khumbu.corpora.checking:check_shard",
            inputs={"the audio": shard.audio},
            params={
                "set": set_name,
                "folder": folder,
                "listing": self._listing(set_name),
                "extent": shard.extent,
                "results": self.work.relative(self.work.interim(self.info.name, name)),
            },
        )
