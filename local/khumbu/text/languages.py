"""Languages, however they are named: `fr`, `fra`, `fr-FR` and `French` are one."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

from khumbu.errors import UserError

_UNSTATED = frozenset(("", "und", "unk", "unknown", "mul", "auto", "none", "n/a", "na", "-"))
# Names that corpora and espeak use, and that the standard lacks or reads otherwise.
_ALIASES = {"english": "en", "jp": "ja", "KR": "ko", "cn": "zh", "no": "nb", "zh-hk": "yue", "zh-yue": "yue"}
_ESPEAKS_OWN = ("piqd", "py", "xex")
# Where a language's bare name is espeak's for one region. Elsewhere CLDR says which region is the usual one.
_USUAL_REGIONS = {"en": "us", "pt": "pt"}
_FULL_NAMES = {"en": "en-us", "fr": "fr-fr"}


class UnknownLanguage(UserError):
    pass


@dataclass(frozen=True)
class Language:
    code: str  # ISO 639's shortest
    variety: tuple[str, ...] = ()  # the tag's further parts, unless they are the usual ones

    def __str__(self) -> str:
        return "-".join((self.code, *self.variety)) if self.variety else _FULL_NAMES.get(self.code, self.code)

    @property
    def region(self) -> str:
        stated = (part for part in self.variety[:2] if re.fullmatch("[a-z]{2}|[0-9]{3}", part))
        return next(stated, _USUAL_REGIONS.get(self.code, ""))

    @property
    def locale(self) -> str:
        """As ICU names it."""
        scripts = [part.title() for part in self.variety[:1] if len(part) == 4]
        return "_".join(filter(None, (self.code, *scripts, self.region.upper())))

    @cached_property
    def script(self) -> str:
        """ISO 15924's code."""
        if self == ENGLISH or self.code in _ESPEAKS_OWN:
            return "Latn"
        import langcodes

        return langcodes.get(self.locale).maximize().script or "Latn"

    @property
    def name(self) -> str:
        import langcodes

        return self.code if self.code in _ESPEAKS_OWN else langcodes.get(self.code).language_name()


ENGLISH, CHINESE = Language("en"), Language("zh")


def language_named(name: str) -> Language:
    return _without_the_usual(*_parts(name))


@cache
def spoken_language(own: str | None, default: Language) -> Language:
    """An utterance's. `default` also gives the region, where the utterance names the same language and none."""
    if not own or not is_stated(own):
        return default
    code, variety = _parts(own)
    return default if code == default.code and not variety else _without_the_usual(code, variety)


@cache
def tagged_language(tag: str) -> str:
    """Of a file's name or a track. Only major languages count, since even `raw` and `new` are codes of languages."""
    try:
        code = _parts(tag)[0] if is_stated(tag) else ""
    except UnknownLanguage:
        return ""
    return code if len(code) == 2 or code in ("yue", "fil") else ""


def is_stated(own: str | None) -> bool:
    return own is not None and own.strip().lower() not in _UNSTATED


@cache
def _parts(name: str) -> tuple[str, tuple[str, ...]]:
    tag = name.strip().lower().replace("_", "-")
    code, *variety = _ALIASES.get(name, _ALIASES.get(tag, tag)).split("-")
    if code == "en" or code in _ESPEAKS_OWN:
        return code, tuple(variety)
    import langcodes

    try:
        if len(code) > 3 or not langcodes.tag_is_valid(code):
            found, variety = langcodes.find(name.replace("_", " ")[:100]), []
        else:
            found = langcodes.get(code)
    except LookupError:
        raise UnknownLanguage(f"{name!r} is not a language; name one as fr, fra, fr-CA or French.") from None
    code, *implied = found.prefer_macrolanguage().to_tag().lower().split("-")
    return _ALIASES.get(code, code), tuple(variety or implied)


def _without_the_usual(code: str, variety: tuple[str, ...]) -> Language:
    if variety and code in _USUAL_REGIONS:
        usual = {"latn", _USUAL_REGIONS[code]}
    elif variety and code not in _ESPEAKS_OWN:
        import langcodes

        usual = set(langcodes.get(code).maximize().to_tag().lower().split("-")[1:])
    else:
        usual = set()
    return Language(code, () if usual.issuperset(variety) else variety)


UNKNOWN = Language("und")


@cache
def language_or_unknown(own: str | None, default: Language) -> Language:
    with suppress(UnknownLanguage):
        return spoken_language(own, default)
    return UNKNOWN
