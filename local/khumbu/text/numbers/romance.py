"""French, Spanish, Italian and Portuguese numbers. Where no sign tells a number's gender, it is read as in counting."""

import re
from collections.abc import Iterator
from typing import ClassVar

from khumbu.text.languages import Language
from khumbu.text.numbers.calendar import DAY, HOUR, MINUTE, ROMAN, CalendarReader
from khumbu.text.numbers.genders import GENDERS
from khumbu.text.numbers.reader import (
    SPACE,
    Amount,
    Currency,
    Match,
    Noun,
    Rule,
    is_followed_by,
    nouns,
    refuse,
    words_before,
)
from khumbu.text.numbers.roman import roman
from khumbu.text.numbers.spellout import Unspellable
from khumbu.text.scripts import either

F = "feminine"


class Romance(CalendarReader):
    ORDINALS: ClassVar[dict[str, str]]  # an ending, and the rule set that it asks for
    LARGEST_ORDINAL: ClassVar[int] = 1999  # ICU's forms for larger ones are not those in use
    MILLIONS: ClassVar[str]  # the end of a number that takes `of` before its noun
    OF: ClassVar[str] = "de"
    IN_DATES: ClassVar[str] = ""  # between day, month and year

    @property
    def group_marks(self) -> list[str]:
        return [SPACE, r"\." if self.library.decimal_mark == "," else ","]

    def own_rules(self) -> Iterator[Rule]:
        yield from super().own_rules()
        groups = "|".join(self.group_marks)
        whole = rf"(?P<whole>[1-9][0-9]{{0,2}}(?:(?:{groups})[0-9]{{3}})+|[0-9]+)"
        yield (
            rf"{whole}(?:\.(?=[ºª°ᵉ]))?(?P<ending>(?i:{either(self.ORDINALS)}))(?!(?<=[°º]){SPACE}?[CF]\b)",
            self._ordinal,
        )
        yield rf"{DAY}(?={SPACE}(?:(?i:de){SPACE})?{self.month_pattern})", lambda match: self.day(int(match["day"]))
        yield r"[0-9]+\.[ºª]\p{L}*", refuse
        yield rf"(?<=\b(?i:siglos?|séculos?){SPACE}){ROMAN}", lambda match: self.cardinal(roman(match))

    def cardinal(self, number: int, gender: str = "") -> str:
        return self.library.words(number, f"cardinal-{gender}" if gender else "numbering")

    def gender_before(self, word: str, amount: Amount, match: Match) -> str:
        may_be_a_year = 1000 <= amount.value < 2100 and not amount.is_grouped
        if may_be_a_year or len({self.number(amount, gender) for gender in ("", "masculine", F)}) == 1:
            return ""
        return GENDERS[self.language.code].of(word.lower(), words_before(match)[0], amount.value != 1)

    def ordinal(self, number: int, rules: str = "masculine") -> str:
        if not 0 < number <= self.LARGEST_ORDINAL:
            raise Unspellable
        return self.library.words(number, f"ordinal-{rules}")

    def _ordinal(self, match: Match) -> str:
        return self.ordinal(int(re.sub("[^0-9]", "", match["whole"])[:30]), self.ORDINALS[match["ending"].lower()])

    def decimal_places(self, digits: str) -> str:
        rest = digits.lstrip("0")
        if not 0 < len(rest) <= 3:
            return self.digits(digits)
        return self.join(self.digits(digits[: -len(rest)]), self.cardinal(int(rest)))

    def counted(self, amount: Amount | int, noun: Noun) -> str:
        amount = Amount(str(amount)) if isinstance(amount, int) else amount
        words, name = self.number(amount, noun.gender), self.form(noun, amount)
        return self.join(words, self.of(name) if re.search(f"(?i)(?:{self.MILLIONS})$", words) else name)

    def of(self, name: str) -> str:
        return f"{self.OF} {name}"

    def day(self, number: int) -> str:
        return self.ordinal(1) if number == 1 else self.cardinal(number)

    def date(self, day: int, month: int, year: str, match: Match) -> str:
        return self.join(self.day(day), self.IN_DATES, self.library.month(month), self.IN_DATES, self.year(year))

    def hours_rule(self) -> Rule:
        """14h30, 14 h 30 and 14h."""
        return rf"{HOUR}{SPACE}?(?P<unit>[hH])(?:{SPACE}?{MINUTE}(?:{SPACE}?min)?)?", self.read_clock


