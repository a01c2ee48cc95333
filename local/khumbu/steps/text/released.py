"""Which text results of version 0.1.0 stand. It took all text for English, and cut some phones in two."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from khumbu.engine.stage import Stage
from khumbu.engine.task import Task
from khumbu.manifests import Supervision
from khumbu.settings.values import show
from khumbu.steps.files import NORMALIZED
from khumbu.steps.text.profile import default_language, profile_of, takes_english_for_granted
from khumbu.storage import jsonl
from khumbu.text.identify import EnglishCheck
from khumbu.text.languages import CHINESE, ENGLISH, is_stated, language_named, language_or_unknown
from khumbu.text.normalize import normalizer
from khumbu.text.numbers import spell_for_phonemes
from khumbu.text.pinyin import is_traditional
from khumbu.text.scripts import foreign_words

_VERSION = 1


def as_released(stage: Stage, task: Task, was_right: Callable[[], bool]) -> Task:
    """The task as that version knew it, if it did it and was right. Results of later versions are never read here."""
    stamp = stage.stamps.find(task.stage, task.name)
    if not stamp or stamp.version != _VERSION:
        return task
    if stamp.inputs != task.inputs or any(
        show(stamp.settings.get(n)) != show(task.settings.get(n)) for n in stamp.settings
    ):
        return task
    if (key := (__name__, task.stage, task.group or task.name)) not in stage.run.memory:
        stage.run.memory[key] = was_right()
    return task.replace(version=_VERSION) if stage.run.memory[key] else task


def text_was_right(stage: Stage, set_name: str) -> bool:
    default = default_language(stage.settings)
    normalizer_of = cache(lambda own: normalizer(stage.settings.text_rules, language_or_unknown(own, default)))
    return _is_english_if_so_taken(stage, set_name) and all(
        normalizer_of(each.language)((each.custom or {}).get("original_text") or each.text or "") == each.text
        for each in _with_text(stage, set_name)
    )


def phonemes_were_right(stage: Stage, set_name: str) -> bool:
    """Judged by the symbols where they tell, as they do in any set of some size."""
    join, default = stage.stamps.find("tokens", f"{stage.key(set_name)}/manifest"), default_language(stage.settings)
    if not join:
        return False
    symbols = join.facts["symbols"]
    if stage.settings.text_extractor != "espeak":
        is_unread = any(
            s.isdigit() or unicodedata.category(s[0]) in ("Sc", "Lo") or foreign_words(s, ENGLISH) for s in symbols
        )
        profile = profile_of(stage, [set_name])
        is_chinese = {each.code for each in profile.spoken(default)} == {CHINESE.code}
        return is_chinese and not is_unread and not is_traditional("".join(profile.alphabet))
    voice = language_named(join.settings["language"])
    if voice.code != "en" or any(unicodedata.category(symbol[0]) == "Mn" or symbol in ("ʲ", "-") for symbol in symbols):
        return False
    return _is_english_if_so_taken(stage, set_name) and all(
        language_or_unknown(each.language, default) == voice
        and spell_for_phonemes(text := each.spoken_text or "", voice) == text
        and not foreign_words(text, voice)
        for each in _with_text(stage, set_name)
    )


def pieces_were_right(folder: Path) -> bool:
    """Its BPE models put text through NFKC, and took a half-space for a space."""
    words = folder / "words.txt"
    text = words.read_text(encoding="utf-8", errors="replace") if words.is_file() else ""
    return text.isascii() or (
        unicodedata.is_normalized("NFKC", text) and all(unicodedata.category(each) != "Cf" for each in set(text))
    )


def _with_text(stage: Stage, set_name: str) -> Iterator[Supervision]:
    path = NORMALIZED(stage.work, set_name)
    return (each for each in (jsonl.read(path, Supervision) if path.is_file() else ()) if each.text)


def _is_english_if_so_taken(stage: Stage, set_name: str) -> bool:
    check = EnglishCheck()
    for each in _with_text(stage, set_name) if takes_english_for_granted(stage.settings) else ():
        if not is_stated(each.language):
            check.add(each.text or "")
    return not check.other_language()
