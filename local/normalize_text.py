#!/usr/bin/env python3
"""Stage 2: apply --text-rules, and write supervisions into data/normalized/.

A text that changes keeps its original in custom.original_text.
"""

from collections import Counter
from collections.abc import Iterator

from khumbu import Stage, Step, files, option, stage
from khumbu.cli.main import run_stage
from khumbu.engine.sections import SectionTask, sections_of, step_in_sections
from khumbu.engine.task import Task
from khumbu.report import sections
from khumbu.settings import values as v
from khumbu.text.normalize import LANGUAGE_RULES, RULES
from khumbu.text.profile import default_language, takes_english_for_granted, text_settings

_TOKENS_NAMED = 5


@stage(2, "normalize")
class Normalize(Stage):
    """normalise the text"""

    reads = ("manifests",)
    supervisions = files.NORMALIZED
    sections = (sections.UNSPELT,)

    text_rules: tuple[str, ...] = option(
        ("unicode", "quotes"), "the rules that normalise the text; empty for none", v.ListOf(v.Choice(*RULES))
    )
    language: str | None = option(
        None,
        "the language of utterances that state none, such as fr or pt-BR; by default English (Chinese with pypinyin)",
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
        yield step_in_sections(self, tasks := [self._task(name) for name in self.sets], self._sections)
        unspelt = sum((Counter(dict(self.stamps.of(task).facts.get("unspelt", ()))) for task in tasks), Counter[str]())
        if commonest := ", ".join(repr(token) for token, _ in unspelt.most_common(_TOKENS_NAMED)):
            self.note(f"the commonest tokens that could not be spelt: {commonest}")

    def _task(self, name: str) -> Task:
        manifests = self.stamps.get("manifests", f"{self.key(name)}/manifests")
        has_language = not LANGUAGE_RULES.isdisjoint(self.text_rules)
        assumes_english, settings = takes_english_for_granted(self.settings), text_settings(self.settings)
        # Stating that it is English takes back the utterances that were rejected for looking like another language.
        earlier = self.stamps.find(self.info.name, self.key(name))
        has_rejected = earlier and ((earlier.counts and earlier.counts.reject_rate) or "language" in earlier.settings)
        if has_rejected and "numbers" in self.text_rules and not assumes_english:
            settings.setdefault("language", "en")
        return self.task(
            self.key(name),
            name,
            "khumbu.text.normalizing:normalize_set",
            settings=settings,
            version=3 if {"numbers", "punctuation"} & set(self.text_rules) else 1 + has_language,  # as each has changed
            inputs={
                "supervisions": manifests.outputs[self.work.relative(files.SUPERVISIONS(self.work, name))].checksum
            },
            params={"set": name, "taken": manifests.given, "assumes_english": assumes_english},
            seconds=manifests.given.seconds,
        )

    def _sections(self, task: Task) -> list[list[SectionTask]]:
        """Stage 1 has marked them."""
        name, tasks = self.work.relative(files.SUPERVISIONS(self.work, task.label)), []
        for section in sections_of(self.stamps.get("manifests", f"{task.name}/manifests")):
            source, extent = (
                (section.ranges[name].checksum, task.params["assumes_english"]),
                section.ranges[name].extent,
            )
            tasks.append(SectionTask.of(task, source, task.params | {"extent": extent}, section.counts.kept))
        return [tasks] if tasks else []


if __name__ == "__main__":
    run_stage(Normalize)
