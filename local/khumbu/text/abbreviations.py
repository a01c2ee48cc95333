"""Titles, and the few other abbreviations that have one reading."""

from functools import cache
from typing import TYPE_CHECKING

from khumbu.text.casing import lower, upper
from khumbu.text.languages import Language
from khumbu.text.scripts import compiled, either

if TYPE_CHECKING:
    import regex

# Spelt out only before a name: `Elm Dr.` is a drive, and `5 ms` is no title.
_TITLES = {
    "en": "Mr=Mister Mrs=Missus Ms=Miz Dr=Doctor Prof=Professor Messrs=Messieurs Rev=Reverend Capt=Captain "
    "Lt=Lieutenant Sgt=Sergeant Col=Colonel Gen=General Gov=Governor Sen=Senator Mt=Mount",
    "fr": "Mme=Madame Mmes=Mesdames Mlle=Mademoiselle Dr=Docteur Pr=Professeur Mgr=Monseigneur M=Monsieur Mr=Monsieur",
    "es": "Sr=Señor Sra=Señora Srta=Señorita Sres=Señores Dr=Doctor Dra=Doctora",
    "de": "Dr=Doktor Prof=Professor Hr=Herr Hrn=Herrn",
    "it": "Sig=Signor Sig.ra=Signora Dott=Dottor Dott.ssa=Dottoressa Dr=Dottor Prof=Professor Prof.ssa=Professoressa",
    "pt": "Sr=Senhor Sra=Senhora Srta=Senhorita Dr=Doutor Dra=Doutora Prof=Professor Profa=Professora",
}
# These are titles in any text. The others are also words or initials, unless their case and their dot tell.
_PLAIN_TITLES = frozenset(("mr", "mrs", "dr", "messrs", "mme", "mmes", "mlle", "sra", "srta", "dra", "sig.ra"))
_OTHERS = {
    "en": {"etc.": "et cetera", "vs.": "versus", "Jr.": "Junior"},
    "fr": {"etc.": "et cetera", "c.-à-d.": "c'est-à-dire"},
    "es": {"etc.": "etcétera", "Ud.": "usted", "Uds.": "ustedes"},
    "de": {"z. B.": "zum Beispiel", "d. h.": "das heißt", "usw.": "und so weiter", "bzw.": "beziehungsweise"},
    "it": {"ecc.": "eccetera"},
    "pt": {"etc.": "et cetera"},
    "ru": {"т. е.": "то есть", "т. д.": "так далее", "т. п.": "тому подобное", "т. к.": "так как"},
}


def spell_abbreviations(text: str, language: Language) -> str:
    if language.code not in _OTHERS:
        return text
    titles, others = _tables(language.code)
    has_one_case = text.isupper() or text.islower()

    def in_case_of(written: str, words: str) -> str:
        if text.isupper():
            return upper(words, language)
        return words[0].upper() + words[1:] if written[0].isupper() else lower(words[0], language) + words[1:]

    def title(match: "regex.Match[str]") -> str:
        key, is_before_name = match["title"].lower(), match["next"].isupper()
        if has_one_case or (key in _PLAIN_TITLES and (key, language.code) != ("dr", "en")):
            is_title = key in _PLAIN_TITLES
        else:
            follows_name = match["name"] is not None and key in ("dr", "m")
            is_before_name |= key == "m" and match.string.startswith(("le ", "de "), match.end())
            is_title = is_before_name and not follows_name and (key in _PLAIN_TITLES or match["title"].istitle())
            is_title &= key in _PLAIN_TITLES or key in ("ms", "pr", "mgr") or bool(match["dot"])
        return in_case_of(match[0], titles[key]) + " " if is_title else match[0]

    def other(match: "regex.Match[str]") -> str:
        ends_sentence = compiled(r"\s*$").match(match.string, match.end()) or (
            match[0].lower() in ("etc.", "usw.", "ecc.") and not has_one_case and _starts_sentence(match)
        )
        return in_case_of(match[0], others[match[0].lower().replace(" ", "")]) + ("." if ends_sentence else "")

    of_titles, of_others = _patterns(language.code)
    return compiled(of_others).sub(other, compiled(of_titles).sub(title, text) if titles else text)


@cache
def _patterns(code: str) -> tuple[str, str]:
    titles, others = map(either, _tables(code))
    after_name, dotted = r"(?:(?<=(?P<name>\w \p{Lu}\p{Ll}+ ))|)", others.replace(r"\.", r"\. ?")
    return (
        rf"{after_name}(?<![\w.])(?P<title>(?i:{titles}))(?:(?P<dot>\.) ?| )(?=(?P<next>\p{{L}}))",
        rf"(?<![\w.])(?i:{dotted})(?<! )",
    )


def _starts_sentence(match: "regex.Match[str]") -> bool:
    return bool(compiled(r"\s+\p{Lu}").match(match.string, match.end()))


@cache
def _tables(code: str) -> tuple[dict[str, str], dict[str, str]]:
    pairs = (entry.split("=") for entry in _TITLES.get(code, "").split())
    others = {written.lower().replace(" ", ""): words for written, words in _OTHERS[code].items()}
    return {written.lower(): words for written, words in pairs}, others
