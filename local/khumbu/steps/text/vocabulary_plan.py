"""Stage 6's tasks for the BPE and character vocabularies."""

import itertools
from pathlib import Path
from typing import Any

from khumbu.digests import digest, file_state
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Task
from khumbu.steps.corpus.reader import corpus_of, division_key
from khumbu.steps.corpus.released import division_as_released
from khumbu.steps.files import NORMALIZED
from khumbu.steps.text import released
from khumbu.steps.text.profile import profile_of
from khumbu.steps.text.vocabulary import make_bpe_model, make_char_tokens
from khumbu.text.normalize import in_order
from khumbu.text.symbols import SPECIAL_TOKENS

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
        held_out = (name for name in self._settings.all_sets if name not in self._settings.train_sets)
        fields = self._fields(folder)
        fields["settings"] |= {"vocab_size": size} | stage.pick("seed")
        fields["inputs"] |= {"word_list": file_state(words)} if words else {}
        fields["params"] |= {
            "held_out": [name for name in held_out if NORMALIZED(stage.work, name).is_file()],
            "word_list": str(words or ""),
            "division": self._division(),
            "division_as_released": division_as_released(stage.work, stage.stamps),
        }
        news = "its pieces did not give back the text"
        task = stage.task(f"bpe_{size}", "bpe", make_bpe_model, version=2, news=news, **fields)
        return released.as_released(stage, task, lambda: released.pieces_were_right(folder))

    def describe(self, kind: str, task: Task) -> None:
        facts, note = self._stage.stamps.of(task).facts, self._stage.note
        if "pieces" in facts and (pieces := facts["pieces"]) != (size := task.settings["vocab_size"]):
            note(
                f"the text supports {pieces} BPE pieces, not {size}"
                if pieces < size
                else f"the BPE model has {pieces} pieces, not {size}, so as to hold every character"
            )
        if facts.get("kept"):
            note("the BPE model was kept, though the text has changed; --force refits it")
        if facts.get("renumbered"):
            note(f"the {kind} table was started afresh, so its ids differ from the earlier one's")

    def _fields(self, folder: Path) -> dict[str, Any]:
        stage = self._stage
        text = digest([stage.stamps.get("normalize", stage.key(name)).digest for name in self.sets])
        rules = {"text_rules": in_order(self._settings.text_rules)}
        return {"settings": rules, "inputs": {"training_text": text}, "params": {"sets": self.sets, "folder": folder}}

    def _division(self) -> str:
        """What decides the held-out sets, if khumbu chooses any."""
        corpus = corpus_of(self._stage.run)
        holds_out = (division := corpus.division()) and any(each.fraction for each in division.quotas)
        return division_key(corpus.division_settings()) if holds_out else ""
