"""What the libraries know of a language's numbers: ICU, with Unicode's CLDR, and num2words where ICU has none."""

import datetime
import re
from functools import cache

from icu4py.messageformat import MessageFormat

from khumbu.text.languages import Language
from khumbu.text.scripts import foreign_words

# Asked for any other language, ICU answers in the machine's own, without a word.
IN_ICU = frozenset(
    """af ak ar az be bg bs ca ccp chr cs cy da de ee el en eo es et fa ff fi fil fo fr ga gu he hi hr hu hy id is it
    ja ka kk kl km ko ky lb lo lrc lt lv mk ms mt my nb ne nl nn pl pt qu ru se sk sq sr su sv sw ta th tr uk vec
    vi yue zh""".split()
)
# Those that ICU lacks or has wrong, with the number from which num2words errs, or has no words.
IN_NUM2WORDS = dict.fromkeys(("bn", "ce", "ro", "sl", "tet", "tg"), 10**9) | {"am": 10**6, "kn": 10**5, "te": 1000}
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u061c"))  # ICU marks where a word may be broken
_LARGEST = 10**18 - 1
_PLURALS = "{n,plural,one{one}few{few}other{other}}"


class Unspellable(Exception):
    """The number is to stay as it is written."""


class Ambiguous(Unspellable):
    """Its reading depends on grammar that the text does not show, so no back end can know it either."""


def has_numbers(language: Language) -> bool:
    return language.code in IN_ICU or language.code in IN_NUM2WORDS


@cache
def _message(pattern: str, locale: str) -> MessageFormat:
    return MessageFormat(pattern, locale)


class Spellout:
    def __init__(self, language: Language) -> None:
        self._code, self._locale = language.code, f"{language.locale}@numbers=latn;calendar=gregorian"
        self._language, self._is_in_icu, self._is_in_cldr = language, language.code in IN_ICU, language.code != "tet"
        grouped = self._format("{n,number}", 1234567.5) if self._is_in_cldr else "1.234.567,5"
        self.decimal_mark, self.group_mark = grouped[-2], grouped[-6]
        self.groups_by_hundreds = len(grouped.split(self.group_mark)[0]) == 2
        self.writes_sign_first = not self._format("{n,number,::currency/EUR}", 1)[0].isdigit()

    def _format(self, pattern: str, value: float | datetime.date) -> str:
        return _message(pattern, self._locale).format({"n": value}).translate(_INVISIBLE)

    def words(self, number: float, rules: str = "numbering") -> str:
        """`rules` names one of ICU's rule sets. It takes an unknown name for the default's."""
        if abs(number) > _LARGEST:
            raise Unspellable
        words = self._format(f"{{n,spellout,%spellout-{rules}}}", number) if self._is_in_icu else self._whole(number)
        if re.search(r"\d", words) or foreign_words(words, self._language):  # some of its Lao is Thai
            raise Unspellable
        return words.replace("i", "і") if self._code == "be" else words  # it has the Latin letter

    def _whole(self, number: float) -> str:
        from num2words import num2words

        if not isinstance(number, int) or not 0 <= number < IN_NUM2WORDS[self._code]:
            raise Unspellable
        return " ".join(num2words(number, lang=self._code).replace(",", " ").split())

    def plural(self, number: float) -> str:
        return self._format(_PLURALS, number)

    def measure(self, number: float, words: str, unit: str) -> str:
        """The number's words, with the unit's name in the form and place that they ask for."""
        phrase = self._format(f"{{n,number,::{unit} unit-width-full-name group-off .######}}", number)
        if not self._is_in_cldr or re.search(r"[%٪°$€£¥(]|\b[A-Z]{3}\b", phrase):  # CLDR has only a sign for it
            raise Unspellable
        return " ".join(re.sub(r"[0-9]+(?:[.,][0-9]+)?", lambda _: words, phrase).split())

    def month(self, number: int, short: bool = False) -> str:
        """As it stands after a day."""
        return self._format("{n,date,MMM}" if short else "{n,date,MMMM}", datetime.date(2001, number, 15))
