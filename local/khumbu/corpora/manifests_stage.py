"""Stage 1: list each set, check its audio in shards, and write recordings and supervisions."""

from collections.abc import Iterator

from khumbu.corpora.corpus import ListedShard
from khumbu.corpora.download_stage import DownloadStage
from khumbu.corpora.registry import corpus_of, corpus_params
from khumbu.digests import digest, file_digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.settings.stages import STAGES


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
                inputs={"the corpus's files": digest([corpus.fingerprint(name), self._former_times(name)])},
                params={"set": name, "listing": self._listing(name)} | corpus_params(self.run),
            )
            for name in self.sets
        }
        yield Step(list(listings.values()), on_driver=True)

        notices = (notice for listing in listings.values() for notice in self.stamps.of(listing).facts["notices"])
        self._findings = list(dict.fromkeys(notices))
        if former := self._former_sets():
            self._findings.append(
                f"the results for {' '.join(former)} are left from earlier runs, and not kept up to date"
            )
        folder = str(corpus.folder)
        listed = {name: ListedShard.all_in(self.stamps.of(listing)) for name, listing in listings.items()}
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

    def _former_times(self, set_name: str) -> str:
        path = self.work.former_times(set_name)
        return file_digest(path) if path.exists() else ""

    def _former_sets(self) -> list[str]:
        prefix = self.key("")
        keys = {name.partition("/")[0] for name in self.stamps.names(self.info.name, shards=False)}
        return sorted(
            {key.removeprefix(prefix) for key in keys if key.startswith(prefix)} - set(self.settings.all_sets)
        )

    def _listing(self, set_name: str) -> str:
        return self.work.relative(self.work.listing(set_name))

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
