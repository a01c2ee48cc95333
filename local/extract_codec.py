#!/usr/bin/env python3
"""Stage 5: encode each cut, speed copies aside, with a codec into data/codec/."""

from collections.abc import Iterator

from khumbu import Call, Computation, Framing, Output, Step, option, run_stage, stage
from khumbu.codecs.stage import CodecStage
from khumbu.codecs.table import CODECS, USUAL_BANDWIDTH, USUAL_MODEL
from khumbu.models.folder import model_source
from khumbu.report import sections
from khumbu.settings import values as v

FITTED_UTTERANCES = 300


@stage(5, "codec")
class ExtractCodec(CodecStage):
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
            self.own_codec.call() if self.own_codec else Call.to(self.kind.load, model=model, **options),
            settings=self.pick("codec") | options,
            inputs={"codec_model": identity},
            frames=Framing(self.codec, rate, hop, to_whole_frames=self.kind.keeps_the_tail),
            takes_a_gpu="never" if self.kind.fit else "if there is one",
            gigabytes=1 if self.kind.keeps_the_tail else 0.7,
            is_codes=True,
        )

    def steps(self) -> Iterator[Step]:
        if self.kind.fit:
            settings = {"num_codebooks": self.codes.codebooks} | self.pick("seed")
            yield from self.fitting(Computation(self.kind.fit, settings, takes_a_gpu="never"), FITTED_UTTERANCES)
        yield from self.computing(self.sets)
        yield from self.joining(self.sets)
        yield self.decoding()
        if self.kind.caveat:
            self.note(f"these are {self.shown_as}: {self.kind.caveat}")


if __name__ == "__main__":
    run_stage(ExtractCodec)
