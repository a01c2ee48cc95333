"""Stage 1: list the corpus, check its audio in shards, settle the sets, and write recordings and supervisions."""

from collections.abc import Iterator

from khumbu.corpora import released
from khumbu.corpora.corpus import DIVISION, FILES, POOL, RECORDING, Corpus, ListedShard, Part
from khumbu.corpora.download_stage import DownloadStage
from khumbu.corpora.registry import corpus_of, corpus_params
from khumbu.digests import digest
from khumbu.engine.stage import Run, Stage, Verdict
from khumbu.engine.stamps import NEW, NotReady
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.errors import UserError
from khumbu.settings.stages import STAGES

_VERSION = 2
_INODES = "the files that those names stand for"


class ManifestsStage(Stage):
    info = STAGES["manifests"]

    def __init__(self, run: Run, sets: tuple[str, ...], upgrades: bool = False) -> None:
        """Unless it `upgrades` them, results that version 0.1.0 held to be done count as done."""
        super().__init__(run, sets)
        self._upgrades = upgrades

    def needs(self) -> list[Stage]:
        return [DownloadStage(self.run, self.sets)]

    def modules(self) -> tuple[str, ...]:
        return ("soundfile", "soxr", "numpy", "scipy", "xxhash", "chardet")

    @property
    def _corpus(self) -> Corpus:
        return corpus_of(self.run)

    @property
    def _held_out(self) -> tuple[str, ...]:
        """Also sets that this run leaves aside, since a later one may score on them."""
        found = self._corpus.found_sets()
        names = *self.settings.all_sets, *found.get("dev_sets", ()), *found.get("test_sets", ())
        return tuple(name for name in dict.fromkeys(names) if name not in self.settings.train_sets)

    @property
    def _compares_sets(self) -> bool:
        """Whether there is held-out audio that training may hold a copy of."""
        if division := self._corpus.division():
            return any(quota.fraction for quota in division.quotas)
        return self._corpus.may_hold_copies and bool(self.settings.train_sets and self._held_out)

    @property
    def _parts(self) -> tuple[str, ...]:
        return self._corpus.parts(self.settings.train_sets + self._held_out if self._compares_sets else self.sets)

    def upgrading(self) -> "ManifestsStage":
        """Sets that are listed together are upgraded together."""
        others = self.settings.all_sets if self._compares_sets else ()
        sets = *self.sets, *(name for name in others if released.released_stamp(self.work, self.stamps, name))
        return ManifestsStage(self.run, tuple(dict.fromkeys(sets)), upgrades=True)

    def is_as_released(self) -> bool:
        return released.step_as_released(self, self._corpus) is not None

    def files_were_only_moved(self) -> bool:
        """Names, sizes and times are as they were, so only reading the files can tell whether any differs."""
        reasons = {reason for _, reason in self.stale_tasks(Step([self._listing(part) for part in self._parts]))}
        return reasons == {f"{_INODES} changed"}

    def verdict(self) -> Verdict:
        verdict = super().verdict()
        if not verdict.done and any(released.released_stamp(self.work, self.stamps, name) for name in self.sets):
            return Verdict([f"{self.info.name}: the corpus or its settings changed since khumbu 0.1.0 read it"], True)
        return verdict

    def steps(self) -> Iterator[Step]:
        corpus, self._findings = self._corpus, []
        if not all(map(DownloadStage(self.run, self.sets).has_counted, corpus.parts(self.sets))):
            raise NotReady(NEW)
        if not (self._upgrades or self.run.options.force) and (step := released.step_as_released(self, corpus)):
            yield step
            return
        if (plan := corpus.division()) and self.stamps.find(self.info.name, f"{self.key('train')}/listing"):
            function, params = "khumbu.corpora.sets.record:record_listed_sets", {"held_out_sets": len(plan.quotas)}
            yield Step([self.task(f"{self.key(POOL)}/{RECORDING}", "sets", function, params=params)], on_driver=True)
        listings = {part: self._listing(part) for part in self._parts}
        yield Step(list(listings.values()), on_driver=True)

        notices = (notice for listing in listings.values() for notice in self.stamps.of(listing).facts["notices"])
        self._findings = list(dict.fromkeys(notices))
        checks = {
            part: [self._check_task(part, shard) for shard in ListedShard.all_in(self.stamps.of(listing))]
            for part, listing in listings.items()
        }
        yield Step([task for tasks in checks.values() for task in tasks])

        parts = [
            Part(
                part,
                listing.params["listing"],
                [(task.params["extent"], task.params["results"]) for task in checks[part]],
                digest([self.stamps.of(task).digest for task in (listing, *checks[part])]),
            )
            for part, listing in listings.items()
        ]
        division = self._division(parts) if self._compares_sets else None
        yield Step([division] if division else [], on_driver=True)

        sets, former = self._sets_to_write(division), self._former_sets()
        on_disk = self._sets_on_disk(division)
        gone = [name for name in former if name not in on_disk] + [name for name in self.sets if name not in sets]
        if left := [name for name in former if name in on_disk]:
            self._findings.append(
                f"the results for {' '.join(left)} are left from earlier runs, and not kept up to date"
            )
        yield Step(
            [self._manifests(name, parts, division) for name in sets],
            on_driver=True,
            withdrawn=self._former_parts(gone, division),
            gone=tuple(group for name in gone for group in (self.key(name), f"joined/{name}")),
        )

    def _listing(self, part: str) -> Task:
        state = self._corpus.state(part)
        return self.task(
            f"{self.key(part)}/listing",
            part or "corpus",
            "khumbu.corpora.listing:list_part",
            settings=self._corpus.reading_settings(),
            inputs={FILES: state.times, _INODES: state.inodes},
            params={"set": part, "listing": self.work.relative(self.work.listing(part))} | corpus_params(self.run),
            version=_VERSION,
        )

    def _check_task(self, part: str, shard: ListedShard) -> Task:
        name = f"{self.key(part)}/{SHARDS}/{shard.name}"
        return self.task(
            name,
            part or "corpus",
            "khumbu.corpora.checking:check_shard",
            settings={"listens": self._compares_sets and self._corpus.may_hold_copies},
            inputs={"the audio files": shard.audio},
            params={
                "set": part,
                "folder": str(self._corpus.folder),
                "listing": self.work.relative(self.work.listing(part)),
                "extent": shard.extent,
                "results": self.work.relative(self.work.interim(self.info.name, name)),
            },
            version=_VERSION,
        )

    def _division(self, parts: list[Part]) -> Task:
        division = self._corpus.division()
        return self.task(
            f"{self.key(POOL)}/{DIVISION}",
            "sets",
            "khumbu.corpora.sets.division:divide",
            settings=self._corpus.division_settings() if division else self.pick("train_sets"),
            inputs={
                "the corpus": digest([(part.name, part.digest) for part in parts]),
                FILES: self._corpus.state(POOL).times,
            },
            params={"parts": parts, "division": division},
        )

    def _sets_to_write(self, division: Task | None) -> list[str]:
        """A dev set that nobody asked for by name is left out if nothing can be held out."""
        facts = self.stamps.of(division).facts if division else {}
        if facts.get("copies"):
            self._findings.append(f"the copies that are left out are named in {self.work.copies}")
        if "held_out" not in facts:
            return list(self.sets)
        held, split, groups, unit = facts["held_out"]
        outcome = (
            f"{held:,} of its {groups:,} {unit} are held out" if held + split else f"none of its {unit} can be held out"
        )
        outcome += f", and {split:,} are on both sides, as they were before" * bool(split)
        self._findings.append(f"the corpus names no sets; {outcome}")
        empty = [name for name in self.sets if name != "train" and not facts["sets"][name]]
        for name in empty if facts["sets"]["train"] else ():
            if f"{name}_sets" in self.run.configuration.stated:
                raise UserError(
                    f'nothing in the corpus can be held out as {name}. Add to it, or give --{name}-sets "".'
                )
        return [name for name in self.sets if name not in empty]

    def _sets_on_disk(self, division: Task | None) -> list[str]:
        """The old manifests of a set that is divided off may hold what is now in another."""
        if self._corpus.division():
            sizes = self.stamps.of(division).facts["sets"] if division else {"train": 1}
            return [name for name, size in sizes.items() if size]
        return self._corpus.sets_on_disk() if self._corpus.may_hold_copies else self._former_sets()

    def _manifests(self, name: str, parts: list[Part], division: Task | None) -> Task:
        place = 0 if self._corpus.division() else [part.name for part in parts].index(name)
        folder, fates = str(self._corpus.folder), None
        inputs = {
            "the corpus": parts[place].digest,
            "the corpus's or the work directory's path": digest([folder, str(self.work.root)]),
        }
        if division:
            stamp = self.stamps.of(division)
            inputs["the sets"] = stamp.digest
            fates = stamp.facts["firsts"][place], list(stamp.facts["sets"]).index(name)
        elif parts[place].name == POOL and name != "train":
            raise UserError(f'--{name}-fraction 0 leaves {name} empty. Raise it, or give --{name}-sets "".')
        return self.task(
            f"{self.key(name)}/manifests",
            name,
            "khumbu.corpora.describe:write_manifests",
            inputs=inputs,
            params={"set": name, "folder": folder, "part": parts[place], "fates": fates}
            | {"is_training": name in self.settings.train_sets},
            version=_VERSION,
        )

    def _stamped(self, shards: bool) -> Iterator[tuple[str, str]]:
        """The part or set, and the name, of each of this corpus's stamps."""
        prefix = self.key("")
        for name in self.stamps.names(self.info.name, shards=shards):
            if name.startswith(prefix):
                yield name.removeprefix(prefix).partition("/")[0], name

    def _former_sets(self) -> list[str]:
        written = {owner for owner, name in self._stamped(shards=False) if name.endswith("/manifests")}
        return sorted(name for name in written - set(self.settings.all_sets) if self.work.recordings(name).exists())

    def _former_parts(self, gone: list[str], division: Task | None) -> tuple[str, ...]:
        """Listings and checks that are made no more, since the corpus names its sets now or has ceased to."""
        former = {*gone, *self.settings.all_sets} if self._corpus.division() else {*gone, POOL}
        return tuple(
            name
            for owner, name in self._stamped(shards=True)
            if (not division if name.endswith(f"_/{DIVISION}") else owner in former and not name.endswith("/manifests"))
        )
