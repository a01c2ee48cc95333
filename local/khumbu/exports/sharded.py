"""The steps of the exports that are written in shards, each into data/{name}/{set}/."""

import itertools
from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec

from khumbu import stages
from khumbu.code.reference import Reference
from khumbu.counts import Amount
from khumbu.digests import digest
from khumbu.engine.sharding import into_shards
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import SHARDS, Step, Task
from khumbu.exports.contents import Contents
from khumbu.exports.export import Export, export_rate, rate_setting
from khumbu.exports.shard_results import ShardResults, makers_before, results_by_shard
from khumbu.models.folder import short_name
from khumbu.settings.values import show
from khumbu.table.columns import ShardFiles, numbered
from khumbu.table.layout import TURNS
from khumbu.table.shards import Computation, tasks_of
from khumbu.table.table import Table, TableStage
from khumbu.teachers.choice import INDEXES, teachers_of

_WAYS_ON = {"words": "; --recipe longform finds their times", "speaker": "; --speakers find names the voices"}


class ShardedExport(Export):
    name: ClassVar[str]
    writer: ClassVar[Any]
    libraries: ClassVar[tuple[str, ...]] = ()
    pattern: ClassVar[str] = ""  # of a file's name in the folder, if not as its shard has it
    joins: ClassVar[bool] = False  # the shards' files become one
    holds_audio: ClassVar[bool] = False  # and arrays
    needs_audio_and_text: ClassVar[bool] = False
    in_wav: ClassVar[bool] = False  # or else FLAC
    linker: ClassVar[str] = "khumbu.exports.packing:link_folder"
    has_copies: ClassVar[bool] = False
    has_paths: ClassVar[bool] = False
    requires: ClassVar[str] = ""  # a column
    version: ClassVar[int] = 1  # of its writer
    news: ClassVar[str] = ""

    @property
    def takes(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("export_shard_seconds", *(("sample_rate", "export_audio") if self.holds_audio else ()))

    @property
    def is_made_unasked(self) -> bool:
        return False

    @property
    def sets(self) -> tuple[str, ...]:
        return tuple(self.stage.sets)

    def needs(self) -> list[Stage]:
        return [self.stage.earlier("cuts", self.sets)]

    def may_use(self) -> list[Stage]:
        return [*makers_before(self.stage, self.sets)] if self.holds_audio else []

    def packages(self) -> tuple[str, ...]:
        return ("soundfile", "soxr", *(("h5py", "lhotse") if self.holds_audio else ()), *self.libraries)

    def steps(self) -> Iterator[Step]:
        cuts = {name: Table(self.stage, name, self.has_copies) for name in self.sets}
        makers = {name: self._makers(name) for name in self.sets}
        # A batch must have the same fields in each of its cuts, and stage 5 passes over the speed copies.
        codes = {
            name: self.stage.earlier(stages.CODEC, (name,)).shards_of_copies(self.stage, cuts[name])
            for name in self.sets
            if cuts[name].copies and any(maker.info.name == "codec" for maker in makers[name])
        }
        yield Step(tasks_of(codes.values()), uses_model=True, gigabytes=1)
        results = {name: results_by_shard(cuts[name], makers[name], codes.get(name)) for name in self.sets}
        yield Step(surveys := [self._survey(cuts[name], *results[name]) for name in self.sets], on_driver=True)
        facts = {task.label: self.stamps.of(task).facts for task in surveys}
        contents = {name: msgspec.convert(facts[name]["contents"], Contents) for name in self.sets}
        for name in (name for name in self.sets if self.requires and self.requires not in contents[name].columns):
            way_on = _WAYS_ON.get(self.requires, "")
            raise NotReady(f"{self.name} needs {self.requires}, and {name} has none{way_on}.")
        contents = self._contents(contents)
        is_silent = self.holds_audio and not (self.settings.export_audio or self.needs_audio_and_text)
        for each in contents.values() if is_silent else ():
            each.rates = []
        shards = {n: self._shards(cuts[n], results[n][0], facts[n]["shards"], contents[n]) for n in self.sets}
        yield Step([task for own in shards.values() for task in own], gigabytes=1, only_writes_paths=self.has_paths)
        yield Step(folders := [self._folder(cuts[name], shards[name]) for name in self.sets], on_driver=True)
        yield from self._last_steps(folders, contents)

    def _contents(self, of_sets: dict[str, Contents]) -> dict[str, Contents]:
        """As much of them as the writer needs."""
        return {name: msgspec.structs.replace(each, columns={}) for name, each in of_sets.items()}

    def _last_steps(self, folders: list[Task], contents: dict[str, Contents]) -> Iterator[Step]:
        return iter(())

    def _makers(self, name: str) -> list[TableStage]:
        """The stages whose results it carries."""
        return [
            each for each in makers_before(self.stage, (name,)) if self.holds_audio and self._has_finished(each, name)
        ]

    def _rate(self, name: str) -> dict[str, int]:
        return rate_setting(self.stage, name) if self.holds_audio else {}

    def _has_finished(self, maker: TableStage, name: str) -> bool:
        """One that is out of date stops the export, which would otherwise lose what it has had."""
        if not maker.has_results(name, any_variant=True):
            return False
        if maker.stands(name):
            return True
        if {maker.info.number, maker.info.name} & {*self.stage.run.options.skip_stages}:
            self.stage.note(f"{self.name} lacks the results of {maker.info}, which are out of date for {name}")
            return False
        raise NotReady(
            f"{self.name} carries the results of {maker.info}, which are out of date for {name}. "
            f"Run that first, or give --skip-stages {maker.info.word} to do without."
        )

    def _group(self, name: str) -> str:
        return f"{self.name}/{self.stage.key(name)}"

    def _survey(self, cuts: Table, shards: list[ShardResults], inputs: dict[str, str]) -> Task:
        name, settings = f"{self._group(cuts.name)}/survey", {"has_paths": self.has_paths} | self._rate(cuts.name)
        return self.stage.task(
            name,
            cuts.name,
            "khumbu.exports.packing:survey_set",
            settings=settings,
            inputs=inputs,
            params={"shards": shards},
            version=1 + (has_a_card := isinstance(self, _WithACard)),
            news="the data card now has the speakers, and the arrays' rates" if has_a_card else "",
        )

    def _shards(self, cuts: Table, results: list[ShardResults], digests: list[str], contents: Contents) -> list[Task]:
        """Several of stage 3's make one. With speed copies they make three, which lie a third of the set apart."""
        stage, tasks, places = self.stage, [], [place for place, each in enumerate(cuts.shards) if cuts.bits(each)]
        turns = range(TURNS) if cuts.copies else [None]
        seconds = [cuts.amount_of(shard).seconds / len(turns) for shard in cuts.shards]
        limit = self.settings.export_shard_seconds
        groups = list(into_shards(places, lambda place: cuts.shards[place].name, seconds.__getitem__, limit))
        settings = self._rate(cuts.name) | ({"export_audio": False} if self.holds_audio and not contents.rates else {})
        params = {"writer": Reference.to(self.writer), "holds_arrays": self.holds_audio, "contents": contents}
        params |= {"needs_text": self.needs_audio_and_text, "in_wav": self.in_wav}
        writing = Computation("khumbu.exports.packing:write_shard", settings, params=params, storage=("", ""))
        group = f"{self._group(cuts.name)}/{SHARDS}"
        for turn, (name, own) in itertools.product(turns, groups):
            task = writing.task(
                stage,
                f"{group}/{name}{f'-{turn}' if turn else ''}",
                f"{self.name} {cuts.name}",
                stage.work.interim_folder(stage.info.name) / group,
                inputs={
                    "audio": digest([cuts.shards[place].audio(cuts.copies) for place in own]),
                    "cuts": digest([digests[place] for place in own]),
                    "columns": digest(contents),
                },
                params={"shards": [results[place] for place in own], "turn": turn},
                seconds=sum(seconds[place] for place in own),
                version=self.version,
                news=self.news,
            )
            tasks.append(task)
        return tasks

    def _folder(self, cuts: Table, shards: list[Task]) -> Task:
        params = {"folder": self.stage.folder(cuts.name, name=self.name), "table": f"{self.name}_{cuts.name}"}
        params |= {"files": [ShardFiles.of(self.stamps.of(task)) for task in shards], "taken": cuts.amount}
        return self.stage.task(
            f"{self._group(cuts.name)}/folder",
            cuts.name,
            self.linker,
            inputs={"shards": digest([self.stamps.of(task).digest for task in shards])},
            params=params | {"pattern": self.pattern, "joins": self.joins},
        )


class SharExport(ShardedExport):
    name, writer, pattern = "shar", "khumbu.exports.shar:write_shar", "{stem}.{number:06d}.{ending}"
    holds_audio = has_copies = True
    version, news = 2, "its cuts now have all that lhotse's datasets ask for"

    def _last_steps(self, folders: list[Task], contents: dict[str, Contents]) -> Iterator[Step]:
        if any("fbank" in each.arrays for each in contents.values()) and (rate := export_rate(self.stage)) % 100:
            self.stage.note(
                f"lhotse allows no frames of 10 ms at {rate} Hz, so the Shar has fbank as a custom field. "
                "With --sample-rate 16000 or 24000 it is the cuts' features"
            )
        return iter(())


class _WithACard(ShardedExport):
    """datasets wants the same columns in every split, so it is of all the sets, whichever a run works on."""

    holds_audio = True

    @property
    def sets(self) -> tuple[str, ...]:
        return tuple(self.settings.all_sets)

    def _contents(self, of_sets: dict[str, Contents]) -> dict[str, Contents]:
        whole = Contents()
        for each in of_sets.values():
            whole.add(each)
        return dict.fromkeys(of_sets, whole)

    def _last_steps(self, folders: list[Task], contents: dict[str, Contents]) -> Iterator[Step]:
        settings, chosen = self.settings, self.stage.pick("keep", "max_hours", "max_hours_per_speaker")
        notes = {
            "": " ".join(f"--{name.replace('_', '-')} {show(value)}" for name, value in chosen.items() if value),
            "fbank": "log-mel energies",
            "speaker": "found by a model, unless the corpus states them" if settings.speakers == "find" else "",
            "codes": f"of {settings.codec}",
            "text_source": "given, or the model that wrote the text; such a text is model-labelled",
            "words": "with their times in the clip",
        }
        for place, (source, layer) in enumerate(teachers_of(settings.teacher, settings.embedding_layer)):
            notes[numbered(INDEXES, place)] = f"of layer {layer} of {short_name(source)}"
        if "corrections" in self.stage.run.recipe.stages:
            notes["replaced_text"] = "what a person's correction has replaced"
            if found := self.stamps.get("corrections", self.stage.key("rows")).facts["estimate"]:
                notes["text"] = f"before the corrections, {found}"
        sets: dict[str, Amount] = {task.label: self.stamps.of(task).given for task in folders}
        params = {"sets": sets, "contents": contents[self.sets[0]], "notes": notes}
        surveys = [self.stamps.get(self.stage.info.name, f"{self._group(name)}/survey").facts for name in self.sets]
        params["speakers"] = {name: facts["speakers"] for name, facts in zip(self.sets, surveys, strict=True)}
        params["arrays"] = {name: each for facts in surveys for name, each in facts["arrays"].items()}
        card = self.stage.folder("README.md", name=self.name)
        task = self.stage.task(
            f"{self.name}/card",
            "card",
            "khumbu.exports.packing:write_card",
            inputs={"sets": digest(params)},
            params=params | {"card": card},
        )
        yield Step([task], on_driver=True)


class WebDatasetExport(_WithACard):
    name, writer, pattern, libraries = (
        "webdataset",
        "khumbu.exports.webdataset:write_webdataset",
        "shard-{number:06d}.tar",
        ("webdataset",),
    )
    has_copies, version, news = True, 2, "its samples now all have the same fields"


class ParquetExport(_WithACard):
    name, writer, pattern, libraries = (
        "parquet",
        "khumbu.exports.parquet:write_parquet",
        "shard-{number:06d}.parquet",
        ("pyarrow",),
    )


class NemoExport(ShardedExport):
    name, writer, version, news = (
        "nemo",
        "khumbu.exports.timed:write_nemo",
        2,
        "the language is now under NeMo's key, lang",
    )
    joins = has_paths = True


class CtmExport(ShardedExport):
    name, writer, libraries, requires, joins = "ctm", "khumbu.exports.timed:write_ctm", ("praatio",), "words", True


class TextGridExport(ShardedExport):
    name, writer, libraries, requires = "textgrid", "khumbu.exports.timed:write_textgrid", ("praatio",), "text"


class SrtExport(ShardedExport):
    name, writer, libraries, requires = "srt", "khumbu.exports.timed:write_srt", ("praatio",), "text"
    version, news = 2, "a backslash now stays as it is"


class RttmExport(ShardedExport):
    name, writer, libraries, requires, joins = "rttm", "khumbu.exports.timed:write_rttm", ("praatio",), "speaker", True


class LjSpeechExport(ShardedExport):
    name, writer, requires = "ljspeech", "khumbu.exports.ljspeech:write_ljspeech", "text"
    takes = ("export_shard_seconds", "sample_rate")
    holds_audio = needs_audio_and_text = in_wav = True
    linker = "khumbu.exports.packing:link_ljspeech"

    def may_use(self) -> list[Stage]:
        return []

    def _makers(self, name: str) -> list[TableStage]:
        return []


KINDS = (
    *(SharExport, WebDatasetExport, ParquetExport, LjSpeechExport),
    *(NemoExport, CtmExport, RttmExport, TextGridExport, SrtExport),
)
