"""What later stages must know of a set's text in order to plan: its languages and its characters."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.errors import UserError
from khumbu.files import CHANGED_TEXT, NORMALIZED
from khumbu.manifests import Supervision
from khumbu.settings.common import Settings
from khumbu.text.casing import has_own_case
from khumbu.text.languages import CHINESE, ENGLISH, Language, UnknownLanguage, language_named, language_or_unknown
from khumbu.text.normalize import LANGUAGE_RULES, in_order
from khumbu.text.scripts import count_unspaced

SEVERAL = "several: "  # starts the language of a shard that has more than one
PROFILE = "profile"  # a fact in stage 2's stamps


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

    def __add__(self, other: "TextProfile") -> "TextProfile":
        languages, alphabet = self.languages | other.languages, self.alphabet | other.alphabet
        return TextProfile(languages, alphabet, self.length + other.length, self.unspaced + other.unspaced)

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
    return tuple(name for name in sets if text_of(stage, name).stamp.facts.get("has_text"))


def text_writer(stage: Stage) -> str:
    """Stage 2, or the last step before this stage that changes the text."""
    return ["normalize", *(each.info.name for each in stage.changers("text"))][-1]


class Text(NamedTuple):
    path: Path  # of supervisions
    stamp: Stamp
    digest: str


def text_of(stage: Stage, set_name: str) -> Text:
    """A set's normalised text, as its last writer has left it."""
    if (writer := text_writer(stage)) == "normalize":
        stamp = stage.stamps.get(writer, stage.key(set_name))
        return Text(NORMALIZED(stage.work, set_name), stamp, stamp.digest)
    stamp, path = (
        stage.stamps.get(writer, f"{stage.key(set_name)}/manifest"),
        CHANGED_TEXT(stage.work, set_name, stage=writer),
    )
    return Text(path, stamp, stamp.outputs[stage.work.relative(path)].checksum)


def text_settings(settings: Settings) -> dict[str, Any]:
    """Those of a task that applies --text-rules."""
    language = language_setting(default_language(settings)) if LANGUAGE_RULES.intersection(settings.text_rules) else {}
    return {"text_rules": in_order(settings.text_rules)} | language


def default_language(settings: Settings) -> Language:
    """That of utterances which name none."""
    if settings.language is None:
        return ENGLISH if settings.text_extractor == "espeak" else CHINESE
    try:
        return language_named(settings.language)
    except UnknownLanguage as error:
        raise UserError(f"--language: {error}") from None


def language_input(language: str, default: Language) -> dict[str, str]:
    """For the inputs of the task of a shard in that language. Its settings have the default."""
    own = language if language.startswith(SEVERAL) else str(language_or_unknown(language, default))
    return {} if own == str(default) else {"languages": own}


def takes_english_for_granted(settings: Settings) -> bool:
    return settings.language is None and default_language(settings) == ENGLISH


def profile_of(stage: Stage, sets: Iterable[str]) -> TextProfile:
    return sum((_profile_of_set(stage, name) for name in sets), TextProfile())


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
    with suppress(NotReady):
        return msgspec.convert(text_of(stage, name).stamp.facts.get(PROFILE, {}), TextProfile)
    return TextProfile()
