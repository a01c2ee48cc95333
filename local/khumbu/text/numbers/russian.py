"""Russian numbers. An ending, a month, `год` or a preposition gives the case; without one it is the nominative."""

import itertools
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar

from num2words import num2words

from khumbu.text.numbers.calendar import DAY, ROMAN, CalendarReader
from khumbu.text.numbers.reader import (
    DOT,
    SPACE,
    Amount,
    Currency,
    Match,
    Noun,
    Rule,
    is_followed_by,
    refuse,
    words_before,
)
from khumbu.text.numbers.roman import roman
from khumbu.text.numbers.spellout import Ambiguous, Unspellable
from khumbu.text.scripts import compiled, either

F = "feminine"
_CENT, _KOPEK = Noun("цент|цента|центов"), Noun("копейка|копейки|копеек", F)
# An ordinal's endings, and the case and gender that they show, by num2words' letters. Gender p is the plural.
_ENDINGS = {
    ending: form
    for form, endings in {
        "nm": "й ый ий",
        "nf": "я ая ья",
        "nn": "е ое ье",
        "np": "ые ие ьи",
        "gm": "го ого его",
        "gf": "ой ей",
        "gp": "х ых их",
        "dm": "му ому ему",
        "af": "ю ую ью",
        "im": "ым им",
        "ip": "ыми",
        "pm": "м ом ем",
    }.items()
    for ending in endings.split()
}
_MEASURES = Noun("процент|процента|процентов"), Noun("градус|градуса|градусов")
_YEARS_CASES = {"годы": "n", "годов": "g", "годах": "p", "гг": "p"}
_CENTURY_CASES = {"век": "n", "века": "g", "веку": "d", "веком": "i", "веке": "p"}
_YEAR_CASES = {"год": "n", "года": "g", "году": "p", "годом": "i"}
# By pymorphy's names.
_CASES = {"gent": "g", "gen2": "g", "datv": "d", "accs": "a", "ablt": "i", "loct": "p", "loc2": "p"}
_GENDERS = {"femn": F, "neut": "neuter"}
_TAKE_THE_GENITIVE = frozenset("до от из около более менее больше меньше без для после свыше кроме".split())


