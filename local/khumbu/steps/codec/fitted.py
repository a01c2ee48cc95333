"""A codec that is fitted to a sample of the corpus."""

from collections.abc import Iterator
from pathlib import Path

from khumbu.codecs.table import CODECS
from khumbu.deferred import on_first_use
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step
from khumbu.steps.sample import DRAW, Sample, sample_task

with on_first_use():
    from khumbu.steps.fitting import sampled_frames

_UTTERANCES, _FRAMES = 300, 60_000


class FittedCodec:
    def __init__(self, stage: Stage, codebooks: int, model: Path) -> None:
        self._stage, self._codebooks, self._model = stage, codebooks, model
        self._group = f"{stage.settings.codec}_cb{codebooks}"

    def model(self) -> tuple[Path, str]:
        return self._model, self._stage.stamps.get(self._stage.info.name, f"{self._group}/model").digest

    def steps(self, sets: tuple[str, ...]) -> Iterator[Step]:
        stage, codec = self._stage, self._stage.settings.codec
        earlier = stage.stamps.find(stage.info.name, f"{self._group}/model")
        sampling = {"num_utts": _UTTERANCES} | stage.pick("seed")
        drawing = sample_task(stage, f"{self._group}/sample", sets, sampling, [earlier])
        yield Step([drawing], on_driver=True)
        sample = Sample.of(stage.stamps.of(drawing))
        fitting = stage.lasting_task(
            f"{self._group}/model",
            codec,
            fit_codec,
            settings={"num_codebooks": self._codebooks} | stage.pick("seed"),
            inputs={DRAW: sample.draw},
            params={"sample": sample, "codec": codec, "model": self._model},
        )
        yield Step([fitting])


def fit_codec(job: Job) -> None:
    fitting = CODECS[job.param("codec", str)].fitting
    assert fitting
    frames = sampled_frames(job, fitting.frames(), _FRAMES)
    fitting.fit(frames, model=job.output(job.path("model")), **job.settings)
    job.facts["frames"] = len(frames)
