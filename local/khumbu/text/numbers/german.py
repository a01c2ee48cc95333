"""German numbers. An ordinal takes its ending from the article before it."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from khumbu.text.numbers.calendar import DAY, HOUR, CalendarReader
from khumbu.text.numbers.reader import SPACE, Amount, Currency, Match, Noun, Rule, is_followed_by, nouns, words_before
from khumbu.text.numbers.spellout import Ambiguous, Unspellable

F = "feminine"
_DECLINED = ("ein", "mein", "dein", "sein", "ihr", "unser", "kein", "jed", "dies")
_BEFORE_EN = {"am", "im", "vom", "zum", "zur", "beim", "dem", "den", "des"}
_BEFORE_EN |= {stem + ending for stem in _DECLINED for ending in ("em", "en")} | {f"{stem}es" for stem in _DECLINED[:7]}
_BEFORE_EN |= {f"{stem}er" for stem in _DECLINED[:7]}
_BEFORE_E = {"der", "die", "das", "ins", "ans", "aufs", "jeder", "jedes", "dieser", "dieses"}
_BEFORE_E |= {f"{stem}e" for stem in _DECLINED}
_PREPOSITIONS = frozenset("in an auf mit von bei aus zu nach vor seit ab während unter über hinter neben".split())
# After a full stop these begin a sentence, where a noun would make the number an ordinal.
_OPENERS = (
    "Ich Du Er Sie Es Wir Ihr Ihre Der Die Das Den Dem Ein Eine Und Aber Oder Wenn Falls Als Für Um Zum Zur Mit In Im "
    "Am An Auf Bei Nach Von Vor Da Dann Danach Damals Dies Diese Dieser Doch So Was Wer Wie Wo Bitte Heute Jetzt Nun "
    "Man Auch Hier Dort Seit Sein Seine Mein Meine Drücken Vielen"
)
_KEY_VERBS = frozenset(("drücken", "drücke", "drück", "wählen", "wähle"))
_BEFORE_A_YEAR = frozenset(("jahr", "jahre", "jahres", "seit", "anno", "sommer", "winter", "herbst", "frühjahr"))


class German(CalendarReader):
    CURRENCIES: ClassVar = {
        "EUR": Currency(Noun("Euro"), Noun("Cent")),
        "USD": Currency(Noun("Dollar"), Noun("Cent")),
        "GBP": Currency(Noun("Pfund"), Noun("Penny|Pence")),
        "CHF": Currency(Noun("Franken"), Noun("Rappen")),
        "JPY": Currency(Noun("Yen")),
    }
    SCALES: ClassVar = {
        "Mio|Mill": Noun("Million|Millionen", F),
        "Mrd": Noun("Milliarde|Milliarden", F),
        "Billion": Noun("Billion|Billionen", F),
    }
    POINTS: ClassVar = {",": "Komma", ".": "Punkt"}
    TIME_UNITS = Noun("Uhr"), Noun("Minute|Minuten", F), Noun("Sekunde|Sekunden", F)
    AFTER_A_TIME = "Uhr"
    AND = "und"
    COUNTED = nouns("Jahr Monat Tag Mal Prozent Grad Meter Kilometer", "Woche Stunde Minute Sekunde Person")
    DOT = rf"(?:\.(?!\s*$|\s+(?:{_OPENERS.replace(' ', '|')})\b))?"  # any noun has a capital

    @cached_property
    def months(self) -> dict[str, int]:
        full = {self.library.month(number).lower(): number for number in range(1, 13)}
        return {name[:3]: number for name, number in full.items()} | super().months | {"januar": 1, "jänner": 1}

    def own_rules(self) -> Iterator[Rule]:
        yield from super().own_rules()
        yield rf"{HOUR}{SPACE}(?i:Uhr)", lambda match: self.clock(int(match["hour"]), 0, "")
        yield rf"{DAY}\.{SPACE}?{self.month_pattern}(?P<dot>{self.DOT})", self._day_and_month
        yield rf"{DAY}\.(?P<month>0?[1-9]|1[0-2])\.", lambda m: self.date(int(m["day"]), int(m["month"]), "", m)
        yield rf"(?P<whole>[1-9][0-9]{{0,3}})\.(?={SPACE}(?P<next>\p{{L}}+))", self._ordinal
        yield rf"{DAY}\.(?=,)", lambda match: self._nth(int(match["day"]), _ending(match) or self._unsure())
        yield r"(?P<whole>[1-9]0|1[0-9]{2}0|20[0-9]0)(?P<ending>(?i:ern?))", self._decade
        yield (
            rf"(?P<whole>[1-9][0-9]{{0,5}}),[-–]{{1,2}}{SPACE}?(?:€|EUR)",
            lambda m: self.money(Amount(m["whole"]), "EUR"),
        )

    def cardinal(self, number: int, gender: str = "") -> str:
        return self.library.words(number, f"cardinal-{gender}" if gender else "numbering")

    def cents(self, number: int, cent: Noun) -> str:
        return self.cardinal(number) if number >= 10 else self.counted(number, cent)

    def year(self, digits: str) -> str:
        return self.library.words(int(digits), "numbering-year") if len(digits) == 4 else super().year(digits)

    def plain(self, amount: Amount, match: Match) -> str:
        if amount != Amount(amount.whole) or match["minus"]:
            return self.number(amount)
        (before,) = words_before(match)
        is_dated = before in _BEFORE_A_YEAR or before.rstrip(".") in self.months or before.endswith("\0")
        could_be_count = is_followed_by(match, rf"{SPACE}\p{{Lu}}") or amount.whole < "1800"
        is_year = len(amount.whole) == 4 and amount.whole.startswith("1") and (is_dated or not could_be_count)
        return self.year(amount.whole) if is_year else super().plain(amount, match)

    def gender_before(self, word: str, amount: Amount, match: Match) -> str:
        """Before a noun, 1 is an article, with the noun's gender and case."""
        if amount.value == 1 and word[0].isupper() and not word.isupper():
            raise Ambiguous
        return ""

    def clock(self, hour: int, minute: int, unit: str) -> str:
        return self.join(self.counted(hour, self.TIME_UNITS[0]), self.cardinal(minute) if minute else "")

    def date(self, day: int, month: int, year: str, match: Match) -> str:
        ending = _ending(match) or ("en" if words_before(match)[0] in ("bis", "für") else "er")
        return self.join(self._nth(day, ending), self.library.month(month), self.year(year) if year else "")

    def _nth(self, number: int, ending: str) -> str:
        return self.library.words(number, "ordinal") + ending[1:]

    def _day_and_month(self, match: Match) -> str:
        month = self.months[match["name"].lower()]
        is_whole_word = match["name"].lower() == self.library.month(month).lower()
        return self.date(int(match["day"]), month, "", match) + match["dot"] * is_whole_word

    def _ordinal(self, match: Match) -> str | None:
        number, ending = int(match["whole"]), _ending(match)
        if words_before(match) == ["die"] and _KEY_VERBS.intersection(words_before(match, 5)):
            return None
        if match["next"].title() in _OPENERS.split() and not (match["next"].islower() and ending):
            return None if match["next"][0].isupper() or match.string.islower() else self._unsure()
        if number >= 1000 and not match["next"].islower():  # a year
            return None
        return self._nth(number, ending) if ending else self._unsure()

    def _unsure(self) -> str:
        raise Unspellable

    def _decade(self, match: Match) -> str:
        return self.year(match["whole"]) + match["ending"].lower()


def _ending(match: Match) -> str:
    """By the article, which may stand before a list: am 1., 2. und 3. Mai."""
    before = re.sub(
        r"(?:[0-9.\0]*[.\0],? (?:(?:und|oder|bis) )?)+$", "", match.string[max(0, match.start() - 60) : match.start()]
    )
    *_, earlier, last = "", "", *before.split()
    is_genitive = earlier.istitle() and earlier not in _OPENERS.split()  # Ende der 1. Halbzeit
    if last.lower() in _BEFORE_EN or (
        last in ("der", "dieser", "jeder") and (is_genitive or earlier.lower() in _PREPOSITIONS)
    ):
        return "en"
    return "e" if last.lower() in _BEFORE_E else ""
