"""What a corpus says of an utterance beyond its text and its speaker. It lands in the cut's custom fields."""

import math
import re
from collections import defaultdict
from functools import lru_cache
from typing import Any

SPOKEN = "spoken_text"  # a column with the supervision's normalized_text
OF_THE_TEXT = frozenset(("normalized_text", "original_text", "tokens", "synthetic"))  # these stay on the supervision
_MARKS_OF_DATA = frozenset(("storage_key", "array", "sources", "bytes"))
_DECIMALS = re.compile(r"[.,](\d+)$")
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d{0,17})(?P<rest>(?:\.\d+)?(?:[eE][-+]\d{1,2})?)")


@lru_cache(4096)
def field_name(column: str) -> str | None:
    """As a condition can name it. None for row numbers, and for a name that means something else here."""
    name = re.sub(r"\W+", "_", column).strip("_")
    if not name or name.isdigit() or re.fullmatch(r"Unnamed_\d+|index_level_\d+|normalized_text|synthetic", name):
        return None
    return "normalized_text" if name == SPOKEN else name


def typed(cell: str, decimal_comma: bool = False) -> str | int | float:
    """`007` is a name, and not a number."""
    if found := _NUMBER.fullmatch(cell.replace(",", ".") if decimal_comma else cell):
        return float(found[0]) if found["rest"] else int(found[0])
    return cell


class Labels:
    """Finds the columns whose numbers are names, such as sections 1.1 and 1.10, and must stay as they are written.

    A measure ends in a needless zero only where all its column has that many decimals.
    """

    def __init__(self) -> None:
        self._decimals, self._padded = defaultdict[str, set[int]](set), set[str]()

    def add(self, name: str, cell: str) -> None:
        if found := _DECIMALS.search(cell):
            self._decimals[name].add(len(found[1]))
            self._padded.update([name] * (len(found[1]) > 1 and found[1].endswith("0")))

    @property
    def names(self) -> set[str]:
        return {name for name in self._padded if len(self._decimals[name]) > 1}


def plain_values(custom: dict[str, Any] | None) -> dict[str, Any]:
    """Without what points to arrays or to other audio."""
    return {
        name: value
        for name, value in (custom or {}).items()
        if value is not None
        and not (isinstance(value, dict) and _MARKS_OF_DATA & value.keys())
        and not (isinstance(value, float) and not math.isfinite(value))
    }


def is_a_speed_copy(name: str, fields: dict[str, Any]) -> bool:
    """As the exports mark one, whose audio already has that speed."""
    return name.endswith(f"_sp{fields.get('speed')}")


SPEED_COPIES = "speed copies, which --perturb-speed makes again"
