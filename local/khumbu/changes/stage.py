"""The stage that `@per_cut(changes=...)` makes. Its shards compute new values, and its join writes the table anew."""

import dataclasses
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from khumbu.changes.cuts import ChangedSet
from khumbu.counts import hours
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import Output
from khumbu.manifests import Cut, as_written
from khumbu.table.columns import Column, ShardFiles
from khumbu.table.layout import Chosen
from khumbu.table.per_cut import PerCutStage
from khumbu.table.shards import Computation, Shards, tasks_of
from khumbu.table.stage import ColumnStage
from khumbu.table.table import Table, order_settings
from khumbu.text.profile import text_settings


class Rewriting(ColumnStage):
    """Its rows have the new values of the column that it `changes`."""

    extends, speeds = "cuts", "shared"
    manifest = Output("data/{name}/{prefix}_cuts_{set}.jsonl.gz", "the cuts as it leaves them")

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def _held_out(self) -> tuple[str, ...]:
        """The sets that a change may bring a training cut to share something with."""
        is_checked = self.train_sets and self.changes in ("span", "speaker")
        return (*self.settings.dev_sets, *self.settings.test_sets) if is_checked else ()

    def needs(self) -> list[Stage]:
        return [*super().needs(), self.earlier("cuts", self.sets + self._held_out)]

    def steps(self) -> Iterator[Step]:
        yield from self.computing(tuple(dict.fromkeys(self.sets + self._held_out)))
        if self._aligns:
            yield Step(surveys := list(map(self._survey, self.sets)), on_driver=True)
            yield Step(tasks_of(filter(None, map(self._aligned, self.sets))), gigabytes=2)
            self.findings += dict.fromkeys(line for each in surveys for line in self.stamps.of(each).facts["lacking"])
        yield Step(list(map(self.join, self.sets)), on_driver=True)
        for name in self.sets:
            facts = self.join_stamp(name).facts
            trimmed = f", which took {hours(facts['seconds_less'])} from them" if facts["seconds_less"] > 0.5 else ""
            self.note(f"{name}: cuts with another {self.changes}: {facts['changed']:,}{trimmed}")
            if facts.get("shares_speakers"):
                self.note(f"most of {name} has speakers of dev or test, so those sets are not held out by speaker")

    @property
    def _aligns(self) -> bool:
        """Only the word times of long recordings are a model's. Those that a corpus gives are better than its."""
        return self.changes == "text" and self.run.recipe.corpus.is_unsegmented

    def _survey(self, set_name: str) -> Task:
        """Finds the new texts that must be aligned again, and gets their aligners."""
        shards = self.shards(set_name)
        return self.task(
            f"aligned/{shards.group}/survey",
            set_name,
            "khumbu.longform.realigning:survey_texts",
            settings=self.pick("aligner", "aligner_precision", "language"),
            inputs={"shards": shards.digest, "cuts": shards.cuts.digest},
            params={"own": _changed_set(shards), "names": [shard.name for shard in shards.cuts.shards]},
        )

    def _aligned(self, set_name: str) -> Shards | None:
        facts, texts = self.stamps.of(self._survey(set_name)).facts, self.shards(set_name)
        if not facts["models"]:
            return None
        cuts, files = texts.cuts.only(msgspec.convert(facts["chosen"], dict[str, Chosen])), texts.files
        models = {language: (each["identity"], each["precision"]) for language, each in facts["models"].items()}

        def of_shard(place: int, bits: int) -> tuple[dict[str, str], dict[str, ShardFiles]]:
            return {"texts": texts.digest_of(place, bits)}, {"texts": files[place]}

        function, inputs = "khumbu.longform.realigning:align_shard", {"model": digest(models)}
        aligning = Computation(
            function, self.pick("language"), inputs, {"models": facts["models"]}, takes_a_gpu="never"
        )
        return Shards(self, cuts, aligning, variant="aligned", of_shard=of_shard, is_summed=True, choice="")

    def columns(self, set_name: str) -> list[Column]:
        return []

    def join(self, set_name: str) -> Task:
        shards, cuts = self.shards(set_name), Table(self, set_name, copies=True)
        held_out = list(map(self.shards, self._held_out if set_name in self.train_sets else ()))
        inputs = {"shards": shards.digest}
        inputs |= {"held_out": digest([(each.cuts.digest, each.digest) for each in held_out])} if held_out else {}
        aligned = self._aligned(set_name) if self._aligns else None
        inputs |= {"aligned": aligned.digest} if aligned else {}
        params = {
            "aligned": aligned and aligned.files,
            "changes": self.changes,
            "own": _changed_set(shards),
            "held_out": list(map(_changed_set, held_out)),
            "shards": cuts.shards,
            "subsets": [[f"{bits:x}" for bits in each] for each in shards.subsets],
            "taken": shards.cuts.amount,
            "manifest": self.manifest(set_name),
        }
        settings = order_settings(self, set_name) | (text_settings(self.settings) if self.changes == "text" else {})
        return cuts.join(shards.group, "khumbu.changes.rewriting:rewrite_set", settings, inputs, params)


class ChangingStage(Rewriting, PerCutStage):
    archives = Output("data/{name}/{prefix}_audio_{set}", "any audio that it has changed, as FLAC")

    @classmethod
    def as_read(cls, cut: Cut) -> Cut:
        cut = super().as_read(cut)
        return replace(cut, supervisions=list(map(as_written, cut.supervisions))) if cls.changes == "text" else cut

    def computation(self) -> Computation:
        plain = super().computation()
        params = {"call": plain.function, "changes": self.changes}
        return dataclasses.replace(
            plain, function="khumbu.changes.values:change_shard", params=params, storage=("", "")
        )


def _changed_set(shards: Shards) -> ChangedSet:
    return ChangedSet(shards.cuts.name, shards.cuts.sources, shards.files)