class Russian(CalendarReader):
    CURRENCIES: ClassVar = {
        "RUB": Currency(Noun("рубль|рубля|рублей"), _KOPEK),
        "kopek": Currency(_KOPEK),
        "USD": Currency(Noun("доллар|доллара|долларов"), _CENT),
        "EUR": Currency(Noun("евро"), _CENT),
        "GBP": Currency(Noun("фунт|фунта|фунтов"), Noun("пенс|пенса|пенсов")),
        "JPY": Currency(Noun("иена|иены|иен", F)),
        "UAH": Currency(Noun("гривна|гривны|гривен", F), _KOPEK),
    }
    SIGNS: ClassVar = CalendarReader.SIGNS | {"руб": "RUB", "коп": "kopek", "долл": "USD", "грн": "UAH"}
    SCALES: ClassVar = {
        "тыс": Noun("тысяча|тысячи|тысяч", F),
        "млн": Noun("миллион|миллиона|миллионов"),
        "млрд": Noun("миллиард|миллиарда|миллиардов"),
        "трлн": Noun("триллион|триллиона|триллионов"),
    }
    POINTS: ClassVar = {",": "", ".": ""}  # neither is spoken
    TIME_UNITS = Noun("час|часа|часов"), Noun("минута|минуты|минут", F), Noun("секунда|секунды|секунд", F)

    def own_rules(self) -> Iterator[Rule]:
        yield from ((rf"{pattern}(?:{SPACE}?(?P<word>года|г{DOT}))?", read) for pattern, read in super().own_rules())
        years = rf"(?P<first>[12][0-9]{{3}}){SPACE}?[-–—]{SPACE}?(?P<last>[12][0-9]{{3}}){SPACE}?"
        yield rf"{years}(?P<word>{either(_YEARS_CASES)})(?:(?<=гг){DOT})?", self._years
        yield r"(?<=\b[сС] )[12][0-9]{3}(?= [пд]о [12][0-9]{3} г)", lambda match: self.ordinal(int(match[0]), "g")
        yield (
            rf"{ROMAN}(?={SPACE}(?P<word>{either(_CENTURY_CASES)})\b)",
            lambda m: self.ordinal(roman(m), _CENTURY_CASES[m["word"]]),
        )
        yield rf"(?P<year>[12][0-9]{{3}}){SPACE}?(?:(?P<word>(?i:{either(_YEAR_CASES)}))|[гГ]{DOT})", self._year
        day_and_month = rf"{DAY}{SPACE}{self.month_pattern}(?:{SPACE}(?P<year>[12][0-9]{{3}})(?!{SPACE}?[гГ]))?"
        yield day_and_month, lambda m: self.date(int(m["day"]), self.months[m["name"].lower()], m["year"] or "", m)
        yield (
            rf"(?P<whole>[0-9]{{1,9}})-(?P<ending>(?i:{either([*_ENDINGS, 'ти', 'ми', 'ух', 'ех', 'ёх'])}))",
            self._ended,
        )
        yield r"[0-9]+-\p{sc=Cyrl}+|[1-9][0-9]{0,2}\.[0-9]{3}", refuse

    def cardinal(self, number: int, gender: str = "") -> str:
        return self.library.words(number, f"cardinal-{gender or 'masculine'}")

    def ordinal(self, number: int, case: str, gender: str = "m") -> str:
        """ICU's are wrong for round hundreds."""
        form = {"plural": True} if gender == "p" else {"gender": gender}
        return str(num2words(number, lang="ru", to="ordinal", case=case, animate=False, **form))

    def decimal(self, amount: Amount) -> str:
        if len(amount.fraction) > 6:
            raise Unspellable
        whole, part = int(amount.whole or 0), int(amount.fraction)
        is_one = self.library.plural(part) == "one"
        denominator = self.ordinal(10 ** len(amount.fraction), *("nf" if is_one else "gp"))
        return self.join(self.counted(whole, Noun("целая|целых|целых", F)), self.cardinal(part, F), denominator)

    def form(self, noun: Noun, amount: Amount) -> str:
        forms = noun.forms.split("|")
        return forms[1] if amount.fraction and not amount.scale and forms[1:] else super().form(noun, amount)

    def plain(self, amount: Amount, match: Match) -> str:
        noun = None if amount.fraction or amount.scale or amount.is_code else _noun_after(match)
        if noun is None or len(amount.whole) > 15:
            return self.number(amount)
        number, case = int(amount.whole), _CASES.get(noun.case, "n")
        ends_in_one = self.library.plural(number) == "one"
        if case in "dip" and (noun.number == "sing") != ends_in_one:  # в 5 классе, which is an ordinal
            raise Ambiguous
        if case == "n" or (case in "ga" and not ends_in_one):  # a genitive is the number's doing, or a preposition's
            return self.cardinal(number, _GENDERS.get(noun.gender, ""))
        form = {"gender": _GENDERS.get(noun.gender, "m")[0], "animate": noun.animacy == "anim"}
        return str(num2words(number, lang="ru", case=case, **form))

    def signed(self, match: Match, words: str) -> str:
        amount, (before,) = self.amount(match), words_before(match)
        is_genitive = before in _TAKE_THE_GENITIVE or (before == "с" and is_followed_by(match, f"{SPACE}до{SPACE}"))
        if is_genitive and not amount.is_code:
            # A noun that was written out, or that follows a fraction, is in the genitive already.
            is_declined = amount.scale.lower() in words.lower().split() or "целых" in words or "целая" in words
            words = self._in_genitive(words, with_nouns=not is_declined)
        return super().signed(match, words)

    def read_clock(self, match: Match) -> str:
        words, (before,) = super().read_clock(match), words_before(match)
        return self._in_genitive(words, with_nouns=True) if before in _TAKE_THE_GENITIVE or before == "с" else words

    def _in_genitive(self, words: str, with_nouns: bool) -> str:
        counted = [*self.TIME_UNITS, *self.SCALES.values(), *_MEASURES, *itertools.chain(*self.CURRENCIES.values())]
        pairs = (itertools.pairwise(noun.forms.split("|")) for noun in counted if noun and with_nouns)
        genitives = _genitive_numerals() | dict(itertools.chain(*pairs))
        return " ".join(re.sub("ая$", "ой", genitives.get(word, word)) for word in words.split())

    def clock(self, hour: int, minute: int, unit: str) -> str:
        hours, minutes, _ = self.TIME_UNITS
        return self.join(self.counted(hour, hours), self.counted(minute, minutes) if minute else "")

    def date(self, day: int, month: int, year: str, match: Match) -> str:
        (before,) = words_before(match)
        is_named = before in ("на", "по", "за", "сегодня", "завтра") or match[0] == match.string.strip(" .")
        case = "n" if is_named else "d" if before in ("к", "ко") else "g"
        years = self.ordinal(int(year), "g") if year else ""
        word = "года" if len(year) == 4 or match.groupdict().get("word") else ""
        return self.join(self.ordinal(day, case, "n"), self.library.month(month), years, word)

    def _years(self, match: Match) -> str:
        word = match["word"].replace("гг", "годах" if words_before(match) == ["в"] else "годов")
        first, last = (self.ordinal(int(match[name]), _YEARS_CASES[word]) for name in ("first", "last"))
        return f"{first} — {last} {word}"

    def _year(self, match: Match) -> str:
        (before,) = words_before(match)
        if not match["word"] and match["year"].endswith(("00", "50")) and before not in ("в", "с", "к"):  # or grams
            raise Unspellable
        if match["word"]:
            word = match["word"].lower()
        elif before in ("в", "во", "к", "о"):
            word = "году"
        else:
            word = "год" if before in ("", "на", "за", "по") else "года"
        return self.join(self.ordinal(int(match["year"]), "d" if before == "к" else _YEAR_CASES[word]), word)

    def _ended(self, match: Match) -> str:
        number, ending = int(match["whole"]), match["ending"].lower()
        if ending not in _ENDINGS or (ending == "х" and number % 10 in (2, 3, 4)):  # 5-ти, 2-х
            return _genitive(number)
        case, gender = _ENDINGS[ending][0], _ENDINGS[ending][1]
        is_decade = ending == "е" and not number % 10 and number > 10
        is_decade &= number > 1000 or words_before(match) == ["в"] or not is_followed_by(match, rf"{SPACE}(?!год|гг)\w")
        return self.ordinal(number, case, "p" if is_decade else gender)


@cache
def _morphology() -> Any:
    from pymorphy3 import MorphAnalyzer

    return MorphAnalyzer()


def _noun_after(match: Match) -> Any:
    """The tag of the noun that follows a number, maybe behind adjectives."""
    phrase = compiled(rf"(?:{SPACE}(\p{{sc=Cyrl}}{{3,}})){{1,3}}").match(match.string, match.end())
    for word in phrase.captures(1) if phrase else ():
        tags = [each.tag for each in _morphology().parse(word)]
        if tags[0].POS == "NOUN":
            # After most numbers the noun has a genitive, which may look like another case.
            plain = (tag for tag in tags if tag.POS == "NOUN" and tag.case == "gent" and not match[0].endswith("1"))
            return next(plain, tags[0])
        if tags[0].POS not in ("ADJF", "PRTF"):
            break
    return None


def _genitive(number: int) -> str:
    return str(num2words(number, lang="ru", case="g"))


@cache
def _genitive_numerals() -> dict[str, str]:
    numbers = (*range(20), *range(20, 100, 10), *range(100, 1000, 100))
    return {num2words(number, lang="ru"): _genitive(number) for number in numbers} | {
        "одна": "одной",
        "одно": "одного",
        "одну": "одной",
        "две": "двух",
    }
