"""Stage 2: normalise each set's text."""

from collections.abc import Iterator

from khumbu.corpora.manifests_stage import ManifestsStage
from khumbu.engine.accounts import Accounts
from khumbu.engine.counts import Amount
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.manifests import Supervision
from khumbu.settings.stages import STAGES
from khumbu.storage import jsonl
from khumbu.text.gigaspeech import GARBAGE_TAG, PUNCTUATION_TAG
from khumbu.text.normalize import in_order, normalizer


class NormalizeStage(Stage):
    info = STAGES["normalize"]

    def needs(self) -> list[Stage]:
        return [ManifestsStage(self.run, self.sets)]

    def modules(self) -> tuple[str, ...]:
        return ("num2words",) if "numbers" in self.settings.text_rules else ()

    def steps(self) -> Iterator[Step]:
        yield Step([self._task(name) for name in self.sets], on_driver=True)

    def _task(self, name: str) -> Task:
        manifests = self.stamps.get("manifests", f"{self.key(name)}/manifests")
        return self.task(
            self.key(name),
            name,
            "khumbu.text.normalize_stage:normalize_set",
            settings={"text_rules": in_order(self.settings.text_rules)},
            inputs={"the supervisions": manifests.outputs[self.work.relative(self.work.supervisions(name))].checksum},
            params={"set": name, "taken": manifests.given},
            seconds=manifests.given.seconds,
        )


def normalize_set(job: Job) -> None:
    name, normalize = job.param("set", str), normalizer(job.settings["text_rules"])
    has_tags = "gigaspeech" in job.settings["text_rules"]
    with (
        Accounts(job, name, job.param("taken", Amount)) as accounts,
        jsonl.Writer(job.output(job.work.normalized(name))) as writer,
    ):
        for supervision in jsonl.read(job.work.supervisions(name), Supervision):
            job.advance(supervision.duration)
            if (original := supervision.text) is not None:
                if has_tags and GARBAGE_TAG.search(original):
                    accounts.drop(supervision.duration, "garbage tags")
                    continue
                if has_tags and (tags := len(PUNCTUATION_TAG.findall(original))):
                    accounts.note("punctuation tags stripped", tags)
                supervision.text = normalize(original)
                if not supervision.text:
                    accounts.drop(supervision.duration, "no text is left")
                    continue
                job.facts["has_text"] = True
                if supervision.text != original:
                    supervision.custom = (supervision.custom or {}) | {"original_text": original}
            accounts.keep(supervision.duration)
            writer.write(supervision)


def sets_with_text(stage: Stage, sets: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in sets if stage.stamps.get("normalize", stage.key(name)).facts.get("has_text"))
