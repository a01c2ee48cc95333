"""Finding the numbers of a text, and reading them in any language: amounts, percentages, temperatures and money.

An expression is spelt whole or not at all, and so is the token that it stands in.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import ClassVar, NamedTuple

import regex

from khumbu.errors import Unreadable
from khumbu.text.casing import upper
from khumbu.text.languages import Language
from khumbu.text.numbers.roman import ALSO_WORDS, LABELS, NUMERAL, roman
from khumbu.text.numbers.spellout import Ambiguous, Spellout, Unspellable
from khumbu.text.scripts import UNSPACED, compiled, either, is_written_in

Match = regex.Match[str]
# A pattern, and what reads its matches. That gives None where the match is not of its kind after all.
Rule = tuple[str, Callable[[Match], str | None]]

SPACE = r"[ \u00a0\u202f\u2009]"
DOT = r"(?:\.(?!\s*$|\s+\p{Lu}(?!\p{Lu})))?"  # an abbreviation's, unless it also ends the sentence
_SPELT, _REFUSED = "\x00", "\x01"  # stand for the characters of what has been read
_WORD = rf"[[\w\x00\x01]--[{UNSPACED}]]"
_BEFORE = rf"(?<!{_WORD}|/|[0-9\x00\x01][.,:])"
_AFTER = rf"(?!{_WORD}|[.,:/][0-9\x00\x01])"
_NOT_IN_A_PHONE_NUMBER = r"(?<!(?<![0-9.,])0[0-9]{0,3}(?: [0-9]{3}){0,3} (?=[0-9]+ [0-9]))"  # 0 800 123 456
_MINUS = rf"(?P<minus>(?<![^\s(（{UNSPACED}，。、：])[-−])?"
_TOKEN = rf"(?:\p{{Sc}}{SPACE})?[^\s{UNSPACED}\u3000-\u303f，；！？（）]+(?:{SPACE}[\p{{Sc}}%‰°](?![0-9\x00]))?"
_UNREAD = r"[\p{N}\p{Sc}%‰°+×÷=^#@/\x01]"
_PLAIN_FORMS = str.maketrans("％＄￥￡．：／－٪٫٬", "%$¥£.:/-%.,")
_SIGNS = {"US$": "USD", "R$": "BRL", "$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₽": "RUB", "₹": "INR"}
_SIGNS |= {"₩": "KRW", "₺": "TRY", "₴": "UAH", "₪": "ILS", "₫": "VND", "฿": "THB", "₦": "NGN", "₱": "PHP"}
_CODES = ("USD", "EUR", "GBP", "JPY", "CHF", "RUB", "BRL", "CNY", "CAD", "AUD", "MXN")
_ALWAYS_IN_CAPITALS = rf"\p{{Lu}}+\$|°[CF]|{either(_CODES)}"
_UNITS = {"%": "concentr-percent", "°C": "temperature-celsius", "°F": "temperature-fahrenheit"}
_PERCENT = {
    "ko": "퍼센트",
    "vi": "phần trăm",
    "ar": "بالمئة",
    "it": "per cento",
}  # where CLDR has no words, or rare ones
_MOST_DIGITS = 15  # a longer run is a code, and is read digit by digit


class Noun(NamedTuple):
    forms: str  # parted by bars: for one, for a few where the language has such a form, and for more
    gender: str = "masculine"


def nouns(masculine: str, feminine: str) -> tuple[Noun, Noun]:
    """Each a list of words."""
    return Noun(masculine.replace(" ", "|")), Noun(feminine.replace(" ", "|"), "feminine")


class Currency(NamedTuple):
    unit: Noun
    cent: Noun | None = None


class Amount(NamedTuple):
    whole: str  # digits; none in .5
    fraction: str = ""
    mark: str = ""
    scale: str = ""  # as it is written: million, Mio., млн
    is_grouped: bool = False

    @property
    def value(self) -> float:
        return float(f"0{self.whole}.{self.fraction}") if self.fraction else int(self.whole[:30])

    @property
    def is_code(self) -> bool:
        return (len(self.whole) > _MOST_DIGITS and not self.is_grouped) or (self.whole[:1] == "0" and self.whole != "0")


class Reader:
    """By itself it knows what CLDR does. A subclass adds a language's grammar, times and dates."""

    JOINER: ClassVar[str] = " "
    CURRENCIES: ClassVar[dict[str, Currency]] = {}
    SIGNS: ClassVar[dict[str, str]] = {code: code for code in _CODES}  # beside the signs proper
    SCALES: ClassVar[dict[str, Noun]] = {}  # by their abbreviations, parted by bars
    POINTS: ClassVar[dict[str, str]] = {}  # the word for each decimal mark
    BEFORE_CENTS: ClassVar[str] = ""
    DOT: ClassVar[str] = DOT
    COUNTED: ClassVar[tuple[Noun, ...]] = ()  # the commonest, beside money; a number before one agrees with it

    def __init__(self, language: Language) -> None:
        self.language, self.library = language, Spellout(language)
        self.signs = {sign.upper(): code for sign, code in (_SIGNS | self.SIGNS).items()}
        self._scales = {
            written.lower(): noun
            for abbreviations, noun in self.SCALES.items()
            for written in (*abbreviations.split("|"), *noun.forms.split("|"))
        }

    def spell(self, text: str, for_phonemes: bool = False) -> str:
        masked = text if text.isascii() else compiled(r"\d").sub(_ascii_digit, text).translate(_PLAIN_FORMS)
        is_upper = compiled(_ALWAYS_IN_CAPITALS).sub("", text).isupper()
        spelt: dict[int, tuple[int, str]] = {}
        for pattern, read in self._compiled_rules[for_phonemes]:
            masked = _masked(masked, pattern, read, spelt, for_phonemes)
        if not spelt or not is_written_in(masked, self.language):
            return text
        pieces: list[str] = []
        done = 0
        for token in compiled(_TOKEN).finditer(masked):
            if _SPELT in token[0] and not compiled(_UNREAD).search(token[0]):
                for start in filter(spelt.__contains__, range(*token.span())):
                    end, words = spelt[start]
                    pieces += text[done:start], upper(words, self.language) if is_upper else words
                    done = end
        return "".join(pieces) + text[done:]

    @cached_property
    def _compiled_rules(self) -> list[list[tuple[regex.Pattern[str], Callable[[Match], str | None]]]]:
        return [
            [(compiled(f"{_BEFORE}(?:{pattern}){_AFTER}"), read) for pattern, read in rules]
            for rules in (self.rules(), self.rules_for_phonemes())
        ]

    def rules(self) -> Iterator[Rule]:
        """In the order in which they are tried."""
        yield from self.own_rules()
        yield from self.money_rules()
        yield rf"{_MINUS}{self.amount_pattern}{SPACE}?(?P<unit>%|°{SPACE}?[CF]|[℃℉])", self._measure
        yield rf"{_MINUS}(?P<unit>%){self.amount_pattern}", self._measure
        yield f"{_MINUS}{self.amount_pattern}", self._plain

    def rules_for_phonemes(self) -> Iterator[Rule]:
        yield from self.rules()
        yield f"(?i:{NUMERAL})", self._numeral

    def _numeral(self, match: Match) -> str | None:
        is_labelled = words_before(match)[0].rstrip(".") in LABELS and (match[0].isupper() or len(match[0]) > 1)
        if is_labelled and not (match[0] == "I" and match.string.isupper()):
            return self.cardinal(roman(match))
        return None if match[0].lower() in ALSO_WORDS else self.roman_numeral(match)

    def roman_numeral(self, match: Match) -> str | None:
        """One that follows no label. In most languages it is an ordinal, whose form depends on the sentence."""
        if match[0].islower():
            return None
        raise Ambiguous

    def own_rules(self) -> Iterator[Rule]:
        """Without a language's grammar: a dot in mid-sentence makes an ordinal, and an ending may change the stem."""
        yield r"[0-9]+(?:\.(?=\s+\p{Ll})|[-:]\p{L}+)|\p{L}+-[0-9]+", refuse

    def money_rules(self) -> Iterator[Rule]:
        sign = f"(?P<sign>(?i:{either(self.signs)}))"
        first = rf"{_MINUS}{sign}{SPACE}?{self.amount_pattern}", self._money
        last = rf"{_MINUS}{self.amount_pattern}{SPACE}?{sign}(?:(?<=€)(?P<cents>[0-9]{{2}})|(?<=\p{{sc=Cyrl}}){DOT})?"
        yield from (first, (last, self._money)) if self.library.writes_sign_first else ((last, self._money), first)

    @property
    def group_marks(self) -> list[str]:
        own = self.library.group_mark
        return [SPACE] if own.isspace() else [SPACE, regex.escape(own)]

    @cached_property
    def amount_pattern(self) -> str:
        lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|" if self.library.groups_by_hundreds else ""
        groups = "|".join(rf"(?:{mark}[0-9]{{3}})+" for mark in self.group_marks)
        mark = f"(?P<mark>[{''.join(self.POINTS) or self.library.decimal_mark}])(?P<fraction>[0-9]+)"
        whole = rf"(?P<whole>{lakhs}{_NOT_IN_A_PHONE_NUMBER}[1-9][0-9]{{0,2}}(?:{groups})(?![0-9])|[0-9]+)"
        scale = (
            rf"(?:{SPACE}?(?P<scale>(?i:{either(self._scales)}))(?!{_WORD})(?P<dot>{self.DOT}))?"
            if self._scales
            else ""
        )
        return rf"(?:(?<!(?<![\w.,])[.,]){whole}(?:{mark})?|(?<![\w.,)\]])(?=\.){mark}){scale}"

    def amount(self, match: Match) -> Amount:
        found = match.groupdict("")
        whole = regex.sub("[^0-9]", "", found["whole"])
        return Amount(whole, found["fraction"], found["mark"], found.get("scale", ""), whole != found["whole"])

    def join(self, *parts: str) -> str:
        return self.JOINER.join(filter(None, parts))

    def cardinal(self, number: int, gender: str = "") -> str:
        """Without a gender, as in counting."""
        return self.library.words(number, "cardinal-sinokorean" if self.language.code == "ko" else "numbering")

    def digits(self, digits: str) -> str:
        return self.join(*(self.cardinal(int(digit)) for digit in digits))

    def decimal(self, amount: Amount) -> str:
        if self.POINTS:
            whole = self.cardinal(int(amount.whole)) if amount.whole else ""
            return self.join(whole, self.POINTS[amount.mark], self.decimal_places(amount.fraction))
        if len(amount.whole + amount.fraction) > 9:
            raise Unspellable
        return self.library.words(amount.value, "cardinal-sinokorean" if self.language.code == "ko" else "numbering")

    def decimal_places(self, digits: str) -> str:
        return self.digits(digits)

    def number(self, amount: Amount, gender: str = "") -> str:
        scale = self._scales.get(amount.scale.lower())
        if amount.is_code and not amount.fraction:
            words = self.digits(amount.whole)
        elif len(amount.whole) > 18:
            raise Unspellable
        else:
            words = (
                self.decimal(amount)
                if amount.fraction
                else self.cardinal(int(amount.whole), scale.gender if scale else gender)
            )
        if scale and not self._is_whole_word(amount.scale):
            return self.join(words, self.form(scale, amount._replace(scale="")))
        return self.join(words, amount.scale)

    def form(self, noun: Noun, amount: Amount) -> str:
        forms = noun.forms.split("|")
        plural = "other" if amount.scale else self.library.plural(amount.value)
        return forms[{"one": 0, "few": 1}.get(plural, -1) if len(forms) > 1 else 0]

    def counted(self, amount: Amount | int, noun: Noun) -> str:
        amount = Amount(str(amount)) if isinstance(amount, int) else amount
        return self.join(self.number(amount, noun.gender), self.form(noun, amount))

    def money(self, amount: Amount, code: str) -> str:
        if code not in self.CURRENCIES:
            value = 10**6 if amount.scale else amount.value
            return self.library.measure(value, self.number(amount, "masculine"), f"currency/{code}")
        unit, cent = self.CURRENCIES[code]
        if not cent or len(amount.fraction) != 2 or amount.scale:
            return self.counted(amount, unit)
        whole, cents = amount._replace(whole=amount.whole or "0", fraction=""), int(amount.fraction)
        if not cents or not int(whole.whole):
            return self.counted(cents, cent) if cents else self.counted(whole, unit)
        return self.join(self.counted(whole, unit), self.BEFORE_CENTS, self.cents(cents, cent))

    def cents(self, number: int, cent: Noun) -> str:
        """After the larger unit."""
        return self.counted(number, cent)

    def measure(self, amount: Amount, unit: str) -> str:
        if unit == "%" and self.language.code in _PERCENT:
            return self.join(self.number(amount), _PERCENT[self.language.code])
        return self.library.measure(amount.value, self.number(amount, "masculine"), f"measure-unit/{_UNITS[unit]}")

    @cached_property
    def minus(self) -> str:
        words, one = self.library.words(-7), self.library.words(7)
        if not words.endswith(one):
            raise Unspellable
        return words.removesuffix(one).strip()

    def signed(self, match: Match, words: str) -> str:
        """With the minus before it, and with a full stop that was taken for an abbreviation's."""
        found = match.groupdict("")
        dot = found["dot"] if self._is_whole_word(found.get("scale", "")) else ""
        return self.join(self.minus if found.get("minus") else "", words) + dot

    def _is_whole_word(self, scale: str) -> bool:
        return bool(scale) and scale.lower() in self._scales[scale.lower()].forms.lower().split("|")

    def _money(self, match: Match) -> str:
        amount = self.amount(match)
        if cents := match.groupdict().get("cents"):
            if amount.fraction or amount.scale:
                raise Unspellable
            amount = amount._replace(fraction=cents, mark=self.library.decimal_mark)
        if gender := self._gender_of_unit_after(match):  # $200 pesos
            return self.signed(match, self.number(amount, gender))
        return self.signed(match, self.money(amount, self.signs[match["sign"].upper()]))

    def _gender_of_unit_after(self, match: Match) -> str:
        named = compiled(rf"(?i){SPACE}(?:d[ei] |d')?(\p{{L}}+)").match(match.string, match.end())
        return self._unit_genders.get(named[1].lower(), "") if named else ""

    @cached_property
    def _unit_genders(self) -> dict[str, str]:
        return _genders_of(unit for unit, _ in self.CURRENCIES.values())

    def _measure(self, match: Match) -> str:
        unit = "".join(unicodedata.normalize("NFKC", match["unit"]).split())
        return self.signed(match, self.measure(self.amount(match), unit))

    def _plain(self, match: Match) -> str:
        return self.signed(match, self.plain(self.amount(match), match))

    def plain(self, amount: Amount, match: Match) -> str:
        """A number with no sign of what it counts, other than the words around it."""
        if not (following := compiled(rf"{SPACE}(\p{{L}}+)").match(match.string, match.end())):
            return self.number(amount)
        gender = self._genders.get(following[1].lower(), "")
        if not gender and not (amount.fraction or amount.scale or amount.is_code):
            gender = self.gender_before(following[1], amount, match)
        return self.number(amount, gender)

    def gender_before(self, word: str, amount: Amount, match: Match) -> str:
        """The gender that a whole number takes from the next word, or none if it does not count that."""
        return ""

    @cached_property
    def _genders(self) -> dict[str, str]:
        cents = (cent for _, cent in self.CURRENCIES.values() if cent)
        return _genders_of([*self.COUNTED, *cents]) | self._unit_genders


