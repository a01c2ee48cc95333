"""The tasks of the scores speaker_embedding and speaker_match."""

from pathlib import Path

from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import Task
from khumbu.models.records import find_model
from khumbu.speakers.models import SPEAKER_MODEL
from khumbu.table.shards import Computation, Shards
from khumbu.table.table import Table


class SpeakerScores:
    """Each step needs the one before it: the embeddings, their sums by speaker, and the matches."""

    def __init__(self, stage: Stage, set_name: str, archives: Path) -> None:
        self._stage, self._cuts = stage, Table(stage, set_name, copies=False)
        model = find_model(stage.work, stage.settings.speaker_model, SPEAKER_MODEL)
        embedding = Computation(
            "khumbu.speakers.matching:embed_shard",
            inputs={"speaker_model": model.identity},
            params={"speaker_model": model.folder},
        )
        self.embeddings = Shards(stage, self._cuts, embedding, variant="embeddings", archives=archives)

    def sums(self) -> Task:
        stage, name = self._stage, f"matches/{self._stage.key(self._cuts.name)}/speakers"
        return stage.task(
            name,
            self._cuts.name,
            "khumbu.speakers.matching:sum_speakers",
            inputs={"cuts": self._cuts.digest, "shards": self.embeddings.digest},
            params={
                "shards": list(zip(self._cuts.sources, self.embeddings.files, strict=True)),
                "speakers": stage.work.interim_folder(stage.info.name) / f"{name}.npy",
            },
        )

    def matches(self) -> Shards:
        sums, files = self.sums(), self.embeddings.files
        facts = self._stage.stamps.of(sums).facts
        matching = Computation(
            "khumbu.speakers.matching:match_shard",
            inputs={"speakers": digest(sums.inputs)},
            params={"speakers": sums.params["speakers"], "scale": (facts["own"], facts["gap"])},
        )
        return Shards(
            self._stage,
            self._cuts,
            matching,
            variant="matches",
            of_shard=lambda place, _: ({}, {"embeddings": files[place]}),
            is_summed=True,
            choice="",
        )
