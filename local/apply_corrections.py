#!/usr/bin/env python3
"""Apply corrections.tsv: a row gives a cut another text, speaker, start or end, drops it, or confirms it.

This stage finds each row's cut. The steps corrected_spans, corrected_texts and corrected_speakers then change the cuts.
Each is in a run only while some row needs it. local/review.py serves a page that writes such rows.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from khumbu import Computation, Output, Stage, Step, option, stage
from khumbu.changes.stage import Rewriting
from khumbu.cli.main import run_stage
from khumbu.corrections.applying import renamings_in
from khumbu.corrections.table import CONFIRM, DROP, Correction, correction_files, corrections_in
from khumbu.digests import digest
from khumbu.files import CORRECTIONS
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.settings.common import Settings
from khumbu.table.shards import Shards
from khumbu.table.table import Table


class _OfCorrections(Stage):
    asked_for_by, extends = "such a row in corrections.tsv", "cuts"

    @staticmethod
    def is_for(row: Correction) -> object:
        return True

    @classmethod
    def as_asked(cls, settings: Settings, work_dir: Path) -> type[Stage] | None:
        return cls if any(map(cls.is_for, corrections_in(correction_files(settings, work_dir)))) else None

    @property
    def files(self) -> list[Path]:
        return correction_files(self.settings, self.work.root)

    @property
    def pack(self) -> Path:
        return self.work.interim("corrections", self.key("rows"))


@stage(name="corrections")
class Corrections(_OfCorrections):
    """with a corrections.tsv: find the cut that each row is for"""

    turn, pools_training_sets, sections = -2, True, (sections.CORRECTIONS,)
    table, unfit = CORRECTIONS, Output("data/corrections/unfit.tsv", "the rows that fit no cut")
    corrections: str | None = option(None, "further tables of corrections, beside the work directory's own", v.paths)

    def needs(self) -> list[Stage]:
        return [self.earlier("cuts", self.settings.all_sets)]

    def steps(self) -> Iterator[Step]:
        tables = [Table(self, name, copies=False) for name in self.settings.all_sets]
        inputs = {
            "corrections": digest([(Path(row.source).name, row.key) for row in corrections_in(self.files)]),
            "cuts": digest([(each.digest_of_all, [shard.audio(False) for shard in each.shards]) for each in tables]),
        }
        params = {
            "files": list(map(str, self.files)),
            "sets": {each.name: {shard.name: each.source(shard) for shard in each.shards} for each in tables},
            "pack": self.pack,
            "unfit": self.unfit(),
        }
        knows = {
            "knows_speakers": not any(
                each.changes == "speaker" and each.code for each in self.run.recipe.stages.values()
            )
        }
        task = self.task(
            self.key("rows"),
            "rows",
            "khumbu.corrections.resolving:resolve",
            settings=knows,
            inputs=inputs,
            params=params,
        )
        yield Step([task], on_driver=True)
        facts = self.stamps.of(task).facts
        self.findings += [f"cuts that have been reviewed: {facts['cuts']:,}", *filter(None, [facts["estimate"]])]
        if facts["unfit"]:
            self.findings += [f"not applied: {line}" for line in facts["named"]]
            self.note(f"rows that fit no cut: {facts['unfit']:,}; all are named in {self.work.relative(self.unfit())}")


class _Applying(_OfCorrections, Rewriting):
    reads, is_light = ("cuts", "corrections"), True
    function: ClassVar[str]

    def needs(self) -> list[Stage]:
        return [*super().needs(), self.earlier("cuts", self.sets + self._held_out)]

    def computation(self) -> Computation:
        return Computation(f"khumbu.corrections.applying:{self.function}", takes_a_gpu="never")

    def plan_shards(self, cuts: Table) -> Shards:
        corrected = self.stamps.get("corrections", self.key("rows")).facts["shards"]
        renamings = renamings_in(corrections_in(self.files)) if self.changes == "speaker" else []

        def of_shard(place: int, bits: int) -> tuple[dict[str, str], dict[str, Any]]:
            extent, own = corrected.get(f"{cuts.name}/{cuts.shards[place].name}", (None, ""))
            inputs = {"corrections": digest([own, renamings]), "cuts": cuts.digest_of_all} if own or renamings else {}
            return inputs, {"pack": self.pack, "extent": extent, "renamings": renamings}

        return Shards(self, cuts, self.computation(), of_text=True, of_shard=of_shard, choice="")


@stage(name="corrected_spans", after="corrections")
class CorrectedSpans(_Applying):
    """with such corrections: move the borders of cuts, and drop cuts"""

    changes, turn, function = "span", -1, "correct_spans"

    @staticmethod
    def is_for(row: Correction) -> object:
        return row.id and (row.action == DROP or (row.start, row.end) != (None, None))


@stage(name="corrected_texts", after="corrections")
class CorrectedTexts(_Applying):
    """with such corrections: give cuts the texts that a person has written or confirmed"""

    changes, turn, function = "text", 5.0, "correct_texts"

    @staticmethod
    def is_for(row: Correction) -> object:
        return row.text or row.action == CONFIRM


@stage(name="texts_to_adapt_to", after="corrections")
class TextsToAdaptTo(CorrectedTexts):
    """with --adapt: the same before the stage adapt, so that it learns from the corrected texts"""

    turn = 3.4

    @classmethod
    def as_asked(cls, settings: Settings, work_dir: Path) -> type[Stage] | None:
        return super().as_asked(settings, work_dir) if settings.adapt else None


@stage(name="corrected_speakers", after="corrections")
class CorrectedSpeakers(_Applying):
    """with such corrections: give cuts other speakers, and rename, merge or drop speakers"""

    changes, turn, function = "speaker", 5, "correct_speakers"

    @staticmethod
    def is_for(row: Correction) -> object:
        return row.speaker or row.of_speaker


if __name__ == "__main__":
    run_stage(Corrections)
