"""What stage 5 plans beside encoding: which codec and model it takes, and which codes it decodes again."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

from khumbu.codecs.table import CODECS, Codec, Codes, codec_of_model
from khumbu.digests import digest, rank
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import Output
from khumbu.errors import Unavailable, UserError
from khumbu.models.records import fetch_model, find_model
from khumbu.settings.common import Settings
from khumbu.table.calls import OwnModel, own_model
from khumbu.table.sample import fitting_steps
from khumbu.table.shards import Computation, Shards
from khumbu.table.stage import ColumnStage
from khumbu.table.table import Table

_FALLBACK = "mel_vq"
_USUAL_DECODED_SECONDS, _MOST_DECODED_SHARDS = 180.0, 50


def seconds_to_decode(given: Settings) -> float:
    if given.round_trip_seconds is not None:
        return float(given.round_trip_seconds)
    return 0.0 if given.codec == "encodec" else _USUAL_DECODED_SECONDS


class CodecStage(ColumnStage):
    fitted: ClassVar[Output]
    decoded: ClassVar[Output]

    def needs(self) -> list[Stage]:
        fitted_on = self.settings.train_sets or self.settings.all_sets
        return [self.earlier("cuts", self.sets + (fitted_on if self.settings.codec == "auto" or self.kind.fit else ()))]

    def idle_options(self) -> dict[str, str]:
        own = CODECS.get(self.settings.codec)
        names = {"bandwidth", "codec_codebooks", "codec_engine"} - {*own.options} if own else set()
        return dict.fromkeys(names, f"it is not for {self.settings.codec}")

    def settings_used(self) -> dict[str, str]:
        return {"codec_model": self._source_for(self.settings.codec)} if self.settings.codec in CODECS else {}

    def packages(self) -> tuple[str, ...]:
        return ("soundfile", "soxr", "h5py", "numba", *self.kind.packages)

    def prepare(self) -> list[str]:
        if self.own_codec:
            return self.own_codec.prepare()
        name = (
            (codec_of_model(self.settings.codec_model) or "encodec")
            if self.settings.codec == "auto"
            else self.settings.codec
        )
        if "codec_codebooks" in self.run.configuration.chosen and "codec_codebooks" not in CODECS[name].options:
            raise UserError(
                f"--codec-codebooks is for mimi and dac. {name} takes --bandwidth, at which 6 is 8 codebooks."
            )
        if check := CODECS[name].check:
            try:
                options = self.pick(*CODECS[name].options)
                fetch_model(self.work, self._source_for(name), "--codec-model", lambda model: check(model, **options))
            except Unavailable as error:
                if self.settings.codec != "auto":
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
    def own_codec(self) -> OwnModel | None:
        """The recipe's codec, if --codec names one."""
        return own_model(self, "codec", self.settings.codec)

    @property
    def kind(self) -> Codec:
        if own := self.own_codec:
            return Codec(lambda _: Codes(own.rate, own.hop, *own.shape), "", (), (), keeps_the_tail=True)
        if self.settings.codec not in CODECS:
            raise NotReady(
                "the codec has not been chosen yet"
                if self.settings.codec == "auto"
                else f"this recipe has no {self.settings.codec}"
            )
        return CODECS[self.settings.codec]

    @property
    def codes(self) -> Codes:
        return self.kind.codes(Path() if self.kind.fit else self.model()[0], **self.pick(*self.kind.options))

    @property
    def shown_as(self) -> str:  # type: ignore[override]
        return f"{self.settings.codec} codes"

    def model(self) -> tuple[Path, str]:
        """The model's path, and a digest of its files."""
        if self.own_codec:
            return Path(), self.own_codec.identity
        if part := self._fitted_in_a_part if self.kind.fit else None:
            return part.model()
        if self.kind.fit:
            return self.fitted(codebooks=self.codes.codebooks), self.stamps.get("codec", f"{self._fit}/model").digest
        found = find_model(self.work, self._source_for(self.settings.codec), "--codec-model")
        return Path(found.folder), found.identity

    def _source_for(self, codec: str) -> str:
        return (
            self.settings.codec_model
            if codec_of_model(self.settings.codec_model) in (None, codec)
            else CODECS[codec].usual_model
        )

    def fitting(self, how: Computation, utterances: int) -> Iterator[Step]:
        """The steps that fit the codec to a sample of the corpus, unless a part of it has that codec already."""
        if not self._fitted_in_a_part:
            file = self.fitted(codebooks=self.codes.codebooks)
            yield from fitting_steps(self, self._fit, self.settings.codec, utterances, how, file)

    def decoding(self) -> Step:
        task = self.round_trip()
        is_stale = not task and self.sets == self.settings.all_sets and self.stamps.find("codec", "round_trip")
        return Step([task] if task else [], gigabytes=2, withdrawn=("round_trip",) if is_stale else ())

    def round_trip(self) -> Task | None:
        """The task that decodes some codes again, those of a held-out set if there is one."""
        name = [*self.settings.dev_sets, *self.settings.test_sets, *self.settings.train_sets][0]
        if not ((seconds := seconds_to_decode(self.settings)) and self.kind.decoder and name in self.sets):
            return None
        shards, (model, identity) = self.shards(name), self.model()
        cuts = shards.cuts
        filled = [(shard, files) for shard, files in zip(cuts.shards, shards.files, strict=True) if cuts.bits(shard)]
        chosen = sorted(filled, key=lambda pair: rank(pair[0].name))[:_MOST_DECODED_SHARDS]
        sources = [(cuts.source(shard), files) for shard, files in chosen]
        return self.task(
            "round_trip",
            "round trip",
            "khumbu.codecs.round_trip:decode_sample",
            settings=self.pick("codec", *self.kind.options) | {"round_trip_seconds": seconds},
            inputs={
                "codec_model": identity,
                "cuts": digest([cuts.digest_of_all, [each.audio(copies=False) for each in cuts.shards]]),
            },
            params={"shards": sources, "model": str(model), "folder": self.decoded(), "rate": self.codes.sampling_rate},
            seconds=seconds,
        )

    @property
    def _fitted_in_a_part(self) -> Self | None:
        finished_parts = self.part_results.finished_parts(self.settings.all_sets).values()
        return next(
            (each for each in finished_parts if each.pick("codec", "bandwidth") == self.pick("codec", "bandwidth")),
            None,
        )

    @property
    def _fit(self) -> str:
        return f"{self.settings.codec}_cb{self.codes.codebooks}"
