"""English numbers as words. Only what has one usual reading is changed."""

import re

_INTEGER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)"
_NUMBER = re.compile(
    rf"(?<![\w.,:/])(?P<minus>(?<![^\s(])-)?(?P<currency>[$£€])?(?P<whole>{_INTEGER})(?:\.(?P<fraction>[0-9]+))?"
    r"(?P<ending>st|nd|rd|th|'?s|\s?%)?(?P<scale> (?:thousand|[mb]illion|trillion))?(?!\w|[.,:/][0-9])",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"(?<![\w:])([01]?[0-9]|2[0-4]):([0-5][0-9])(?!\w|:[0-9])")
_CURRENCIES = {"$": ("dollar", "cent", "cents"), "£": ("pound", "penny", "pence"), "€": ("euro", "cent", "cents")}
_MOST_DIGITS = 15  # a longer run is a code, and is read digit by digit


def spell_numbers(text: str) -> str:
    spelt = _NUMBER.sub(_spell, _CLOCK.sub(_spell_clock, text))
    return spelt.upper() if text.isupper() else spelt


def _words(number: int, form: str = "cardinal") -> str:
    from num2words import num2words

    return " ".join(re.sub(r"[-,]|\band\b", " ", num2words(number, to=form)).split())


def _digits(digits: str) -> str:
    return " ".join(_words(int(digit)) for digit in digits)


def _spell_clock(match: re.Match[str]) -> str:
    minutes = int(match[2])
    past = "o'clock" if not minutes else f"oh {_words(minutes)}" if minutes < 10 else _words(minutes)
    return f"{_words(int(match[1]))} {past}"


def _spell(match: re.Match[str]) -> str:
    digits, fraction = match["whole"].replace(",", ""), match["fraction"]
    ending, scale = (match["ending"] or "").strip().lower(), match["scale"] or ""
    is_code = len(digits) > _MOST_DIGITS or (digits.startswith("0") and len(digits) > 1)
    is_plain = not (fraction or scale or match["currency"] or match["minus"] or ending == "%")
    if is_code:
        words = _digits(digits)
    elif ending in ("st", "nd", "rd", "th"):
        words = _words(int(digits), "ordinal")
    else:
        is_year = is_plain and len(match["whole"]) == 4 and 1100 <= int(digits) < 2100
        words = _words(int(digits), "year" if is_year else "cardinal")
    if match["currency"] and fraction and len(fraction) == 2 and not scale:
        words = _amount(words, digits, int(fraction), *_CURRENCIES[match["currency"]])
    else:
        words += (f" point {_digits(fraction)}" if fraction else "") + scale
        if match["currency"]:
            words += f" {_CURRENCIES[match['currency']][0]}{'' if words == 'one' else 's'}"
    if ending in ("s", "'s"):
        words = re.sub("y$", "ie", words) + ("es" if words.endswith("x") else "s")
    return f"{'minus ' if match['minus'] else ''}{words}{' percent' if ending == '%' else ''}"


def _amount(words: str, digits: str, small: int, unit: str, one_small: str, many_small: str) -> str:
    parts = [f"{words} {unit}{'' if digits == '1' else 's'}"] if digits.strip("0") or not small else []
    if small:
        parts.append(f"{_words(small)} {one_small if small == 1 else many_small}")
    return " ".join(parts)
