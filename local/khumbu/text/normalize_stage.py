"""Stage 2: normalise each set's text."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from khumbu.corpora.manifests_stage import ManifestsStage
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.settings.stages import STAGES
from khumbu.text import released
from khumbu.text.normalize import LANGUAGE_RULES, in_order
from khumbu.text.profile import default_language, language_setting, takes_english_for_granted

_TOKENS_NAMED = 5


class NormalizeStage(Stage):
    info = STAGES["normalize"]

    def needs(self) -> list[Stage]:
        return [ManifestsStage(self.run, self.sets)]

    def modules(self) -> tuple[str, ...]:
        numbers = ("icu4py", "num2words", "py3langid") if "numbers" in self.settings.text_rules else ()
        return ("langcodes", "regex", *numbers)

    def prepare(self) -> list[str]:
        default_language(self.settings)
        return []

    def steps(self) -> Iterator[Step]:
        self._findings = []
        yield Step(tasks := [self._task(name) for name in self.sets], on_driver=True)
        unspelt = sum((Counter(dict(self.stamps.of(task).facts.get("unspelt", ()))) for task in tasks), Counter[str]())
        if unspelt:
            commonest = ", ".join(repr(token) for token, _ in unspelt.most_common(_TOKENS_NAMED))
            self._findings.append(f"the commonest tokens that could not be spelt: {commonest}")

    def _task(self, name: str) -> Task:
        manifests = self.stamps.get("manifests", f"{self.key(name)}/manifests")
        task = self.task(
            self.key(name),
            name,
            "khumbu.text.normalizing:normalize_set",
            settings={"text_rules": in_order(self.settings.text_rules)},
            inputs={"the supervisions": manifests.outputs[self.work.relative(self.work.supervisions(name))].checksum},
            params={"set": name, "taken": manifests.given, "assumes_english": takes_english_for_granted(self.settings)},
            seconds=manifests.given.seconds,
        )
        if LANGUAGE_RULES.isdisjoint(self.settings.text_rules):
            return task
        settings = task.settings | language_setting(default_language(self.settings))
        today = msgspec.structs.replace(
            task, settings=settings, version=2, news="numbers and case now follow each utterance's language"
        )
        stands = released.as_released(self, today, lambda: released.text_was_right(self, name)) is not today
        return task if stands and not self.stale_tasks(Step([task])) else today


def sets_with_text(stage: Stage, sets: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in sets if stage.stamps.get("normalize", stage.key(name)).facts.get("has_text"))