def _genders_of(nouns: Iterable[Noun]) -> dict[str, str]:
    return {form: noun.gender for noun in nouns for form in noun.forms.lower().split("|")}


def refuse(match: Match) -> str:
    raise Unspellable


def words_before(match: Match, count: int = 1) -> list[str]:
    """In lower case, and empty where there are none."""
    words = match.string[max(0, match.start() - 60) : match.start()].lower().split()
    return ([""] * count + words)[-count:]


def is_followed_by(match: Match, pattern: str) -> bool:
    return bool(compiled(pattern).match(match.string, match.end()))


def _ascii_digit(match: Match) -> str:
    return str(unicodedata.decimal(match[0], 0))


def _masked(
    text: str,
    pattern: regex.Pattern[str],
    read: Callable[[Match], str | None],
    spelt: dict[int, tuple[int, str]],
    for_phonemes: bool,
) -> str:
    """Hides what the rule reads or refuses from later rules, and notes the words by where they start."""

    def mask(match: Match) -> str:
        try:
            if (words := read(match)) is None:
                return match[0]
        except Unspellable as why:
            if for_phonemes and isinstance(why, Ambiguous):
                phrase = " ".join([match[0], *text[match.end() :].split()[:1]])
                raise Unreadable(f"the number in {phrase[:40]!r} can be read in several ways; write it out") from None
            return _REFUSED * len(match[0])
        spelt[match.start()] = match.end(), words
        return _SPELT * len(match[0])

    return pattern.sub(mask, text)
