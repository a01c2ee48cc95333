"""Stage 2: normalise each set's text."""

from collections.abc import Callable, Iterator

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
    name, rules = job.param("set", str), job.settings["text_rules"]
    # Tags come first, and are counted as they go.
    has_tags, normalize = "gigaspeech" in rules, normalizer(rule for rule in rules if rule != "gigaspeech")
    with (
        Accounts(job, name, job.param("taken", Amount)) as accounts,
        jsonl.Writer(job.output(job.work.normalized(name))) as writer,
    ):
        for batch in jsonl.read_batches(job.work.supervisions(name), Supervision):
            kept = _normalized(batch, normalize, has_tags, accounts)
            accounts.counts.kept.add_all([supervision.duration for supervision in kept])
            writer.write_all(kept)
            if any(supervision.text for supervision in kept):
                job.facts["has_text"] = True
            job.advance(sum([supervision.duration for supervision in batch]))


def _normalized(
    batch: list[Supervision], normalize: Callable[[str], str], has_tags: bool, accounts: Accounts
) -> list[Supervision]:
    kept, all_tags = [], 0
    for supervision in batch:
        if (text := (original := supervision.text)) is not None:
            if has_tags and "<" in text:
                text, tags = PUNCTUATION_TAG.subn(" ", text)
                if "<" in text and GARBAGE_TAG.search(text):
                    accounts.drop(supervision.duration, "garbage tags")
                    continue
                all_tags += tags
            if not (text := normalize(text)):
                accounts.drop(supervision.duration, "no text is left")
                continue
            if text != original:
                supervision.text, supervision.custom = text, {**(supervision.custom or {}), "original_text": original}
            if supervision.custom and isinstance(spoken := supervision.custom.get("normalized_text"), str):
                supervision.custom["normalized_text"] = normalize(spoken)
        kept.append(supervision)
    if all_tags:
        accounts.note("punctuation tags stripped", all_tags)
    return kept


def sets_with_text(stage: Stage, sets: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in sets if stage.stamps.get("normalize", stage.key(name)).facts.get("has_text"))
