"""Which text results of earlier releases stand. Each check gives what is wrong with one, or nothing if it is right."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import Task
from khumbu.errors import Unreadable
from khumbu.manifests import Supervision
from khumbu.settings.values import show
from khumbu.steps.files import NORMALIZED
from khumbu.steps.text.profile import default_language, profile_of, takes_english_for_granted
from khumbu.storage import jsonl
from khumbu.storage.atomic import write_atomically
from khumbu.text.espeak_repairs import has_stray_digit
from khumbu.text.identify import EnglishCheck, other_language_of
from khumbu.text.languages import CHINESE, ENGLISH, Language, is_stated, language_named, language_or_unknown
from khumbu.text.normalize import normalizer
from khumbu.text.numbers import spell_for_phonemes
from khumbu.text.particles import particle_readings
from khumbu.text.pinyin import is_traditional, simplified
from khumbu.text.scripts import foreign_words
from khumbu.text.tags import TAG, UNKNOWN_TAG

_FIRST = 1  # the version that took all text for English, and cut some phones in two
_WITH_GENDERS = ("fr", "es", "it", "pt", "de", "ru")


def as_released(stage: Stage, task: Task, fault_of: Callable[[int], str]) -> Task:
    """The task as an earlier version knew it, if that did it and was right. `fault_of` takes that version."""
    stamp = stage.stamps.find(task.stage, task.name)
    if not stamp or not 0 < stamp.version < task.version or stamp.inputs != task.inputs:
        return task
    if any(show(stamp.settings.get(name)) != show(task.settings.get(name)) for name in stamp.settings):
        return task
    if (key := (__name__, task.stage, task.group or task.name, stamp.version)) not in stage.run.memory:
        stage.run.memory[key] = _remembered(stage, digest([key, task.settings]), lambda: fault_of(stamp.version))
    return task.replace(news=fault) if (fault := stage.run.memory[key]) else task.replace(version=stamp.version)


def _remembered(stage: Stage, key: str, find_fault: Callable[[], str]) -> str:
    """A check reads all the text, which an idle run must not."""
    stamps = (stage.stamps.find("manifests", f"{stage.key(name)}/manifests") for name in stage.settings.all_sets)
    texts = [[each and each.digest for each in stamps], stage.pick("text_rules", "language")]
    if (path := stage.work.root / "state/released" / digest([key, texts])).exists():
        return ""
    if not (fault := find_fault()) and not (stage.run.options.status or stage.run.options.dry_run):
        write_atomically(path, b"")
    return fault


def fault_of_text(stage: Stage, set_name: str, version: int) -> str:
    default = default_language(stage.settings)
    normalizer_of = cache(lambda own: normalizer(stage.settings.text_rules, language_or_unknown(own, default)))
    is_right = _is_english_if_so_taken(stage, set_name) and all(
        normalizer_of(each.language)((each.custom or {}).get("original_text") or each.text or "") == each.text
        for each in _with_text(stage, set_name)
    )
    if is_right:
        return ""
    languages = "numbers and case now follow each utterance's language, " if version == _FIRST else ""
    return f"{languages}numbers now agree with their nouns, and tags stay whole"


def fault_of_phonemes(stage: Stage, set_name: str, version: int) -> str:
    if version == _FIRST and not _were_whole_phones(stage, set_name):
        return "tokens are now whole phones, in each text's language"
    join, default = stage.stamps.find("tokens", f"{stage.key(set_name)}/manifest"), default_language(stage.settings)
    codes = {each.code for each in profile_of(stage, [set_name]).spoken(default)}
    if not join or any(has_stray_digit(symbol, codes) for symbol in join.facts["symbols"]):
        return "some of its phones had a digit"
    for each in _with_text(stage, set_name):
        if not is_stated(each.language) and other_language_of(each.spoken_text or "", default):
            return f"{each.id} looks like another language"
        if _was_misread(each.spoken_text or "", language_or_unknown(each.language, default)):
            return f"tags, numerals and particles are now read as people say them, as in {each.id}"
    return ""


def _was_misread(text: str, language: Language) -> bool:
    if TAG.search(text) or (language.code == CHINESE.code and particle_readings(simplified(text))):
        return True
    if language.code in _WITH_GENDERS and re.search(r"\d\s\w", text):
        return True
    try:
        return spell_for_phonemes(without_digits := re.sub(r"\d", "", text), language) != without_digits
    except Unreadable:
        return True


def _were_whole_phones(stage: Stage, set_name: str) -> bool:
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
        and not _was_misread(text := each.spoken_text or "", voice)
        and spell_for_phonemes(text, voice) == text
        and not foreign_words(text, voice)
        for each in _with_text(stage, set_name)
    )


def fault_of_pieces(folder: Path, version: int) -> str:
    """The first version's BPE models put text through NFKC, and took a half-space for a space."""
    words = folder / "words.txt"
    text = words.read_text(encoding="utf-8", errors="replace") if words.is_file() else ""
    is_plain = unicodedata.is_normalized("NFKC", text) and all(unicodedata.category(each) != "Cf" for each in set(text))
    if version == _FIRST and not is_plain:
        return "its pieces did not give back the text"
    return "<unk> was spelt letter by letter" if len(UNKNOWN_TAG.findall(text)) > 1 else ""  # every table has <UNK>


def _with_text(stage: Stage, set_name: str) -> Iterator[Supervision]:
    path = NORMALIZED(stage.work, set_name)
    return (each for each in (jsonl.read(path, Supervision) if path.is_file() else ()) if each.text)


def _is_english_if_so_taken(stage: Stage, set_name: str) -> bool:
    check = EnglishCheck()
    for each in _with_text(stage, set_name) if takes_english_for_granted(stage.settings) else ():
        if not is_stated(each.language):
            check.add(each.text or "")
    return not check.other_language()
