#!/usr/bin/env python3
"""Stage 5: encode each cut, speed copies aside, with a codec into data/codec/."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from khumbu import Output, Stage, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.codecs.table import CODECS, USUAL_BANDWIDTH, USUAL_MODEL, Codec, Codes, codec_of_model
from khumbu.deferred import on_first_use
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Task
from khumbu.errors import Unavailable, UserError
from khumbu.models.folder import model_source
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.steps.codec.fitted import FittedCodec
from khumbu.steps.codec.round_trip_plan import decoding_task, seconds_to_decode
from khumbu.steps.derived import unions_step
from khumbu.steps.index import StoredFeatures, join_features
from khumbu.steps.models import fetch_model, find_model
from khumbu.steps.parts.reuse import PartResults
from khumbu.steps.shards import ShardedSet, Shards, extraction, has_joined, join_stamp, order_settings, tasks_of

with on_first_use():
    from khumbu.steps.extraction import extract_shard

_FALLBACK = "mel_vq"


@stage(5, "codec")
class ExtractCodec(Stage):
    """tokens of EnCodec, Mimi, DAC or mel_vq"""

    reads = ("cuts",)
    manifest = Output("data/codec/{prefix}_cuts_{set}.jsonl.gz", "the cuts, with their codes as features")
    archives = Output("data/codec/{prefix}_{codec}_{set}")
    fitted = Output("exp/codec/{codec}_cb{codebooks}.npz", "a codec that is fitted to the corpus")
    decoded = Output("exp/codec/round_trip", "some cuts' codes as audio again")
    sections = (sections.CODEBOOKS,)

    codec: str = option(
        "encodec", "auto takes that of --codec-model if it can be had, and else mel_vq", v.Choice(*CODECS, "auto")
    )
    codec_model: str = option(
        USUAL_MODEL, "a hub name, a folder, or EnCodec's .th file; another codec takes its own usual one", model_source
    )
    codec_codebooks: int = option(8, "of Mimi and DAC", v.integer(1, 64))
    codec_engine: str = option("khumbu", "whose code runs EnCodec", v.Choice("khumbu", "encodec"))
    bandwidth: float = option(
        USUAL_BANDWIDTH, "EnCodec's kbps; 6 is 8 codebooks, for mel_vq too", v.Choice(1.5, 3.0, 6.0, 12.0, 24.0)
    )
    round_trip_seconds: float | None = option(
        None, "of codes to decode for the report; by default 180, or 0 for EnCodec", v.number(0, 1e5)
    )
    also_takes = ("shuffle",)
    alike, feeds_trainers = ("codec", "codec_model", "codec_codebooks", "bandwidth"), True

    def needs(self) -> list[Stage]:
        may_fit = self.codec == "auto" or self.kind.fitting
        return [self.earlier("cuts", self.sets + (self._sets_to_fit_on if may_fit else ()))]

    def packages(self) -> tuple[str, ...]:
        return ("soundfile", "soxr", "h5py", "numba", *self.kind.packages)

    def prepare(self) -> list[str]:
        name = (codec_of_model(self.codec_model) or "encodec") if self.codec == "auto" else self.codec
        if "codec_codebooks" in self.run.configuration.chosen and "codec_codebooks" not in CODECS[name].options:
            raise UserError(
                f"--codec-codebooks is for mimi and dac. {name} takes --bandwidth, at which 6 is 8 codebooks."
            )
        if check := CODECS[name].check:
            try:
                options = self.pick(*CODECS[name].options)
                fetch_model(self.work, self._source_for(name), "--codec-model", lambda model: check(model, **options))
            except Unavailable as error:
                if self.codec != "auto":
                    raise Unavailable(
                        error.why, "Give --codec-model FOLDER, or --codec mel_vq, or --skip-stages 5."
                    ) from None
                self.run.configuration.choose(codec=_FALLBACK)
                return [f"codec: taking {_FALLBACK}, since {error}"]
            self.run.configuration.choose(codec=name)
        PartResults(self).check(self.sets)
        return []

    def steps(self) -> Iterator[Step]:
        yield PartResults(self).step(self.sets)
        if self.kind.fitting and not self._fitted_in_a_part:
            yield from self._own_fit.steps(self._sets_to_fit_on)
        sets = [self.shards(name) for name in self.sets]
        yield Step(tasks_of(sets), uses_model=not self.kind.fitting, gigabytes=1 if self.kind.keeps_the_tail else 0.7)
        joins = [
            shards.join(
                join_features,
                self.pick("codec") | order_settings(self, name),
                params={"features": self.stored(shards), "manifest": self.manifest(name)},
            )
            for name, shards in zip(self.sets, sets, strict=True)
        ]
        yield Step(joins, on_driver=True)
        yield unions_step(self, "", self.manifest) if self.run.parts else Step([])
        decoding = self.round_trip()
        is_stale = (
            not decoding and self.sets == self.settings.all_sets and self.stamps.find(self.info.name, "round_trip")
        )
        yield Step([decoding] if decoding else [], gigabytes=2, withdrawn=("round_trip",) if is_stale else ())
        if self.kind.caveat:
            self.note(f"these are {self.shown_as}: {self.kind.caveat}")

    def shards(self, set_name: str) -> Shards:
        cuts, reused = ShardedSet(self, set_name, copies=False), PartResults(self).for_shards(set_name)
        return self._shards(self, cuts, {}, archives=self.archives(set_name), reused=reused)

    def shards_of_copies(self, stage: Stage, cuts: ShardedSet) -> Shards:
        """For a later stage that needs the codes of the speed copies too."""
        archives = self.work.interim_folder(stage.info.name) / "codes" / self.key(cuts.name)
        return self._shards(stage, cuts, {"only_copies": True}, archives=archives, variant="codes")

    def _shards(self, stage: Stage, cuts: ShardedSet, params: dict[str, Any], **more: Any) -> Shards:
        (model, identity), options = self.model(), self.pick(*self.kind.options)
        on_gpu = "never" if self.kind.fitting else "if there is one"
        params |= extraction(self.kind.load, takes_a_gpu=on_gpu, model=model, **options)  # type: ignore[arg-type]
        settings = self.pick("codec") | options
        return Shards(stage, cuts, extract_shard, settings, inputs={"codec_model": identity}, params=params, **more)

    def has_results(self, set_name: str, any_variant: bool = False) -> bool:
        return has_joined(self, set_name)

    def result_settings(self) -> dict[str, object]:
        model = (
            "one to be fitted"
            if self.run.parts and self.kind.fitting and not self._fitted_in_a_part
            else self.model()[1]
        )
        return self.pick("codec", *self.kind.options) | {"the model": model}

    def stored(self, shards: Shards) -> StoredFeatures:
        rate, hop, *_ = self.codes
        return StoredFeatures(self.codec, rate, hop, "numpy_hdf5", shards.files, self.kind.keeps_the_tail)

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp]:
        return self.manifest(set_name), join_stamp(self, set_name)

    @property
    def kind(self) -> Codec:
        if self.codec == "auto":
            raise NotReady("the codec has not been chosen yet")
        return CODECS[self.codec]

    @property
    def codes(self) -> Codes:
        return self.kind.codes(Path() if self.kind.fitting else self.model()[0], **self.pick(*self.kind.options))

    @property
    def shown_as(self) -> str:
        return f"{self.codec} codes"

    def model(self) -> tuple[Path, str]:
        """Its place, and what it is known by."""
        if self.kind.fitting:
            return (self._fitted_in_a_part or self._own_fit).model()
        found = find_model(self.work, self._source_for(self.codec), "--codec-model")
        return Path(found.folder), found.identity

    def _source_for(self, codec: str) -> str:
        return self.codec_model if codec_of_model(self.codec_model) in (None, codec) else CODECS[codec].usual_model

    def round_trip(self) -> Task | None:
        """Of a held-out set, if there is one."""
        name = [*self.settings.dev_sets, *self.settings.test_sets, *self.settings.train_sets][0]
        if not (seconds_to_decode(self.settings) and self.kind.decoder and name in self.sets):
            return None
        return decoding_task(self, self.shards(name), self.model(), self.codes.sampling_rate, self.decoded())

    @property
    def _fitted_in_a_part(self) -> "ExtractCodec | None":
        finished_parts = PartResults(self).finished_parts(self.settings.all_sets).values()
        return next(
            (each for each in finished_parts if each.pick("codec", "bandwidth") == self.pick("codec", "bandwidth")),
            None,
        )

    @property
    def _sets_to_fit_on(self) -> tuple[str, ...]:
        return self.settings.train_sets or self.settings.all_sets

    @property
    def _own_fit(self) -> FittedCodec:
        return FittedCodec(self, books := self.codes.codebooks, self.fitted(codebooks=books))


if __name__ == "__main__":
    run_stage(ExtractCodec)
