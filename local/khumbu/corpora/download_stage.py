"""Stage 0: get the corpus, or check the folder that the user has."""

from collections.abc import Iterator

from khumbu.corpora.corpus import POOL, Corpus, ListedShard
from khumbu.corpora.registry import corpus_of, corpus_params
from khumbu.engine.stage import Stage
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.settings.stages import STAGES


class DownloadStage(Stage):
    info = STAGES["download"]

    def modules(self) -> tuple[str, ...]:
        return ("soundfile", "tqdm")

    def prepare(self) -> list[str]:
        if not self.settings.corpus_dir:
            corpus_of(self.run).check_can_get(self.sets, self)
        return []

    def steps(self) -> Iterator[Step]:
        corpus = corpus_of(self.run)
        made: dict[str, str] = {}
        if self.settings.corpus_dir:
            corpus.check_on_disk(self.sets)
        else:
            for step in corpus.getting_steps(self.sets, self):
                yield step
                made |= {task.label: self.stamps.of(task).digest for task in step.tasks}
        surveys = (self._survey(corpus, part, made) for part in corpus.parts(self.sets))
        yield Step([task for task in surveys if self._is_worth_counting(task)], on_driver=True)
        if self.settings.check_md5:
            yield from self._check_md5(corpus)

    def _survey(self, corpus: Corpus, part: str, made: dict[str, str]) -> Task:
        return self.task(
            self.key(part),
            part or "corpus",
            "khumbu.corpora.survey:survey_set",
            inputs={
                "the corpus's folder": self.work.relative(corpus.folder),
                "the corpus": made.get(part, ""),
                "the corpus's files": corpus.state(part).times,
            },
            params={"set": part} | corpus_params(self.run),
            settings=corpus.reading_settings(),
        )

    def _is_worth_counting(self, survey: Task) -> bool:
        """Stage 1 counts a corpus that has changed, so this stage does it again only for a run that ends here."""
        if not self.stale_tasks(Step([survey])):
            return True
        return self.run.options.stop_stage == 0 or not self.has_counted(survey.params["set"])

    def has_counted(self, part: str) -> bool:
        """Whether the part has ever been found on disk."""
        return any(self.stamps.find(self.info.name, self.key(name)) for name in (part, *self.sets * (part == POOL)))

    def _check_md5(self, corpus: Corpus) -> Iterator[Step]:
        listings = [
            self.task(
                f"{self.key(name)}/checksums",
                name,
                "khumbu.corpora.checksums:list_checksums",
                inputs={"the corpus's files": corpus.state(name).times},
                params={"set": name, "listing": self.work.relative(self.work.interim(self.info.name, self.key(name)))}
                | corpus_params(self.run),
            )
            for name in self.sets
        ]
        yield Step(listings, on_driver=True)
        yield Step(
            [
                self.task(
                    f"{listing.group}/{SHARDS}/{shard.name}",
                    listing.label,
                    "khumbu.corpora.checksums:check_checksums",
                    inputs={"the files": shard.audio},
                    params={"folder": str(corpus.folder), "listing": listing.params["listing"], "extent": shard.extent},
                )
                for listing in listings
                for shard in ListedShard.all_in(self.stamps.of(listing))
            ]
        )

    def findings(self) -> list[str]:
        return [f"download: {notice}" for notice in corpus_of(self.run).notices()]
