#!/usr/bin/env python3
"""Stage 5: encode each cut, speed copies aside, with a codec into data/codec/."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from khumbu import Call, ColumnStage, Computation, Framing, Output, Stage, Step, option, run_stage, stage
from khumbu.codecs.round_trip_plan import decoding_task, seconds_to_decode
from khumbu.codecs.table import CODECS, USUAL_BANDWIDTH, USUAL_MODEL, Codec, Codes, codec_of_model
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Task
from khumbu.errors import Unavailable, UserError
from khumbu.models.folder import model_source
from khumbu.models.records import fetch_model, find_model
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.table.calls import OwnModel, own_model
from khumbu.table.sample import fitting_steps
from khumbu.table.shards import Shards
from khumbu.table.table import Table

_FALLBACK, _FITTED_UTTERANCES = "mel_vq", 300


@stage(5, "codec")
class ExtractCodec(ColumnStage):
    """tokens of EnCodec, Mimi, DAC or mel_vq"""

    manifest = Output("data/codec/{prefix}_cuts_{set}.jsonl.gz", "the cuts, with their codes as features")
    archives = Output("data/codec/{prefix}_{codec}_{set}")
    fitted = Output("exp/codec/{codec}_cb{codebooks}.npz", "a codec that is fitted to the corpus")
    decoded = Output("exp/codec/round_trip", "some cuts' codes as audio again")
    sections, speeds, column_name = (sections.CODEBOOKS,), "originals", "codes"

    codec: str = option(
        "encodec",
        "the codec; auto takes that of --codec-model if the model is available, and otherwise mel_vq",
        v.Choice(*CODECS, "auto"),
    )
    codec_model: str = option(
        USUAL_MODEL, "a hub name, a folder, or EnCodec's .th file; Mimi and DAC have their own defaults", model_source
    )
    codec_codebooks: int = option(8, "the number of codebooks, for Mimi and DAC", v.integer(1, 64))
    codec_engine: str = option(
        "khumbu", "whether khumbu's code or the encodec package runs EnCodec", v.Choice("khumbu", "encodec")
    )
    bandwidth: float = option(
        USUAL_BANDWIDTH,
        "the bit rate of EnCodec or mel_vq, in kbit/s; 6 gives 8 codebooks",
        v.Choice(1.5, 3.0, 6.0, 12.0, 24.0),
    )
    round_trip_seconds: float | None = option(
        None,
        "seconds of codes to decode back into audio for the report; by default 180, or 0 for EnCodec",
        v.number(0, 1e5),
    )
    also_takes = ("shuffle",)
    alike, feeds_trainers = ("codec", "codec_model", "codec_codebooks", "bandwidth"), True

    def computation(self) -> Computation:
        (model, identity), options, (rate, hop, *_) = self.model(), self.pick(*self.kind.options), self.codes
        return Computation(
            self._own.call() if self._own else Call.to(self.kind.load, model=model, **options),
            settings=self.pick("codec") | options,
            inputs={"codec_model": identity},
            frames=Framing(self.codec, rate, hop, to_whole_frames=self.kind.keeps_the_tail),
            takes_a_gpu="never" if self.kind.fit else "if there is one",
            gigabytes=1 if self.kind.keeps_the_tail else 0.7,
            is_codes=True,
        )

    def steps(self) -> Iterator[Step]:
        if self.kind.fit and not self._fitted_in_a_part:
            books = self.codes.codebooks
            fitting = Computation(self.kind.fit, {"num_codebooks": books} | self.pick("seed"), takes_a_gpu="never")
            yield from fitting_steps(
                self, self._fit, self.codec, _FITTED_UTTERANCES, fitting, self.fitted(codebooks=books)
            )
        yield from super().steps()
        decoding = self.round_trip()
        is_stale = not decoding and self.sets == self.settings.all_sets and self.stamps.find("codec", "round_trip")
        yield Step([decoding] if decoding else [], gigabytes=2, withdrawn=("round_trip",) if is_stale else ())
        if self.kind.caveat:
            self.note(f"these are {self.shown_as}: {self.kind.caveat}")

    def needs(self) -> list[Stage]:
        fitted_on = self.settings.train_sets or self.settings.all_sets
        return [self.earlier("cuts", self.sets + (fitted_on if self.codec == "auto" or self.kind.fit else ()))]

    def idle_options(self) -> dict[str, str]:
        own = CODECS.get(self.codec)
        names = {"bandwidth", "codec_codebooks", "codec_engine"} - {*own.options} if own else set()
        return dict.fromkeys(names, f"it is not for {self.codec}")

    def settings_used(self) -> dict[str, str]:
        return {"codec_model": self._source_for(self.codec)} if self.codec in CODECS else {}

    def packages(self) -> tuple[str, ...]:
        return ("soundfile", "soxr", "h5py", "numba", *self.kind.packages)

    def prepare(self) -> list[str]:
        if self._own:
            return self._own.prepare()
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
        self.part_results.check(self.sets)
        return []

    def shards_of_copies(self, stage: Stage, cuts: Table) -> Shards:
        """For a later stage that needs the codes of the speed copies too."""
        archives = self.work.interim_folder(stage.info.name) / "codes" / self.key(cuts.name)
        computation = replace(self.computation(), params={"only_copies": True})
        return Shards(stage, cuts, computation, archives=archives, variant="codes")

    def join_settings(self) -> dict[str, Any]:
        return self.pick("codec")

    def result_settings(self) -> dict[str, object]:
        is_unfitted = self.run.parts and self.kind.fit and not self._fitted_in_a_part
        return self.pick("codec", *self.kind.options) | {
            "the model": "one to be fitted" if is_unfitted else self.model()[1]
        }

    @property
    def _own(self) -> OwnModel | None:
        return own_model(self, "codec", self.codec)

    @property
    def kind(self) -> Codec:
        if own := self._own:
            return Codec(lambda _: Codes(own.rate, own.hop, *own.shape), "", (), (), keeps_the_tail=True)
        if self.codec not in CODECS:
            raise NotReady(
                "the codec has not been chosen yet" if self.codec == "auto" else f"this recipe has no {self.codec}"
            )
        return CODECS[self.codec]

    @property
    def codes(self) -> Codes:
        return self.kind.codes(Path() if self.kind.fit else self.model()[0], **self.pick(*self.kind.options))

    @property
    def shown_as(self) -> str:  # type: ignore[override]
        return f"{self.codec} codes"

    def model(self) -> tuple[Path, str]:
        """Its place, and what it is known by."""
        if self._own:
            return Path(), self._own.identity
        if part := self._fitted_in_a_part if self.kind.fit else None:
            return part.model()
        if self.kind.fit:
            return self.fitted(codebooks=self.codes.codebooks), self.stamps.get("codec", f"{self._fit}/model").digest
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
        finished_parts = self.part_results.finished_parts(self.settings.all_sets).values()
        return next(
            (each for each in finished_parts if each.pick("codec", "bandwidth") == self.pick("codec", "bandwidth")),
            None,
        )

    @property
    def _fit(self) -> str:
        return f"{self.codec}_cb{self.codes.codebooks}"


if __name__ == "__main__":
    run_stage(ExtractCodec)
