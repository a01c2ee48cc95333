"""Stage 1's tasks. A corpus that names no sets is listed and checked as one part, the pool."""

from collections.abc import Generator, Iterator

import msgspec

from khumbu.corpora.corpus import POOL
from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.steps.listing import APART_FROM_TEXTS, ListedShard, Part, SidesShard, list_part, list_unused
from khumbu.corpora.steps.reader import DIVISION, FILES, MAKEUP, RECORDING, code_input, corpus_of
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import changed_inputs, changed_settings
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.errors import UserError
from khumbu.files import COPIES, LISTING, RECORDINGS, SHARED

_VERSION = 2
_MOST_INDEXED_ON_THE_DRIVER = 10 * 3600
_LISTING_NEWS = "tables and timed text are now read with an account of every row and word"
_SEARCH, _SEARCH_NEWS = "search", "training audio is now searched for stretches of dev and test"


class ManifestsPlan:
    def __init__(self, stage: Stage) -> None:
        self._stage, self.corpus = stage, corpus_of(stage.run)
        self.settings, self.sets, self.work, self.stamps = stage.settings, stage.sets, stage.work, stage.stamps

    @property
    def _held_out(self) -> tuple[str, ...]:
        """Also sets that this run leaves aside, since a later one may score on them."""
        found = self.corpus.found_sets()
        names = *self.settings.all_sets, *found.get("dev_sets", ()), *found.get("test_sets", ())
        return tuple(name for name in dict.fromkeys(names) if name not in self.settings.train_sets)

    @property
    def compares_sets(self) -> bool:
        """Whether there is held-out audio that training may hold a copy of."""
        if division := self.corpus.division():
            return any(quota.fraction for quota in division.quotas)
        return self.corpus.may_hold_copies and bool(self.settings.train_sets and self._held_out)

    @property
    def searches(self) -> bool:
        """Whether it looks for shared audio by its sound. A published corpus is taken to have none."""
        return self.compares_sets and self.corpus.may_hold_copies

    def earlier_sets(self) -> list[Task]:
        """A corpus that was listed set by set until now, and is now divided, keeps those sets."""
        if not (division := self.corpus.division()) or not self.stamps.find(
            "manifests", f"{self._stage.key('train')}/listing"
        ):
            return []
        name, params = f"{self._stage.key(POOL)}/{RECORDING}", {"held_out_sets": len(division.quotas)}
        return [self._stage.task(name, "sets", "khumbu.corpora.steps.record:record_listed_sets", params=params)]

    def listings(self) -> dict[str, Task]:
        parts = self.corpus.parts(self.settings.train_sets + self._held_out if self.compares_sets else self.sets)
        return {part: self._listing(part) for part in parts}

    def unused(self) -> list[Task]:
        """The table of what a corpus of the user's own holds beyond its utterances."""
        if not isinstance(self.corpus, CustomCorpus):
            return []
        inputs = {FILES: digest(self.corpus.state(POOL))} | code_input(self.corpus)
        name, params = f"{self._stage.key(POOL)}/not_used", {"corpus": self.corpus}
        return [
            self._stage.task(
                name, "corpus", list_unused, settings=self.corpus.reading_settings(), inputs=inputs, params=params
            )
        ]

    def files_were_only_moved(self) -> bool:
        """Names, sizes and times are as they were, so only reading the files can tell whether any differs."""

        def was_moved(task: Task) -> bool:
            stamp = self.stamps.find(task.stage, task.name)
            is_alike = stamp and stamp.version == task.version and not changed_settings(stamp, task)
            return bool(stamp and is_alike and changed_inputs(stamp, task) == ["inodes"])

        stale = self._stage.stale_tasks(Step(list(self.listings().values())))
        return bool(stale) and all(was_moved(task) for task, _ in stale)

    def is_only_older(self) -> bool:
        """The corpus is as it was, but an earlier release read it."""
        return {reason for _, reason in self._stage.stale_tasks(Step(list(self.listings().values())))} == {
            _LISTING_NEWS
        }

    def checks(self, part: str, listing: Task) -> list[Task]:
        return [self._check_task(part, shard) for shard in ListedShard.all_in(self.stamps.of(listing))]

    def checked(self, part: str, listing: Task, checks: list[Task]) -> Part:
        shards = [(task.params["extent"], task.params["results"]) for task in checks]
        results = [self.stamps.of(task).digest for task in (listing, *checks)]
        listed = self.stamps.of(listing).facts.get(APART_FROM_TEXTS, "")
        spans = listed and digest([listed, results[1:]])
        return Part(part, listing.params["listing"], shards, digest(results), apart_from_texts=spans)

    def search(self, division: Task) -> Generator[Step, None, Task]:
        """Gives the task that says where the sets overlap."""
        stamp, group, task = self.stamps.of(division), f"{self._stage.key(POOL)}/{_SEARCH}", self._stage.task
        held_out, training = (
            msgspec.convert(stamp.facts[n], list[SidesShard]) for n in ("held_out_shards", "training")
        )
        params, inputs = (
            {"held_out": [s.extent for s in held_out]},
            {"held_out_audio": digest([s.audio for s in held_out])},
        )
        yield Step(
            [
                task(
                    f"{group}/index",
                    "sets",
                    "khumbu.corpora.steps.searching:index_held_out",
                    inputs=inputs,
                    params=params,
                )
            ],
            # The index is sorted in place, which takes memory in proportion to the held-out hours.
            on_driver=sum(shard.seconds for shard in held_out) < _MOST_INDEXED_ON_THE_DRIVER,
        )
        searches = [
            task(
                name,
                "sets",
                "khumbu.corpora.steps.searching:search_shard",
                inputs=inputs | {"audio": shard.audio},
                params={"extent": shard.extent, "results": self.work.interim("manifests", name)},
                seconds=shard.seconds,
            )
            for shard in training
            for name in [f"{group}/{SHARDS}/{shard.name}"]
        ]
        yield Step(searches)
        results = [(each.params["extent"], each.params["results"]) for each in searches]
        inputs = {"sets": stamp.digest, "shards": digest([self.stamps.of(each).digest for each in searches])}
        overlaps = task(
            f"{group}/overlaps",
            "sets",
            "khumbu.corpora.steps.searching:write_overlaps",
            inputs=inputs,
            params=params | {"shards": results},
        )
        yield Step([overlaps], on_driver=True)
        return overlaps

    def makeup_of_sets(self) -> dict[str, str]:
        stamps = (
            self.stamps.find("manifests", f"{self._stage.key(POOL)}/{n}") for n in (DIVISION, f"{_SEARCH}/overlaps")
        )
        divided, lost = (dict[str, str](stamp.facts.get(MAKEUP, {}) if stamp else {}) for stamp in stamps)
        return {self._stage.key(name): each + lost.get(name, "") for name, each in divided.items()}

    def note_shared_audio(self, writing: Step) -> None:
        for task in (task for task in writing.tasks if self.stamps.of(task).facts.get("shared")):
            self._stage.note(
                f"{SHARED(self.work, task.label)} names what {task.label} loses for sharing audio with another set. "
                "If that is only a jingle, give --max-shared-seconds its length"
            )

    def shared_voices(self, parts: list[Part], division: Task) -> Generator[Step, None, list[str]]:
        """Gives the names of the voices that training must lose."""
        stamp = self.stamps.of(division)
        training = [place for place, name in enumerate(stamp.facts["sets"]) if name in self.settings.train_sets]
        task = self._stage.task(
            f"voices/{self._stage.key('shared')}",
            "sets",
            "khumbu.corpora.steps.voices:settle_shared_voices",
            inputs={"sets": digest([stamp.digest, training]), "corpus": digest([part.digest for part in parts])},
            params={"parts": parts, "training": training},
        )
        yield Step([task], on_driver=True)
        if shared := self.stamps.of(task).facts["shared"]:
            names = ", ".join(shared[:5]) + (f" and {len(shared) - 5:,} more" if shared[5:] else "")
            self._stage.note(
                f"these voices are both in training and held out, as training would lose too much: {names}"
            )
        return list(self.stamps.of(task).facts["dropped"])

    def writing(self, parts: list[Part], division: Task | None, overlaps: Task | None, voices: list[str]) -> Step:
        """It also withdraws the sets that the corpus no longer has."""
        sets, former, on_disk = self._sets_to_write(division), self._former_sets(), self._sets_on_disk(division)
        gone = [name for name in former if name not in on_disk] + [name for name in self.sets if name not in sets]
        if left := [name for name in former if name in on_disk]:
            self._stage.note(f"the results for {' '.join(left)} are left from earlier runs, and not kept up to date")
        tasks = [self._manifests(name, parts, division, overlaps) for name in sets]
        for task in (task for task in tasks if voices and task.label in self.settings.train_sets):
            task.inputs["held_out_voices"], task.params["held_out_voices"] = digest(voices), voices
        return Step(
            tasks,
            on_driver=True,
            withdrawn=self._former_parts(gone, division),
            gone=tuple(group for name in gone for group in (self._stage.key(name), f"joined/{name}")),
        )

    def _listing(self, part: str) -> Task:
        state = self.corpus.state(part)
        return self._stage.task(
            f"{self._stage.key(part)}/listing",
            part or "corpus",
            list_part,
            settings=self.corpus.reading_settings(),
            inputs={FILES: state.times, "inodes": state.inodes}
            | code_input(self.corpus)
            | self.corpus.earlier.withdrawn.state,
            params={"set": part, "listing": LISTING(self.work, part), "corpus": self.corpus},
            version=_VERSION + self.corpus.has_fields,
            news=_LISTING_NEWS if self.corpus.has_fields else "",
        )

    def _check_task(self, part: str, shard: ListedShard) -> Task:
        name = f"{self._stage.key(part)}/{SHARDS}/{shard.name}"
        return self._stage.task(
            name,
            part or "corpus",
            "khumbu.corpora.steps.checking:check_shard",
            settings={"listens": self.searches},
            inputs={"audio_files": shard.audio},
            params={
                "set": part,
                "folder": str(self.corpus.folder),
                "listing": LISTING(self.work, part),
                "extent": shard.extent,
                "results": self.work.interim("manifests", name),
            },
            version=_VERSION + self.searches,
            news=_SEARCH_NEWS if self.searches else "",
        )

    def division(self, parts: list[Part]) -> Task:
        division = self.corpus.division()
        by_text = "keeps_untranscribed" in self.corpus.reading_settings() and not self.corpus.is_unsegmented
        return self._stage.task(
            f"{self._stage.key(POOL)}/{DIVISION}",
            "sets",
            "khumbu.corpora.steps.division:divide",
            settings=self.corpus.division_settings() if division else self._stage.pick("train_sets"),
            inputs={
                "corpus": digest([(part.name, part.digest) for part in parts]),
                FILES: self.corpus.state(POOL).times,
            },
            params={"parts": parts, "division": division, "searches": self.searches, "by_text": by_text},
            version=1 + self.searches,
            news=_SEARCH_NEWS if self.searches else "",
        )

    def _sets_to_write(self, division: Task | None) -> list[str]:
        """A dev set that nobody asked for by name is left out if nothing can be held out."""
        facts = self.stamps.of(division).facts if division else {}
        if facts.get("copies"):
            self._stage.note(f"the copies that are left out are named in {COPIES(self.work)}")
        if "held_out" not in facts:
            return list(self.sets)
        held, split, groups, unit = facts["held_out"]
        if unit == "speakers" and self.corpus.is_unsegmented and self.settings.speakers == "find":
            unit = "groups of recordings that share voices"
        outcome = (
            f"so khumbu holds out {held:,} of its {groups:,} {unit}"
            if held + split
            else f"and none of its {unit} can be held out"
        )
        outcome += f", and {split:,} are on both sides, as they were before" if split else ""
        self._stage.note(f"the corpus names no sets, {outcome}")
        empty = [name for name in self.sets if name != "train" and not facts["sets"][name]]
        for name in empty if facts["sets"]["train"] else ():
            if f"{name}_sets" in self._stage.run.configuration.stated:
                raise UserError(
                    f'nothing in the corpus can be held out as {name}. Add to it, or give --{name}-sets "".'
                )
        return [name for name in self.sets if name not in empty]

    def _sets_on_disk(self, division: Task | None) -> list[str]:
        """The old manifests of a set that is divided off may hold what is now in another."""
        if self.corpus.division():
            sizes = self.stamps.of(division).facts["sets"] if division else {"train": 1}
            return [name for name, size in sizes.items() if size]
        return self.corpus.sets_on_disk() if self.corpus.may_hold_copies else self._former_sets()

    def _manifests(self, name: str, parts: list[Part], division: Task | None, overlaps: Task | None) -> Task:
        place = 0 if self.corpus.division() else [part.name for part in parts].index(name)
        folder, assigned = str(self.corpus.folder), None
        inputs = {
            "corpus": parts[place].digest,
            "paths": digest([folder, str(self.work.root)]),
        }
        if division:
            stamp = self.stamps.of(division)
            inputs["sets"] = stamp.digest
            assigned = stamp.facts["firsts"][place], list(stamp.facts["sets"]).index(name)
        elif parts[place].name == POOL and name != "train":
            raise UserError(f'--{name}-fraction 0 leaves {name} empty. Raise it, or give --{name}-sets "".')
        return self._stage.task(
            f"{self._stage.key(name)}/manifests",
            name,
            "khumbu.corpora.steps.describe:write_manifests",
            settings=self._stage.pick("max_shared_seconds") if overlaps else {},
            inputs=inputs | ({"overlaps": self.stamps.of(overlaps).digest} if overlaps else {}),
            params={"set": name, "folder": folder, "part": parts[place], "assigned": assigned}
            | {"is_training": name in self.settings.train_sets, "has_fields": self.corpus.has_fields},
            version=_VERSION,
        )

    def _stamped(self, shards: bool) -> Iterator[tuple[str, str]]:
        """The part or set, and the name, of each of this corpus's stamps."""
        prefix = self._stage.key("")
        for name in self.stamps.names("manifests", shards=shards):
            if name.startswith(prefix):
                yield name.removeprefix(prefix).partition("/")[0], name

    def _former_sets(self) -> list[str]:
        written = {owner for owner, name in self._stamped(shards=False) if name.endswith("/manifests")}
        return sorted(name for name in written - set(self.settings.all_sets) if RECORDINGS(self.work, name).exists())

    def _former_parts(self, gone: list[str], division: Task | None) -> tuple[str, ...]:
        """Listings and checks that are made no more, since the corpus names its sets now or has ceased to."""
        former = {*gone, *self.settings.all_sets} if self.corpus.division() else {*gone, POOL}

        def is_former(owner: str, name: str) -> bool:
            if f"_/{_SEARCH}/" in name or name.endswith(f"_/{DIVISION}"):
                return not division
            return owner in former and not name.endswith(("/manifests", "/not_used"))

        return tuple(name for owner, name in self._stamped(shards=True) if is_former(owner, name))
