"""The conditions of --keep, and holding cuts to them. They are parsed, and never evaluated as code."""

import math
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from khumbu.errors import UserError, did_you_mean
from khumbu.manifests import Cut
from khumbu.scores.names import AUDIT

OVER_THE_AUDIT_SCORE = "over --max-audit-score"
_MOST_CHARACTERS = 100_000
_ITEM = r"""(?:"[^"]*"|'[^']*'|[^\s,"'<>=!~][^\s,<>=!~]*)"""
_CONDITION = re.compile(
    rf"(?P<field>\w[\w.]*)\s*(?P<sign><=|>=|==|!=|!~|[<>=~])\s*(?P<values>{_ITEM}(?:,{_ITEM}(?=[\s,]|$))*)"
    r"(?:$|[\s,]+(?:(?:and|&&)\s+)?)"
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OF_THE_CUT = ("id", "duration", "start", "sampling_rate", "recording.id")
_OF_THE_SUPERVISION = ("text", "speaker", "gender", "language")
_ALWAYS = {"recording" if "." in name else name: operator.attrgetter(name) for name in _OF_THE_CUT}


class Condition(NamedTuple):
    field: str
    sign: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        values = (each if re.fullmatch(r"[^\s,\"']+", each) else repr(each) for each in self.values)
        return f"{self.field}{self.sign}{','.join(values)}"

    @property
    def root(self) -> str:
        """The key in `custom`, where the field is inside it."""
        return self.field.partition(".")[0]

    @property
    def is_negative(self) -> bool:
        return self.sign.startswith("!")

    def test(self) -> Callable[[Any], bool]:
        """Of a value that is there."""
        if order := _ORDERS.get(self.sign):
            limit = float(self.values[0])
            return lambda value: bool(
                order(self._measure(value) if isinstance(value, str) else _as_number(value), limit)
            )
        words, numbers, wanted = (
            set(map(_composed, self.values)),
            set(map(_as_number, self.values)),
            not self.is_negative,
        )
        numbers.discard(math.nan)
        if "~" in self.sign:
            return lambda value: any(word in _composed(value) for word in words) == wanted

        def is_among(value: Any) -> bool:
            if isinstance(value, bool):
                return str(value).lower() in map(str.lower, words) or value in numbers
            return value in numbers if isinstance(value, int | float) else _composed(value) in words

        return lambda value: is_among(value) == wanted

    def _measure(self, text: str) -> float:
        """Text without a digit, such as n/a, is no number. A spreadsheet may have saved one with a decimal comma."""
        number = _as_number(text if _THOUSANDS.fullmatch(text.strip()) else text.replace(",", "."))
        if math.isnan(number) and any(map(str.isdigit, text)):
            raise UserError(f"--keep {self}: a cut's {self.field} is {text[:40]!r}. Write it as a number, such as 2.5.")
        return number


@cache
def parse_conditions(text: str | None) -> tuple[Condition, ...]:
    text, at, conditions = (text or "").strip(), 0, []
    if len(text) > _MOST_CHARACTERS:
        raise UserError(f"it is over the limit of {_MOST_CHARACTERS:,} characters. --exclude-ids takes long lists.")
    while at < len(text):
        if not (found := _CONDITION.match(text, at)):
            raise UserError(
                f"{text[at : at + 40]!r} is no condition. All must hold, and each is like duration<=20, "
                "speaker!=anna,ben or text~'a phrase'. Quote the whole, or the shell takes < and > for itself."
            )
        values = tuple(each[1:-1] if each[0] in "\"'" else each for each in re.findall(_ITEM, found["values"]))
        if found["sign"] in _ORDERS and (len(values) > 1 or math.isnan(_as_number(values[0]))):
            raise UserError(f"{found[0].strip()!r}: {found['sign']} needs one number, such as 2.5.")
        conditions.append(Condition(found["field"], found["sign"].replace("==", "="), values))
        at = found.end()
    return tuple(conditions)


def conditions_text(text: str) -> str:
    parse_conditions(text)
    return text


def _composed(value: Any) -> str:
    """macOS stores the é of a speaker's folder as two characters."""
    return unicodedata.normalize("NFC", str(value))


def _as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def getter(field: str) -> Callable[[Cut], Any]:
    """It gives None for a cut that lacks the field."""
    if field in _ALWAYS:
        return _ALWAYS[field]
    if field in _OF_THE_SUPERVISION:
        return lambda cut: getattr(cut.supervisions[0], field)
    root, *inner = field.split(".")

    def get(cut: Cut) -> Any:
        value = (cut.custom or {}).get(root)
        value = (cut.supervisions[0].custom or {}).get(root) if value is None else value
        for key in inner:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    return get


def fields_of(cut: Cut) -> set[str]:
    custom = (cut.supervisions[0].custom or {}) | (cut.custom or {})
    inner = (f"{name}.{key}" for name, value in custom.items() if isinstance(value, dict) for key in value)
    return {*_ALWAYS, *(name for name in _OF_THE_SUPERVISION if getattr(cut.supervisions[0], name)), *custom, *inner}


class Sieve:
    def __init__(self, conditions: Iterable[Condition], max_audit_score: float | None = None) -> None:
        self._most_suspect = max_audit_score
        self._tests = [(each, getter(each.field), each.test(), f"not {each}") for each in conditions]
        self._unmet = {each.field for each, *_ in self._tests}
        self.fields: set[str] = set()  # of the cuts that it has seen, until they have all that it needs

    def __bool__(self) -> bool:
        return bool(self._tests)

    def why_not(self, cut: Cut) -> str | None:
        """The first condition that it fails. One without the field passes only != and !~."""
        if self._unmet:
            self.fields |= fields_of(cut)
            self._unmet -= self.fields
        if self._most_suspect is not None and _as_number((cut.custom or {}).get(AUDIT)) > self._most_suspect:
            return OVER_THE_AUDIT_SCORE
        for condition, get, holds, why in self._tests:
            if (value := get(cut)) is None:
                if not condition.is_negative:
                    return f"no {condition.field}, for {condition}"
            elif not holds(value):
                return why
        return None


def require_fields(
    conditions: Iterable[Condition], fields: set[str], set_name: str, others: Iterable[str] = ()
) -> None:
    """`fields` are those that a sieve has seen on a whole set. `others` could be had."""
    for field in sorted({each.field for each in conditions} - fields) if fields else ():
        hint = did_you_mean(field, {*fields, *others} - {field})
        raise UserError(f"--keep: no cut of {set_name} has a field {field}.{hint}")
