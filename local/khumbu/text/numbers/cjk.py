"""Chinese and Japanese numbers, in characters. Their counters, such as 年 and 番目, are written out already."""

import re
from collections.abc import Iterator
from typing import ClassVar

from khumbu.text.numbers.calendar import CalendarReader
from khumbu.text.numbers.reader import SPACE, Amount, Currency, Match, Noun, Rule, is_followed_by

# Before these, two is 两.
_CHINESE_COUNTERS = (
    "[个個位只隻件本张張条條次天年人名种種家台辆輛岁歲块塊元点點倍份杯瓶周斤米]|小[时時]|分[钟鐘]|公[里斤]"
)
_TRADITIONAL = str.maketrans("两点万亿欧镑韩负", "兩點萬億歐鎊韓負")


class InCharacters(CalendarReader):
    JOINER = ""
    SIGNS: ClassVar = {}
    SCALES: ClassVar = {word: Noun(word) for word in ("万", "萬", "亿", "億", "兆", "千", "百万", "千万", "万亿")}
    POINTS: ClassVar = {".": "点"}

    @property
    def group_marks(self) -> list[str]:
        return [","]

    def own_rules(self) -> Iterator[Rule]:
        yield r"0[0-9]{1,4}(?:-[0-9]{3,8}){1,2}", lambda match: "-".join(map(self.digits, match[0].split("-")))
        yield from super().own_rules()

    def numeric_date_rules(self) -> Iterator[Rule]:
        """The year comes first, or the order is unknown."""
        return iter(())

    def date(self, day: int, month: int, year: str, match: Match) -> str:
        return f"{self.year(year)}年{self.cardinal(month)}月{self.cardinal(day)}日"

    def plain(self, amount: Amount, match: Match) -> str:
        if len(amount.whole) == 2 and is_followed_by(match, "[月日号號时時点點分秒]"):  # 08月
            amount = amount._replace(whole=str(int(amount.whole)))
        return self.number(amount)

    def measure(self, amount: Amount, unit: str) -> str:
        return super().measure(amount, unit).replace(" ", "")


class Chinese(InCharacters):
    CURRENCIES: ClassVar = {
        code: Currency(Noun(name))
        for code, name in {"JPY": "元", "USD": "美元", "EUR": "欧元", "GBP": "英镑", "KRW": "韩元"}.items()
    }  # here ¥ is the yuan
    TIME_UNITS = Noun("点"), Noun("分"), Noun("秒")

    def join(self, *parts: str) -> str:
        words = super().join(*parts)
        return words.translate(_TRADITIONAL) if self.language.script == "Hant" else words

    def own_rules(self) -> Iterator[Rule]:
        yield from super().own_rules()
        yield (
            rf"(?P<year>[12][0-9]{{3}}|0[0-9])(?!(?<=00)年(?:前(?![后後])|[来來]|的?[历歷]史))(?={SPACE}?年|[-~—至到][0-9]{{4}}年)",
            lambda match: self.year(match["year"]),
        )
        yield r"(?P<phone>1[3-9][0-9]{9})(?<!000)", lambda match: self.digits(match["phone"])
        yield rf"(?<=第{SPACE}?)(?P<whole>[0-9]{{1,15}})", lambda match: self._in_myriads(int(match["whole"]))

    def cardinal(self, number: int, gender: str = "") -> str:
        if number == 2 and gender:  # it counts something
            return self.join("两")
        return self.join(re.sub("(?<![十百零廿])二(?=[千万萬亿億])", "两", self._in_myriads(number)))

    def _in_myriads(self, number: int) -> str:
        """ICU leaves out the 零 after 亿."""
        high, low = divmod(number, 10**8)
        if not high:
            return self.library.words(low, "cardinal")
        rest = re.sub("^十", "一十", self._in_myriads(low)) if low else ""
        return self.join(self._in_myriads(high), "亿", "零" if 0 < low < 10**7 else "", rest)

    def year(self, digits: str) -> str:
        return self.digits(digits)

    def plain(self, amount: Amount, match: Match) -> str:
        if (
            amount == Amount("2")
            and not match["minus"]
            and is_followed_by(match, f"{SPACE}?(?!年[级級])(?:{_CHINESE_COUNTERS})")
        ):
            return self.cardinal(2, "counting")
        return super().plain(amount, match)

    def measure(self, amount: Amount, unit: str) -> str:
        return self.join("百分之", self.number(amount)) if unit == "%" else super().measure(amount, unit)

    def clock(self, hour: int, minute: int, unit: str) -> str:
        minutes = self.join("零" if minute < 10 else "", self.cardinal(minute), "分") if minute else ""
        return self.join(self.counted(hour, self.TIME_UNITS[0]), minutes)


class Japanese(InCharacters):
    CURRENCIES: ClassVar = {
        "JPY": Currency(Noun("円")),
        "USD": Currency(Noun("ドル"), Noun("セント")),
        "EUR": Currency(Noun("ユーロ"), Noun("セント")),
        "GBP": Currency(Noun("ポンド"), Noun("ペンス")),
        "KRW": Currency(Noun("ウォン")),
    }
    TIME_UNITS = Noun("時"), Noun("分"), Noun("秒")

    def rules_for_phonemes(self) -> Iterator[Rule]:
        """Open JTalk reads digits better than their characters, since it knows which counter follows."""
        yield from super().own_rules()
        yield from self.money_rules()

    def measure(self, amount: Amount, unit: str) -> str:
        return f"{self.number(amount)}度" if unit == "°C" else super().measure(amount, unit)

    def cardinal(self, number: int, gender: str = "") -> str:
        words = self.library.words(number, "cardinal") if number else "零"
        return re.sub("(?<![二三四五六七八九])千(?=.*[万億兆])", "一千", words)

    def clock(self, hour: int, minute: int, unit: str) -> str:
        hours, minutes, _ = self.TIME_UNITS
        return self.join(self.counted(hour, hours), self.counted(minute, minutes) if minute else "")
