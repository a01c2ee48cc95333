"""English numbers, without hyphens and without `and`."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from khumbu.text.languages import ENGLISH, Language
from khumbu.text.numbers.calendar import DAY, HOUR, MINUTE, YEAR, CalendarReader
from khumbu.text.numbers.reader import SPACE, Amount, Currency, Match, Noun, Rule, is_followed_by, words_before
from khumbu.text.numbers.roman import NUMERAL, roman
from khumbu.text.scripts import either

_CENT = Noun("cent|cents")
_WHOLE = "(?P<whole>[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)"
_HALF_OF_DAY = r"(?i:[ap]m\b|[ap]\.m\b)"
_SHORT_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "tn": "trillion"}
_PERIODS = {"hr": "hour", "wk": "week", "mo": "month", "yr": "year"}
_PERIODS |= {word: word for word in ("day", "night", *_PERIODS.values())}
_BEFORE_A_DAY = re.compile("on|until|till|dated|(?:mon|tues|wednes|thurs|fri|satur|sun)day,?")
_RULERS = """alexander alfonso alphonso amenhotep benedict boniface catherine charles christian clement constantine
    darius edward elizabeth ferdinand francis frederick george gregory gustav gustavus henri henry innocent ivan james
    john julius leo leopold louis ludwig mary napoleon nicholas otto paul peter philip pius rameses ramses richard
    robert sixtus thutmose urban wilhelm william""".split()
_MONTH_FIRST = ("us", "ca", "ph")


class English(CalendarReader):
    CURRENCIES: ClassVar = {
        "USD": Currency(Noun("dollar|dollars"), _CENT),
        "GBP": Currency(Noun("pound|pounds"), Noun("penny|pence")),
        "EUR": Currency(Noun("euro|euros"), _CENT),
        "JPY": Currency(Noun("yen")),
        "KRW": Currency(Noun("won")),
        "INR": Currency(Noun("rupee|rupees"), Noun("paisa|paise")),
        "RUB": Currency(Noun("ruble|rubles"), Noun("kopek|kopeks")),
    }
    SIGNS: ClassVar = {}  # `USD` is said as it is written
    SCALES: ClassVar = {word: Noun(word) for word in ("thousand", "million", "billion", "trillion", "lakh", "crore")}
    POINTS: ClassVar = {".": "point"}
    TIME_UNITS = Noun("hour|hours"), Noun("minute|minutes"), Noun("second|seconds")
    AND = "and"

    def __init__(self, language: Language) -> None:
        super().__init__(ENGLISH)
        self._month_comes_first = language.region in _MONTH_FIRST

    @property
    def group_marks(self) -> list[str]:
        return [","]

    @cached_property
    def months(self) -> dict[str, int]:
        return super().months | {"sept": 9}

    def own_rules(self) -> Iterator[Rule]:
        yield rf"{HOUR}(?:[:.]{MINUTE})?{SPACE}?(?P<half>{_HALF_OF_DAY})", self._time_of_day
        yield from super().own_rules()
        day = rf"{DAY}(?P<ending>(?i:st|nd|rd|th))?"
        yield rf"{self.month_pattern}\.?{SPACE}{day}(?!{SPACE}?[%$€£°])", self._month_and_day
        yield rf"{day}{SPACE}{self.month_pattern}", self._day_and_month
        yield rf"{_WHOLE}(?i:st|nd|rd|th)", lambda match: self.ordinal(self._whole(match))
        yield rf"{_WHOLE}(?i:'?s)", self._plural
        yield (
            rf"{self.amount_pattern}°(?!{SPACE}?[CF]\b)",
            lambda m: self.counted(self.amount(m), Noun("degree|degrees")),
        )
        yield rf"{self.amount_pattern}¢", lambda match: self.counted(self.amount(match), _CENT)

    def money_rules(self) -> Iterator[Rule]:
        sign = "(?P<sign>[$£€¥])"
        yield rf"{sign}{self.amount_pattern}(?P<short>(?i:k|m|bn?|tn))", self._short_money
        yield rf"{sign}{self.amount_pattern}/(?P<per>(?i:{either(_PERIODS)}))", self._rate
        yield rf"{sign}(?P<least>[1-9][0-9]{{0,2}})[-–]{self.amount_pattern}", self._range_of_money
        yield from super().money_rules()

    def rules_for_phonemes(self) -> Iterator[Rule]:
        """espeak reads the rest well."""
        yield from self.money_rules()
        yield rf"(?=\.){self.amount_pattern}(?P<unit>%)?", lambda m: self._measure(m) if m["unit"] else self._plain(m)
        yield rf"(?i:(?<=\bworld{SPACE}war{SPACE}){NUMERAL})", lambda match: self.cardinal(roman(match))
        # A lone I after a name is more often the pronoun.
        ruler = rf"(?i:(?<=\b(?:{either(_RULERS)}){SPACE})(?!I(?:{SPACE}\w|'[^s])){NUMERAL})"
        yield ruler, lambda match: f"the {self.ordinal(Amount(str(roman(match))))}"
        yield f"(?i:{NUMERAL})", self._numeral

    def roman_numeral(self, match: Match) -> str:
        is_a_drip = match[0].upper() == "IV" and words_before(match)[0] in ("an", "the", "his", "her", "my")
        return "eye vee" if is_a_drip else self.cardinal(roman(match))

    def numeric_date_rules(self) -> Iterator[Rule]:
        yield rf"(?P<first>[0-3]?[0-9])(?P<by>[-/.])(?P<second>[0-3]?[0-9])(?P=by){YEAR}", self._either_order
        yield r"(?P<first>[0-3]?[0-9])/(?P<second>[0-3]?[0-9])/(?P<year>[0-9]{2})", self._either_order

    def cardinal(self, number: int, gender: str = "") -> str:
        return self.library.words(number).replace("-", " ")

    def ordinal(self, amount: Amount) -> str:
        return self.digits(amount.whole) if amount.is_code else self._words(int(amount.whole), "ordinal")

    def year(self, digits: str) -> str:
        return f"oh {self.cardinal(int(digits))}" if digits[0] == "0" else self._words(int(digits), "numbering-year")

    def _words(self, number: int, rules: str) -> str:
        return self.library.words(number, rules).replace("-", " ")

    def plain(self, amount: Amount, match: Match) -> str:
        is_bare = amount == Amount(amount.whole) and not match.groupdict().get("minus")
        return self.year(amount.whole) if is_bare and _is_year(amount.whole) else self.number(amount)

    def clock(self, hour: int, minute: int, unit: str) -> str:
        past = "o'clock" if not minute else self.join("oh" if minute < 10 else "", self.cardinal(minute))
        return self.join(self.cardinal(hour), past)

    def date(self, day: int, month: int, year: str, match: Match) -> str:
        name, nth = self.library.month(month), self._words(day, "ordinal")
        if self._month_comes_first:
            return self.join(name, nth, self.year(year))
        return self.join(_article(match), nth, "of", name, self.year(year))

    def _whole(self, match: Match) -> Amount:
        return Amount(match["whole"].replace(",", ""), is_grouped="," in match["whole"])

    def _plural(self, match: Match) -> str:
        words = self.plain(self._whole(match), match)
        return re.sub("y$", "ie", words) + ("es" if words.endswith("x") else "s")

    def _time_of_day(self, match: Match) -> str:
        hour, minute = int(match["hour"]), int(match["minute"] or 0)
        return self.join(self.clock(hour, minute, "") if minute else self.cardinal(hour), match["half"])

    def _range_of_money(self, match: Match) -> str:
        return self.join(self.cardinal(int(match["least"])), "to", self._money(match))

    def _rate(self, match: Match) -> str:
        return self.join(self._money(match), "per", _PERIODS[match["per"].lower()])

    def _short_money(self, match: Match) -> str:
        amount = self.amount(match)._replace(scale=_SHORT_SCALES[match["short"].lower()])
        return self.money(amount, self.signs[match["sign"]])

    def _either_order(self, match: Match) -> str | None:
        first, second = int(match["first"]), int(match["second"])
        month, day = (first, second) if second > 12 or (self._month_comes_first and first <= 12) else (second, first)
        return self.date(day, month, match["year"], match) if 1 <= month <= 12 and 1 <= day <= 31 else None

    def _month_named(self, match: Match) -> str | None:
        """None where the number may count something, as in `In May 20 people died`, or the month be a verb."""
        written = match["name"]
        full = self.library.month(self.months[written.lower()])
        is_a_month = written.istitle() or written.lower() not in ("may", "march", "mar")
        is_a_day = _BEFORE_A_DAY.fullmatch(words_before(match)[0]) or not is_followed_by(match, rf"{SPACE}\w")
        is_range = is_followed_by(match, "[-–][0-9]") or match.string.endswith(("-", "–"), 0, match.start())
        has_year = is_followed_by(match, rf",?{SPACE}{YEAR}\b")
        if is_range or not ((is_a_month and is_a_day) or has_year or match["ending"]):
            return None
        return written if written.lower() == full.lower() else full.lower() if written.islower() else full

    def _month_and_day(self, match: Match) -> str | None:
        month = self._month_named(match)
        if not month or (month == match["name"] and "." in match[0]):  # which ended a sentence
            return None
        return self.join(month, self._words(int(match["day"]), "ordinal"))

    def _day_and_month(self, match: Match) -> str | None:
        if not (month := self._month_named(match)):
            return None
        return self.join(_article(match), self._words(int(match["day"]), "ordinal"), "of", month)


def _is_year(digits: str) -> bool:
    return len(digits) == 4 and 1100 <= int(digits) < 2100


def _article(match: Match) -> str:
    return "" if words_before(match) == ["the"] else "the"