class French(Romance):
    CURRENCIES: ClassVar = {
        "EUR": Currency(Noun("euro|euros"), Noun("centime|centimes")),
        "USD": Currency(Noun("dollar|dollars"), Noun("cent|cents")),
        "GBP": Currency(Noun("livre|livres", F), Noun("penny|pence")),
        "JPY": Currency(Noun("yen|yens")),
        "CHF": Currency(Noun("franc suisse|francs suisses"), Noun("centime|centimes")),
    }
    SCALES: ClassVar = {"million": Noun("million|millions"), "Md|Mds|Mrd": Noun("milliard|milliards")}
    POINTS: ClassVar = {",": "virgule", ".": "point"}
    TIME_UNITS = Noun("heure|heures", F), Noun("minute|minutes", F), Noun("seconde|secondes", F)
    AFTER_A_TIME = "heures?|h"
    COUNTED = nouns(
        "", "heure heures minute minutes seconde secondes semaine semaines année années fois personne personnes"
    )
    ORDINALS: ClassVar = {
        ending + plural: gender + ("-plural" if plural else "")
        for gender, endings in (("masculine", "er ᵉʳ ier e ᵉ è ème eme ième"), (F, "re ʳᵉ ère ere ière"))
        for ending in endings.split()
        for plural in ("", "s")
    }
    LARGEST_ORDINAL = 999_999
    MILLIONS = "(?:mi|bi)lli(?:on|ard)s?"

    def own_rules(self) -> Iterator[Rule]:
        yield self.hours_rule()
        yield rf"{ROMAN}(?:e|er|ème|ᵉ)", lambda match: self.ordinal(roman(match))
        yield rf"(?<=\p{{Lu}}\p{{Ll}}+{SPACE})(?=[IVX]{{2}}){ROMAN}", lambda match: self.cardinal(roman(match))
        yield r"2(?i:n?d)(?P<ending>(?i:e?s?))", lambda match: f"second{match['ending'].lower()}"
        yield rf"{self.amount_pattern}{SPACE}?(?P<short>[kM])(?P<sign>[€$£])", self._short_money
        yield from super().own_rules()

    def cardinal(self, number: int, gender: str = "") -> str:
        return _in_the_usual_spelling(super().cardinal(number, gender))

    def ordinal(self, number: int, rules: str = "masculine") -> str:
        words = _in_the_usual_spelling(super().ordinal(number, rules))
        return re.sub("(cents?|mille) et ", r"\1 ", words).replace("quatre-vingt-et ", "quatre-vingt-")

    def roman_numeral(self, match: Match) -> str:
        return self.cardinal(roman(match))

    def cents(self, number: int, cent: Noun) -> str:
        return self.cardinal(number) if number >= 10 else self.counted(number, cent)

    def of(self, name: str) -> str:
        return f"d'{name}" if name[0] in "aeiou" else f"de {name}"

    def clock(self, hour: int, minute: int, unit: str) -> str:
        return self.join(self.counted(hour, self.TIME_UNITS[0]), self.cardinal(minute, F) if minute else "")

    def _short_money(self, match: Match) -> str:
        amount = self.amount(match)
        shift = 3 if match["short"] == "k" else 0
        if amount.scale or len(amount.fraction) > (shift or 9):
            raise Unspellable
        if shift:
            amount = Amount((amount.whole + amount.fraction.ljust(shift, "0")).lstrip("0") or "0")
        else:
            amount = amount._replace(scale=self.form(self.SCALES["million"], amount))
        return self.money(amount, self.signs[match["sign"]])


def _in_the_usual_spelling(french: str) -> str:
    """ICU mixes the old and the reformed one, and forgets the plural before millions."""
    french = re.sub("quatre-vingt (?!mill|bill)", "quatre-vingt-", french.replace("-et-", " et "))
    french = re.sub(
        "(quatre-vingt|(?:deux|trois|quatre|cinq|six|sept|huit|neuf) cent) (?=[mb]illi(?:on|ard)s)", r"\1s ", french
    )
    return french.replace("vingts mille", "vingt mille")


