#!/usr/bin/env python3
"""Stage 10: write the corpus as other tools read it, each export into data/{name}/.

By default it makes Kaldi's data directories, and fairseq's tables and labels if their inputs exist.
--exports names others.
"""

import dataclasses
from collections.abc import Iterator

from khumbu import Output, Stage, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.counts import Counts
from khumbu.cuts.selecting import held_out_against_keep
from khumbu.engine.stamps import NotReady
from khumbu.exports import sharded
from khumbu.exports.export import Export
from khumbu.exports.hubert import LABEL_SETS, HubertExport
from khumbu.exports.kaldi import KaldiExport
from khumbu.settings import values as v

EXPORTS: dict[str, type[Export]] = {"kaldi": KaldiExport, "hubert": HubertExport} | {
    kind.name: kind for kind in sharded.KINDS
}


@stage(10, "export")
class ExportData(Stage):
    """for Kaldi and fairseq; Shar, Parquet, timed text and more"""

    reads = ("cuts", "fbank", "codec", "tokens", "codebooks")
    kaldi = Output("data/kaldi/{set}")
    hubert = Output("data/hubert", "of all the training and dev sets")
    folder = Output("data/{name}/{set}", "of each other export")
    clusters = Output("exp/kmeans/{name}.npz")

    exports: tuple[str, ...] | None = option(
        None, "which exports to write; by default kaldi, and hubert if its labels exist", v.ListOf(v.Choice(*EXPORTS))
    )
    export_shard_seconds: float = option(
        7200.0, "the most seconds of audio in a shard of Shar, WebDataset or Parquet", v.number(0.01, 1e7)
    )
    export_audio: bool = option(True, "put the audio into Shar, WebDataset and Parquet")
    kaldi_feats: bool = option(False, "also write feats.scp and its archives")
    label_sets: tuple[str, ...] = option(
        ("codec",),
        "the labels in data/hubert; with teacher, stage 9 also covers the dev sets",
        v.ListOf(v.Choice(*LABEL_SETS)),
    )
    sample_rate: int | None = option(
        None,
        "the rate of all exported audio; by default the corpus's commonest, or 16000 for hubert (24000 for mert-95m)",
        v.integer(8000, 192_000),
    )
    export_window: int = option(
        30, "for hubert: divide a cut of over twice this many seconds into rows of this length", v.integer(1, 3600)
    )
    sharding_data: int = option(
        -1,
        "for hubert: write the training rows in this many shards, and train on one in each epoch",
        v.integer(-1, 256),
    )
    kmeans_layer: int = option(0, "the layer of --teacher to cluster; 0 for MFCCs", v.integer(0, 1000))
    num_clusters: int = option(100, "the number of k-means clusters", v.integer(2, 20_000))
    also_takes = ("pretrain_preset",)
    alike, feeds_trainers = ("sample_rate", "export_audio", "kaldi_feats"), True

    @property
    def pools_training_sets(self) -> bool:  # type: ignore[override]
        return bool(self.part)

    def _chosen(self) -> dict[str, Export]:
        """A later stage reads one part, which is an export's name."""
        if self.part:
            return {self.part: EXPORTS[self.part](self)}
        return {name: EXPORTS[name](self) for name in (*self._asked(), *self._made_earlier())}

    def _asked(self) -> list[str]:
        if self.exports is None:
            return [name for name, kind in EXPORTS.items() if kind(self).is_made_unasked]
        return [name for name in EXPORTS if name in self.exports]

    def _made_earlier(self) -> list[str]:
        """They are kept up to date, or they would go on holding what the corpus has lost."""
        others = (name for name, kind in EXPORTS.items() if name not in self._asked() and not kind.may_be_left_out)
        return [name for name in others if any(self.folder(name=name).glob("*/*")) and self._stamps_of(name)]

    def _stamps_of(self, export: str) -> tuple[str, ...]:
        return tuple(name for name in self.stamps.names(self.info.name) if name.startswith(f"{export}/"))

    def _must_be_made(self, export: Export) -> bool:
        return bool(self.part or self.exports or not export.may_be_left_out)

    def idle_options(self) -> dict[str, str]:
        takers = {name: [e for e, kind in EXPORTS.items() if name in kind(self).takes] for name in self.options()}
        return {
            name: f"it is for --exports {' or '.join(own)}"
            for name, own in takers.items()
            if own and self._chosen().keys().isdisjoint(own)
        }

    def needs(self) -> list[Stage]:
        return [need for export in self._chosen().values() if self._must_be_made(export) for need in export.needs()]

    def may_use(self) -> list[Stage]:
        return [need for export in self._chosen().values() for need in export.may_use()]

    def packages(self) -> tuple[str, ...]:
        return tuple(package for export in self._chosen().values() for package in export.packages())

    def prepare(self) -> list[str]:
        for export in self._chosen().values():
            export.prepare()
        return []

    def steps(self) -> Iterator[Step]:
        for name in () if self.part else sorted(EXPORTS.keys() - self._chosen().keys()):
            if EXPORTS[name].may_be_left_out and self.folder(name=name).exists():
                self.note(f"data/{name} is left from an earlier run, with the cuts of then; --exports {name} renews it")
            elif not EXPORTS[name].may_be_left_out and (stamps := self._stamps_of(name)):
                # Its folder has been deleted, and its shards have second names in state/.
                yield Step([], on_driver=True, withdrawn=stamps, gone=(name,), is_due=True)
        for name in () if self.part else self._made_earlier():
            self.note(f"data/{name} is from an earlier run, and is kept up to date until you delete that folder")
        for place, (name, export) in enumerate(self._chosen().items()):
            if export.may_be_left_out and (waiting := self.earlier(self.info.name, part=name).unfinished_upstream()):
                if self._must_be_made(export):
                    raise NotReady(f"{name} waits for {waiting[0].info}")
                self.note(f"{name} left out: run {waiting[0].info} on all training and dev sets first")
                continue
            counts = Counts()
            for step in export.steps():
                yield dataclasses.replace(step, in_summary=not place)
                counts = sum(
                    (self.stamps.of(task).counts or Counts() for task in step.tasks if not task.is_shard), counts
                )
            if place:  # the summary has the first one's accounts
                (self.note if counts.rejected.utterances or counts.dropped.utterances else self.detail)(
                    f"{name}: {counts}"
                )
        if not self.part:
            yield from held_out_against_keep(self)


if __name__ == "__main__":
    run_stage(ExportData)
