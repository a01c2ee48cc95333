#!/usr/bin/env python3
"""Stage 0: download the corpus into download/, or check the folder given as --corpus-dir.

A download resumes where it broke off, and is checked against its md5 before it is unpacked.
The demo synthesises its corpus instead.
"""

from collections.abc import Iterator
from pathlib import Path

from khumbu import Stage, Step, files, option, stage
from khumbu.cli.main import run_stage
from khumbu.corpora.archives import OPENSLR
from khumbu.corpora.corpus import POOL, Corpus
from khumbu.corpora.demo import HELD_OUT_UTTERANCES
from khumbu.corpora.steps.getting import get_archive, survey_set, synthesize_set
from khumbu.corpora.steps.listing import ListedShard
from khumbu.corpora.steps.reader import FILES, code_input, corpus_of
from khumbu.engine.task import SHARDS, Task
from khumbu.settings import values as v


@stage(0, "download")
class Download(Stage):
    """get the corpus, or check --corpus-dir"""

    downloads = files.DOWNLOADS

    corpus_dir: Path | None = option(None, "a corpus already on disk; it is never written to")
    mirror: str = option(OPENSLR, "where to download from: the OpenSLR site, or another that has the same archives")
    check_md5: bool = option(False, "check each file against the md5 that the corpus states for it")
    musan: bool | None = option(None, "prepare MUSAN; by default if it is on disk or the corpus is downloaded")
    musan_dir: Path | None = option(None, "a copy of MUSAN on disk")
    demo_utterances: int = option(
        120, "the number of utterances in the demo's synthetic training set", v.integer(1, 100_000)
    )
    parts: str | None = option(None, "for --recipe combined: the work directories to combine into one corpus", v.paths)
    weights: tuple[float, ...] = option(
        (),
        "for --recipe combined: how often each part's training cuts occur in an epoch",
        v.Series(v.number(0.001, 1000)),
    )
    recompute: bool = option(
        False, "for --recipe combined: compute a part's results again if it used other settings or models"
    )
    also_takes = ("fbank_dir",)

    def packages(self) -> tuple[str, ...]:
        return ("soundfile", "tqdm")

    def prepare(self) -> list[str]:
        from khumbu.corpora.download import check_url

        for task, _ in () if self.corpus_dir else self.stale_tasks(Step(self._downloads(corpus_of(self.run)))):
            archive = task.params["archive"]
            if not any((self.downloads() / name).exists() for name in (archive.file, archive.folder)):
                check_url(task.params["url"])
        return []

    def steps(self) -> Iterator[Step]:
        corpus, getting = corpus_of(self.run), []
        if self.corpus_dir:
            corpus.check_on_disk(self.sets)
        else:
            # On the driver: a grid's nodes often have no way out, and a mirror is no faster for being asked twice.
            yield Step(getting := self._downloads(corpus) + self._syntheses(corpus), on_driver=True)
        made = {task.label: self.stamps.of(task).digest for task in getting}
        surveys = {part: self._survey(corpus, part, made.get(part, "")) for part in corpus.parts(self.sets)}
        yield Step([task for part, task in surveys.items() if self._is_worth_counting(part, task)], on_driver=True)
        if self.check_md5:
            yield from self._md5_steps(corpus)
        self.findings += (notices := corpus.notices())
        if any(notice.startswith("not used") for notice in notices):
            self.note(f"stage 1 lists all that is not used in {self.work.relative(files.NOT_USED(self.work))}")

    def has_counted(self, part: str) -> bool:
        """Whether the part has ever been found on disk."""
        return any(
            self.stamps.find(self.info.name, self.key(name)) for name in (part, *(self.sets if part == POOL else ()))
        )

    def _downloads(self, corpus: Corpus) -> list[Task]:
        return [
            self.task(
                f"archives/{archive.file}",
                label,
                get_archive,
                inputs={"archive": archive.checksum},
                params={"url": archive.url(self.mirror), "archive": archive},
            )
            for label, archive in corpus.archives(self.sets).items()
        ]

    def _syntheses(self, corpus: Corpus) -> list[Task]:
        return [
            self.task(
                f"synthetic/{name}",
                name,
                synthesize_set,
                settings={"demo_utterances": HELD_OUT_UTTERANCES.get(name, self.demo_utterances)} | self.pick("seed"),
                params={"set": name, "folder": corpus.folder},
            )
            for name in (self.sets if corpus.is_synthesised else ())
        ]

    def _survey(self, corpus: Corpus, part: str, made: str) -> Task:
        inputs = {"corpus_folder": self.work.relative(corpus.folder), "corpus": made, FILES: corpus.state(part).times}
        return self.task(
            self.key(part),
            part or "corpus",
            survey_set,
            settings=corpus.reading_settings(),
            inputs=inputs | code_input(corpus),
            params={"set": part, "corpus": corpus},
        )

    def _is_worth_counting(self, part: str, survey: Task) -> bool:
        """Stage 1 counts a corpus that has changed, so this stage does it again only for a run that ends here."""
        return not self.stale_tasks(Step([survey])) or self.run.options.stop_stage == 0 or not self.has_counted(part)

    def _md5_steps(self, corpus: Corpus) -> Iterator[Step]:
        listings = [
            self.task(
                f"{self.key(name)}/checksums",
                name,
                "khumbu.corpora.steps.getting:list_checksums",
                inputs={FILES: corpus.state(name).times},
                params={"set": name, "listing": self.work.interim(self.info.name, self.key(name)), "corpus": corpus},
            )
            for name in self.sets
        ]
        yield Step(listings, on_driver=True)
        checks = [
            self.task(
                f"{listing.group}/{SHARDS}/{shard.name}",
                listing.label,
                "khumbu.corpora.steps.getting:check_checksums",
                inputs={"files": shard.audio},
                params={"folder": str(corpus.folder), "listing": listing.params["listing"], "extent": shard.extent},
            )
            for listing in listings
            for shard in ListedShard.all_in(self.stamps.of(listing))
        ]
        yield Step(checks)


if __name__ == "__main__":
    run_stage(Download)