class Spanish(Romance):
    CURRENCIES: ClassVar = {
        "EUR": Currency(Noun("euro|euros"), Noun("céntimo|céntimos")),
        "USD": Currency(Noun("dólar|dólares"), Noun("centavo|centavos")),
        "peso": Currency(Noun("peso|pesos"), Noun("centavo|centavos")),
        "GBP": Currency(Noun("libra|libras", F), Noun("penique|peniques")),
        "JPY": Currency(Noun("yen|yenes")),
        "INR": Currency(Noun("rupia|rupias", F)),
    }
    SCALES: ClassVar = {forms.partition("|")[0]: Noun(forms) for forms in ("mil", "millón|millones", "billón|billones")}
    POINTS: ClassVar = {",": "coma", ".": "punto"}
    BEFORE_CENTS = "con"
    TIME_UNITS = Noun("hora|horas", F), Noun("minuto|minutos"), Noun("segundo|segundos")
    AFTER_A_TIME = "horas?|hrs?|hs|h"
    COUNTED = nouns(
        "año años mes meses día días minuto minutos segundo segundos metro metros kilómetro kilómetros grado grados",
        "hora horas semana semanas vez veces persona personas",
    )
    AND = "y"
    ORDINALS: ClassVar = {
        **dict.fromkeys(("º", "o", "ro", "do", "to", "mo", "vo", "no"), "masculine"),
        **dict.fromkeys(("ª", "ra", "da", "ta", "ma", "va", "na"), F),
        **dict.fromkeys(("er", "ᵉʳ", ".er"), "masculine-adjective"),
    }
    MILLIONS = "[mb]ill(?:ón|ones)"
    IN_DATES = "de"

    def __init__(self, language: Language) -> None:
        super().__init__(language)
        if language.region in ("mx", "ar", "cl", "co", "uy", "do", "cu"):
            self.signs["$"] = "peso"

    def own_rules(self) -> Iterator[Rule]:
        yield from super().own_rules()
        yield self.hours_rule()
        yield rf"{HOUR}\.{MINUTE}(?={SPACE}?(?i:[ap]\.? ?m)\b)", self.read_clock
        if not self.language.region:  # a thousand in Mexico, and a decimal in Spain
            yield rf"(?:\p{{Sc}}{SPACE}?)?[1-9][0-9]{{0,2}},[0-9]{{3}}", refuse

    def ordinal(self, number: int, rules: str = "masculine") -> str:
        return super().ordinal(number, rules).replace("octingésim", "octingentésim")  # ICU's slip

    def measure(self, amount: Amount, unit: str) -> str:
        return self.join(self.number(amount), "por ciento") if unit == "%" else super().measure(amount, unit)

    def clock(self, hour: int, minute: int, unit: str) -> str:
        past = f"y {self.cardinal(minute)}" if minute else ""
        return self.join(self.counted(hour, self.TIME_UNITS[0]) if unit else self.cardinal(hour, F), past)


