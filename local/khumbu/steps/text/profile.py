"""What later stages must know of a set's text in order to plan: its languages and its characters."""

from collections.abc import Iterable
from typing import Any

import msgspec

from khumbu.cuts.shards import SEVERAL, CutShard
from khumbu.engine.stage import Stage
from khumbu.errors import UserError
from khumbu.manifests import Supervision
from khumbu.settings.common import Settings
from khumbu.steps.files import NORMALIZED
from khumbu.storage import jsonl
from khumbu.text.casing import has_own_case
from khumbu.text.languages import CHINESE, ENGLISH, Language, UnknownLanguage, language_named, language_or_unknown
from khumbu.text.scripts import count_unspaced

PROFILE = "profile"  # a fact in stage 2's stamps
_ENGLISH_CORPORA = ("librispeech", "gigaspeech")  # in plain capitals


class TextProfile(msgspec.Struct):
    languages: set[str] = set()  # as the utterances name them; empty for those that do not
    alphabet: set[str] = set()  # with the ASCII characters only of text that has others too
    length: int = 0
    unspaced: int = 0  # characters of scripts that put no spaces between words

    def add(self, supervisions: list[Supervision]) -> None:
        text = "".join([each.text for each in supervisions if each.text])
        self.languages |= {each.language or "" for each in supervisions if each.text}
        self.length += len(text)
        if not text.isascii():
            self.alphabet.update(text)
            self.unspaced += count_unspaced(text)

    def as_fact(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self) | {"languages": sorted(self.languages), "alphabet": sorted(self.alphabet)}

    def spoken(self, default: Language) -> set[Language]:
        return {language_or_unknown(own, default) for own in self.languages}


def language_setting(language: Language) -> dict[str, str]:
    """For a task's settings, in which English goes without saying."""
    return {} if language == ENGLISH else {"language": str(language)}


def language_in(settings: dict[str, Any]) -> Language:
    return language_named(settings.get("language", "en"))


def sets_with_text(stage: Stage, sets: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in sets if stage.stamps.get("normalize", stage.key(name)).facts.get("has_text"))


def default_language(settings: Settings) -> Language:
    """That of utterances which name none."""
    if settings.language is None:
        return ENGLISH if settings.text_extractor == "espeak" else CHINESE
    try:
        return language_named(settings.language)
    except UnknownLanguage as error:
        raise UserError(f"--language: {error}") from None


def language_input(shard: CutShard, default: Language) -> dict[str, str]:
    """For the inputs of a shard's task, whose settings have the default."""
    own = shard.language if shard.language.startswith(SEVERAL) else str(language_or_unknown(shard.language, default))
    return {} if own == str(default) else {"languages": own}


def takes_english_for_granted(settings: Settings) -> bool:
    return settings.language is None and default_language(settings) == ENGLISH


def profile_of(stage: Stage, sets: Iterable[str]) -> TextProfile:
    whole = TextProfile()
    for part in (_profile_of_set(stage, name) for name in sets):
        whole.languages |= part.languages
        whole.alphabet |= part.alphabet
        whole.length += part.length
        whole.unspaced += part.unspaced
    return whole


def main_language(stage: Stage, sets: Iterable[str]) -> Language:
    """For text that comes with no language, such as an LM's: the sets' if they have just one."""
    default = default_language(stage.settings)
    spoken = profile_of(stage, sets).spoken(default)
    return spoken.pop() if len(spoken) == 1 else default


def scoring_settings(stage: Stage, sets: Iterable[str]) -> dict[str, Any]:
    """With what the sets' languages change, where they change anything."""
    settings, profile, default = stage.pick("scoring_rules"), profile_of(stage, sets), default_language(stage.settings)
    if any(has_own_case(each.code) for each in profile.spoken(default)):
        settings["language"] = str(default)
    return settings | ({"scored_by": "characters"} if profile.unspaced else {})


def _profile_of_set(stage: Stage, name: str) -> TextProfile:
    stamp, path = stage.stamps.find("normalize", stage.key(name)), NORMALIZED(stage.work, name)
    if stamp and PROFILE in stamp.facts:
        return msgspec.convert(stamp.facts[PROFILE], TextProfile)
    # Version 0.1.0 kept none.
    if not stamp or not path.is_file():
        return TextProfile()
    if stage.run.recipe.corpus.prefix in _ENGLISH_CORPORA:
        return TextProfile({"English"})
    if (key := (PROFILE, path)) not in stage.run.memory:
        stage.run.memory[key] = TextProfile()
        for batch in jsonl.read_batches(path, Supervision):
            stage.run.memory[key].add(batch)
    profile: TextProfile = stage.run.memory[key]
    return profile
