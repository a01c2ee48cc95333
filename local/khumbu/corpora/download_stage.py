"""Stage 0: get the corpus, or check the folder that the user has."""

from collections.abc import Iterator

from khumbu.corpora.registry import corpus_of, corpus_params
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step
from khumbu.settings.stages import STAGES


class DownloadStage(Stage):
    info = STAGES["download"]

    def modules(self) -> tuple[str, ...]:
        return ("soundfile", "tqdm")

    def prepare(self) -> list[str]:
        if not self.settings.corpus_dir:
            corpus_of(self.run).check_can_get(self.sets, self)
        return []

    def steps(self) -> Iterator[Step]:
        corpus = corpus_of(self.run)
        made: dict[str, str] = {}
        if self.settings.corpus_dir:
            corpus.check_on_disk(self.sets)
        else:
            for step in corpus.getting_steps(self.sets, self):
                yield step
                made |= {task.label: self.stamps.of(task).digest for task in step.tasks}
        surveys = [
            self.task(
                self.key(name),
                name,
                "khumbu.corpora.survey:survey_set",
                inputs={"the corpus's folder": self.work.relative(corpus.folder), "the corpus": made.get(name, "")},
                params={"set": name} | corpus_params(self.run),
            )
            for name in self.sets
        ]
        yield Step(surveys, on_driver=True)

    def findings(self) -> list[str]:
        return [f"download: {notice}" for notice in corpus_of(self.run).notices()]