class Italian(Romance):
    CURRENCIES: ClassVar = {
        "EUR": Currency(Noun("euro"), Noun("centesimo|centesimi")),
        "USD": Currency(Noun("dollaro|dollari"), Noun("centesimo|centesimi")),
        "GBP": Currency(Noun("sterlina|sterline", F), Noun("penny")),
        "JPY": Currency(Noun("yen")),
    }
    SCALES: ClassVar = {"mln": Noun("milione|milioni"), "mld": Noun("miliardo|miliardi")}
    POINTS: ClassVar = {",": "virgola", ".": "punto"}
    BEFORE_CENTS = AND = "e"
    TIME_UNITS = Noun("ora|ore", F), Noun("minuto|minuti"), Noun("secondo|secondi")
    COUNTED = nouns("anno mese giorno minuto secondo metro chilometro grado", "settimana volta persona")
    ORDINALS: ClassVar = {"º": "masculine", "°": "masculine", "ª": F}
    MILLIONS = "mili(?:on[ei]|ard[oi])"
    OF = "di"

    def own_rules(self) -> Iterator[Rule]:
        yield rf"(?<=\b(?i:alle|dalle|ore){SPACE}){HOUR}[.,]{MINUTE}", self.read_clock
        yield f"1{SPACE}(?i:ora)", lambda match: "un'ora"
        yield rf"{ROMAN}(?={SPACE}(?i:secolo))", lambda match: self.ordinal(roman(match))
        yield from super().own_rules()

    def roman_numeral(self, match: Match) -> None:
        """espeak reads it as an ordinal, as people do."""

    def _ordinal(self, match: Match) -> str:
        """Without an article or a month, 25° may be degrees."""
        has_article = re.fullmatch("il|al|del|dal|nel|sul|un|suo|.*l'[0-9]*", words_before(match)[0])
        if match["ending"] == "°" and not has_article and not is_followed_by(match, SPACE + self.month_pattern):
            raise Unspellable
        return super()._ordinal(match)

    def cardinal(self, number: int, gender: str = "") -> str:
        """Only one itself agrees with its noun."""
        return re.sub(r"tré(?=\w)", "tre", super().cardinal(number, gender if number == 1 else ""))

    def ordinal(self, number: int, rules: str = "masculine") -> str:
        return super().ordinal(number, rules).replace("centoott", "centott")

    def clock(self, hour: int, minute: int, unit: str) -> str:
        return self.join(self.cardinal(hour, F), f"e {self.cardinal(minute)}" if minute else "")


class Portuguese(Romance):
    CURRENCIES: ClassVar = {
        "BRL": Currency(Noun("real|reais"), Noun("centavo|centavos")),
        "EUR": Currency(Noun("euro|euros"), Noun("cêntimo|cêntimos")),
        "USD": Currency(Noun("dólar|dólares"), Noun("centavo|centavos")),
        "GBP": Currency(Noun("libra|libras", F), Noun("pêni|pence")),
        "JPY": Currency(Noun("iene|ienes")),
    }
    SCALES: ClassVar = {
        "mil": Noun("mil"),
        "mi": Noun("milhão|milhões"),
        "bi": Noun("bilhão|bilhões"),
        "tri": Noun("trilhão|trilhões"),
    }
    POINTS: ClassVar = {",": "vírgula", ".": "ponto"}
    BEFORE_CENTS = AND = "e"
    TIME_UNITS = Noun("hora|horas", F), Noun("minuto|minutos"), Noun("segundo|segundos")
    AFTER_A_TIME = "horas?|hs?"
    COUNTED = nouns("", "hora horas semana semanas vez vezes pessoa pessoas")
    ORDINALS: ClassVar = {"º": "masculine", "o": "masculine", "ª": F, "a": F}
    MILLIONS = "il[hi](?:ão|ões)"
    IN_DATES = "de"

    def own_rules(self) -> Iterator[Rule]:
        yield self.hours_rule()
        yield from super().own_rules()

    def money_rules(self) -> Iterator[Rule]:
        yield rf"(?P<sign>R\$){SPACE}?{self.amount_pattern}", self._money
        yield from super().money_rules()

    def cardinal(self, number: int, gender: str = "") -> str:
        """Only the last group of three may have `e` before it, where ICU puts one before others too."""
        millions, rest = divmod(number, 10**6)
        if self.language.region != "br" and 1000 <= millions < 10**6:  # which ICU counts twice
            after = super().cardinal(10**6 + rest, gender).removeprefix("um milhão")
            words = f"{self.cardinal(millions)} milhões{after}"
        else:
            words = super().cardinal(number, gender)
        return re.sub(r"(?<=ão|es) e (?=.*(?:\bmil|ão|ões) (?!milh))", " ", words)

    def form(self, noun: Noun, amount: Amount) -> str:
        return noun.forms.rpartition("|")[2] if not amount.value else super().form(noun, amount)

    def day(self, number: int) -> str:
        return super().day(number) if self.language.region == "br" else self.cardinal(number)

    def clock(self, hour: int, minute: int, unit: str) -> str:
        return self.join(self.counted(hour, self.TIME_UNITS[0]), f"e {self.cardinal(minute)}" if minute else "")
