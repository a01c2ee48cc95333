"""A value as one of Excel's number formats shows it, in English."""

import datetime
import re
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

_LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|[_*].|\[(?![hms]+\])[^\]]*\]', re.I)
_OF_DATES = re.compile(r"\[(?:h+|m+|s+)\]|am/pm|y+|m+|d+|h+|s+|\.0+", re.I)
_DIGITS = re.compile(r"[0#?][0#?,]*(?:\.[0#?]*)?(?:e[-+]0+)?|\.[0#?]+", re.I)
_FRACTION = re.compile(r"(?:[0#?]+ +)?[0#?]+/([0#?]+|\d+)")
_QUOTED = 0xF0000  # literal characters wait in this private plane, where no code matches them
_DAY_0 = datetime.datetime(1899, 12, 31)


def shown(value: object, code: str | None) -> str:
    if value is None or isinstance(value, str | bool):
        return str(value).upper() if isinstance(value, bool) else value or ""
    sections = _LITERAL.sub(
        lambda found: "".join(map(_quoted, found[1] or found[2] or found[3] or "")), code or ""
    ).split(";")
    if isinstance(value, int | float):
        has_own_sign = value < 0 and len(sections) > 1 and "@" not in sections[1]
        section = sections[1] if has_own_sign else sections[2] if not value and len(sections) > 2 else sections[0]
        text = ("-" if value < 0 and not has_own_sign else "") + _number(Decimal(f"{abs(value):.15g}"), section)
    else:
        text = _moment(value, sections[0])
    return "".join(chr(ord(each) % _QUOTED) for each in text).strip()


def _quoted(character: str) -> str:
    return character if character == " " or ord(character) > 0xFFFF else chr(_QUOTED + ord(character))


def _number(value: Decimal, code: str) -> str:
    if fraction := _FRACTION.search(code):
        units, part = divmod(Fraction(value).limit_denominator(10 ** len(fraction[1]) - 1), 1)
        return f"{units or '' if part else units} {part or ''}" if " " in fraction[0] else str(units + part)
    if not (found := list(_DIGITS.finditer(code))):
        return re.sub("^$|general|@", f"{value:f}", code, flags=re.I)
    pattern, _, exponent = "".join(each[0] for each in found).lower().partition("e")
    whole, _, decimals = pattern.partition(".")
    if exponent:
        return f"{float(value):.{len(decimals)}E}"
    value = (
        (value * 100 ** code.count("%")).quantize(Decimal(10) ** -len(decimals), ROUND_HALF_UP)
        if value < 10**15
        else value
    )
    digits, _, rest = f"{value:{',' if ',' in whole else ''}f}".partition(".")
    rest = rest.rstrip("0").ljust(decimals.count("0"), "0")
    digits = digits.lstrip("0").zfill(whole.count("0")) + (f".{rest}" if rest else "")
    for each in reversed(found):  # as in 000-0000, the digits fill the places from the right
        own = digits if each is found[0] else digits[-len(each[0]) :]
        code, digits = code[: each.start()] + own + code[each.end() :], digits.removesuffix(own)
    return code


def _moment(value: object, code: str) -> str:
    if isinstance(value, datetime.timedelta):
        value = _DAY_0 + value
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(_DAY_0, value)
    assert isinstance(value, datetime.datetime)
    code = "m/d/yyyy" if code == "mm-dd-yy" else code  # which stands for the system's short date
    moment = value + datetime.timedelta(seconds=0.5 / 10 ** len(re.findall(r"(?<=s\.)0+|$", code, re.I)[0]))
    kinds = "".join(each.strip("[")[0] for each in _OF_DATES.findall(code.lower()))
    places = iter(range(len(kinds)))

    def part(found: re.Match[str]) -> str:
        token, at = found[0].lower(), next(places)
        if token[0] == "[":
            seconds = (moment - _DAY_0).total_seconds()
            return f"{int(seconds // 60 ** 'smh'.index(token[1])):0{len(token) - 2}d}"
        if token[0] == ".":
            return f".{moment:%f}"[: len(token)]
        names = {
            "am/pm": "%p",
            "mmm": "%b",
            "mmmm": "%B",
            "ddd": "%a",
            "dddd": "%A",
            "y": "%y",
            "yy": "%y",
            "yyyy": "%Y",
        }
        is_minutes = kinds[at - 1 : at] == "h" or kinds[at + 1 : at + 2] == "s"
        numbers = {
            "m": "%M" if is_minutes else "%m",
            "d": "%d",
            "h": "%I" if "a" in kinds else "%H",
            "s": "%S",
            "y": "%Y",
        }
        return (
            moment.strftime(names[token])
            if token in names
            else f"{int(moment.strftime(numbers[token[0]])):0{len(token)}d}"
        )

    return _OF_DATES.sub(part, code)
