"""Stage 6's tasks for the BPE and character vocabularies."""

import itertools
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from khumbu.corpora.withdrawn import Withdrawn
from khumbu.digests import digest, file_state
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Task
from khumbu.files import WITHDRAWN
from khumbu.table.held_out import with_held_out
from khumbu.text.normalize import in_order
from khumbu.text.profile import Text, profile_of, text_of
from khumbu.text.symbols import SPECIAL_TOKENS
from khumbu.tokens.vocabulary import make_bpe_model, make_char_tokens

_USUAL_SIZE = 500


def vocabulary_size(stage: Stage) -> int:
    """Unasked: 500, or the multiple of it that leaves room beside an alphabet such as Chinese's."""
    if stage.settings.vocab_size:
        return int(stage.settings.vocab_size)
    needed = len(profile_of(stage, stage.settings.train_sets).alphabet) + len(SPECIAL_TOKENS)
    sizes = (size for size in itertools.count(_USUAL_SIZE, _USUAL_SIZE) if size >= needed)
    return next(size for size in sizes if size >= 1.25 * needed + 100 or stage.stamps.find("tokens", f"bpe_{size}"))


class VocabularyPlan:
    def __init__(self, stage: Stage, sets: tuple[str, ...]) -> None:
        self._stage, self._settings, self.sets = stage, stage.settings, sorted(sets)

    def char(self, folder: Path) -> Task:
        return self._stage.task("char", "char", make_char_tokens, **self._fields(folder))

    def bpe(self, folder: Path) -> Task:
        stage, size, words = self._stage, vocabulary_size(self._stage), self._settings.word_list
        if words and not words.is_file():
            raise NotReady(f"--word-list {words} is missing")
        fields = self._fields(folder)
        fields["settings"] |= {"vocab_size": size} | stage.pick("seed")
        fields["inputs"] |= {"word_list": file_state(words)} if words else {}
        fields["params"]["word_list"] = str(words or "")
        fields["inputs"] |= Withdrawn.read(WITHDRAWN(stage.work)).state
        news = "a kept model is now checked against dev and test, and against its size"
        task = stage.task(f"bpe_{size}", "bpe", make_bpe_model, version=3, news=news, **fields)
        digests = {name: text.digest for name, text in self._texts().items()}
        return with_held_out(
            stage, task, lambda name: digests.get(name, ""), lambda stamp: bool(stamp.facts.get("kept"))
        )

    def describe(self, kind: str, task: Task) -> None:
        stamp = self._stage.stamps.of(task)
        facts, note, news = stamp.facts, self._stage.note, partial(self._stage.detail, news_of=stamp)
        if "pieces" in facts and (pieces := facts["pieces"]) != (size := task.settings["vocab_size"]):
            news(
                f"the model has {pieces} BPE pieces, not {size}, because the text is short"
                if pieces < size
                else f"the BPE model has {pieces} pieces, not {size}, so as to hold every character"
            )
        if facts.get("kept"):
            note("the BPE model was kept, though the text has changed; --force refits it")
        if earlier := facts.get("earlier_folder"):
            why = f", since {facts['refitted']}" if facts.get("refitted") else ""
            news(f"the BPE model was fitted again{why}. Models that were trained with the earlier one need {earlier}")
        if facts.get("renumbered"):
            news(f"the {kind} table was started afresh, so its ids differ from the earlier one's")

    def _texts(self) -> dict[str, Text]:
        found = {}
        for name in self._settings.all_sets:
            with suppress(NotReady):
                found[name] = text_of(self._stage, name)
        return found

    def _fields(self, folder: Path) -> dict[str, Any]:
        texts = {name: self._stage.work.relative(text.path) for name, text in self._texts().items()}
        return {
            "settings": {"text_rules": in_order(self._settings.text_rules)},
            "inputs": {"training_text": digest([text_of(self._stage, name).digest for name in self.sets])},
            "params": {"sets": self.sets, "texts": texts, "folder": folder},
        }
