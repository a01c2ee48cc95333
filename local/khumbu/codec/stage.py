"""Stage 5: audio tokens for every cut but the speed copies."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from khumbu.codec.encodec_config import EncodecConfig, read_encodec_config
from khumbu.cuts.sample import DRAW, Sample, sample_task
from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import CutsStage, order_settings
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step
from khumbu.errors import Unavailable, UserError
from khumbu.features.index import StoredFeatures
from khumbu.features.plan import SetPlan
from khumbu.models.store import Model, fetch_model, find_model
from khumbu.settings.stages import STAGES

# mel_vq keeps to EnCodec's frames and codebook counts, so either can stand in for the other.
MEL_VQ_RATE, MEL_VQ_HOP = 24000, 320
_MEL_VQ_UTTERANCES = 300
_FLAG = "--codec-model"


class CodecStage(Stage):
    info = STAGES["codec"]

    @property
    def _sets_to_fit_on(self) -> tuple[str, ...]:
        return self.settings.train_sets or self.settings.all_sets

    def needs(self) -> list[Stage]:
        fitting = () if self.settings.codec == "encodec" else self._sets_to_fit_on
        return [CutsStage(self.run, tuple(dict.fromkeys(self.sets + fitting)))]

    def modules(self) -> tuple[str, ...]:
        own = ("safetensors",) if self.settings.codec == "encodec" else ("scipy",)
        return ("soundfile", "soxr", "h5py", "numba", *own)

    def prepare(self) -> list[str]:
        settings = self.settings
        if settings.codec == "mel_vq":
            return []
        try:
            fetch_model(self.work, settings.codec_model, _FLAG, self._check_model)
        except Unavailable as error:
            if settings.codec != "auto":
                ways_on = "Give --codec-model FOLDER, or --codec mel_vq, or --skip-stages 5."
                raise Unavailable(f"{error} {ways_on}") from None
            self.run.configuration.choose(codec="mel_vq")
            return [f"codec: taking mel_vq, since {error}"]
        self.run.configuration.choose(codec="encodec")
        return []

    def _check_model(self, model: Path) -> None:
        read_encodec_config(model).num_codebooks(self.settings.bandwidth)
        if model.is_file():
            from khumbu.codec.weights import encodec_weights

            encodec_weights(model)
        if self.settings.codec_engine == "encodec" and not find_spec("encodec"):
            raise UserError("--codec-engine encodec needs that package: pip install --no-deps encodec einops")

    def model(self) -> Model:
        return find_model(self.work, self.settings.codec_model, _FLAG)

    def steps(self) -> Iterator[Step]:
        codec = self.settings.codec
        if codec == "auto":
            raise NotReady("EnCodec or mel_vq has not been chosen yet")
        if codec == "mel_vq":
            yield from self._fit_mel_vq()
        plans = [self.plan(name) for name in self.sets]
        yield Step([task for plan in plans for task in plan.tasks], uses_model=codec == "encodec", gigabytes=0.7)
        joins = [
            plan.join_task(
                "khumbu.features.index:join_features",
                self.pick("codec") | order_settings(self, plan.cuts.name),
                params={
                    "features": self.features(plan),
                    "manifest": self.work.relative(self.work.codec_cuts(plan.cuts.name)),
                },
            )
            for plan in plans
        ]
        yield Step(joins, on_driver=True)

    def plan(self, name: str) -> SetPlan:
        codec = self.settings.codec
        if codec == "encodec":
            model = self.model()
            path, identity = model.folder, model.identity
        else:
            path, identity = self._mel_vq_model, self.stamps.get(self.info.name, self._fit_name).digest
        return SetPlan(
            self,
            ShardedSet(self, name, copies=False),
            f"khumbu.codec.{codec}:encode_shard",
            self.pick("codec", "bandwidth", *["codec_engine"] * (codec == "encodec")),
            inputs={"the codec's model": identity},
            params={"model": path},
            archives=(self.work.codec_archives(codec, name), ".h5"),
        )

    def features(self, plan: SetPlan) -> StoredFeatures:
        rate, hop = MEL_VQ_RATE, MEL_VQ_HOP
        if self.settings.codec == "encodec":
            config = read_encodec_config(Path(plan.tasks[0].params["model"]))
            rate, hop = config.sampling_rate, config.hop
        return StoredFeatures(self.settings.codec, rate, hop, "numpy_hdf5", plan.files)

    def findings(self) -> list[str]:
        if self.settings.codec != "mel_vq":
            return []
        return ["codec: these are mel_vq codes: labels for pre-training, not EnCodec's, and not for synthesis"]

    @property
    def _num_codebooks(self) -> int:
        return EncodecConfig().num_codebooks(self.settings.bandwidth)

    @property
    def _fit_name(self) -> str:
        return f"mel_vq_cb{self._num_codebooks}/model"

    @property
    def _mel_vq_model(self) -> str:
        return self.work.relative(self.work.mel_vq_model(self._num_codebooks))

    def _fit_mel_vq(self) -> Iterator[Step]:
        drawing = sample_task(
            self,
            f"mel_vq_cb{self._num_codebooks}/sample",
            self._sets_to_fit_on,
            {"num_utts": _MEL_VQ_UTTERANCES} | self.pick("seed"),
            fits=[self.stamps.find(self.info.name, self._fit_name)],
        )
        yield Step([drawing], on_driver=True)
        sample = Sample.of(self.stamps.of(drawing))
        fitting = self.lasting_task(
            self._fit_name,
            "mel_vq",
            "khumbu.codec.mel_vq:fit",
            settings={"num_codebooks": self._num_codebooks} | self.pick("seed"),
            inputs={DRAW: sample.draw},
            params={"sample": sample, "model": self._mel_vq_model},
        )
        yield Step([fitting])
