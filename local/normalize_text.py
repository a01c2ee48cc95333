#!/usr/bin/env python3
"""Stage 2: apply --text-rules, and write supervisions into data/normalized/.

A text that changes keeps its original in custom.original_text.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from khumbu import Stage, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.deferred import on_first_use
from khumbu.engine.task import Task
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.steps import files
from khumbu.steps.text import released
from khumbu.steps.text.profile import default_language, language_setting, takes_english_for_granted
from khumbu.text.normalize import LANGUAGE_RULES, RULES, in_order

with on_first_use():
    from khumbu.steps.text.normalizing import normalize_set

_TOKENS_NAMED = 5


@stage(2, "normalize")
class Normalize(Stage):
    """normalise the text"""

    reads = ("manifests",)
    supervisions = files.NORMALIZED
    sections = (sections.UNSPELT,)

    text_rules: tuple[str, ...] = option(("unicode", "quotes"), "the rules; empty for none", v.ListOf(v.Choice(*RULES)))
    language: str | None = option(
        None, "of utterances that name none, such as fr, pt-BR or German; by default English, or Chinese with pypinyin"
    )
    alike = ("text_rules", "language")
    also_takes = ("text_extractor",)

    def packages(self) -> tuple[str, ...]:
        return (
            "langcodes",
            "regex",
            *(("icu4py", "num2words", "py3langid", "pymorphy3") if "numbers" in self.text_rules else ()),
        )

    def prepare(self) -> list[str]:
        default_language(self.settings)
        return []

    def steps(self) -> Iterator[Step]:
        yield Step(tasks := [self._task(name) for name in self.sets], on_driver=True)
        unspelt = sum((Counter(dict(self.stamps.of(task).facts.get("unspelt", ()))) for task in tasks), Counter[str]())
        if commonest := ", ".join(repr(token) for token, _ in unspelt.most_common(_TOKENS_NAMED)):
            self.note(f"the commonest tokens that could not be spelt: {commonest}")

    def _task(self, name: str) -> Task:
        manifests = self.stamps.get("manifests", f"{self.key(name)}/manifests")
        task = self.task(
            self.key(name),
            name,
            normalize_set,
            settings={"text_rules": in_order(self.text_rules)},
            inputs={
                "supervisions": manifests.outputs[self.work.relative(files.SUPERVISIONS(self.work, name))].checksum
            },
            params={"set": name, "taken": manifests.given, "assumes_english": takes_english_for_granted(self.settings)},
            seconds=manifests.given.seconds,
        )
        has_language = not LANGUAGE_RULES.isdisjoint(self.text_rules)
        settings = task.settings | (language_setting(default_language(self.settings)) if has_language else {})
        # Only the rules that have changed have a later version.
        version = 3 if {"numbers", "punctuation"} & set(self.text_rules) else 1 + has_language
        today = task.replace(settings=settings, version=version)
        found = released.as_released(self, today, partial(released.fault_of_text, self, name))
        # The first version had no language among its settings.
        return task if found.version == 1 and not self.stale_tasks(Step([task])) else found


if __name__ == "__main__":
    run_stage(Normalize)
