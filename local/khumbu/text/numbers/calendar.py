"""Times and dates, for the languages whose grammar is known."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

from khumbu.text.numbers.reader import SPACE, Match, Noun, Reader, Rule
from khumbu.text.scripts import either

HOUR, MINUTE = "(?P<hour>[01]?[0-9]|2[0-4])", "(?P<minute>[0-5][0-9])"
DAY, YEAR = "(?P<day>0?[1-9]|[12][0-9]|3[01])", "(?P<year>[12][0-9]{3})"
ROMAN = r"(?P<roman>(?=[IVX])X{0,2}(?:IX|IV|V?I{0,3}))"  # as far as centuries go
_MONTH = "(?P<month>0?[1-9]|1[0-2])"


class CalendarReader(Reader, ABC):
    TIME_UNITS: ClassVar[tuple[Noun, Noun, Noun]]  # hours, minutes and seconds
    AFTER_A_TIME: ClassVar[str] = "(?!)"  # a word for the hours, which the reading replaces
    AND: ClassVar[str] = ""

    def own_rules(self) -> Iterator[Rule]:
        yield rf"{YEAR}(?P<by>[-/.]){_MONTH}(?P=by){DAY}", self._date
        yield from self.numeric_date_rules()
        unit = rf"{SPACE}?(?P<unit>(?i:{self.AFTER_A_TIME}))"
        yield rf"{HOUR}:{MINUTE}:(?P<second>[0-5][0-9])(?:{unit})?", self._time_with_seconds
        yield rf"{HOUR}(?::{MINUTE}(?:{unit})?|\.{MINUTE}{unit})", self.read_clock

    def numeric_date_rules(self) -> Iterator[Rule]:
        yield rf"{DAY}(?P<by>[-/.]){_MONTH}(?P=by){YEAR}", self._date
        yield rf"(?=[0-9]{{2}}[/.][0-9]{{2}}){DAY}(?P<by>[/.]){_MONTH}(?P=by)(?P<year>[0-9]{{2}})", self._date

    @cached_property
    def months(self) -> dict[str, int]:
        """By their names and abbreviations, in lower case."""
        return {
            self.library.month(number, short).lower().rstrip("."): number
            for number in range(1, 13)
            for short in (True, False)
        }

    @property
    def month_pattern(self) -> str:
        return rf"(?P<name>(?i:{either(self.months)}))\b"

    def _date(self, match: Match) -> str:
        return self.date(int(match["day"]), int(match["month"]), match["year"], match)

    def read_clock(self, match: Match) -> str:
        return self.clock(int(match["hour"]), int(match["minute"] or 0), match.groupdict().get("unit") or "")

    def _time_with_seconds(self, match: Match) -> str:
        values = (int(match[part]) for part in ("hour", "minute", "second"))
        hours, minutes, seconds = map(self.counted, values, self.TIME_UNITS)
        return self.join(hours, minutes, self.AND, seconds)

    def year(self, digits: str) -> str:
        return self.digits(digits) if digits.startswith("0") else self.cardinal(int(digits))

    @abstractmethod
    def clock(self, hour: int, minute: int, unit: str) -> str: ...

    @abstractmethod
    def date(self, day: int, month: int, year: str, match: Match) -> str: ...
