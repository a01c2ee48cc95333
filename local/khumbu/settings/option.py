"""How a setting is declared."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeVar

T = TypeVar("T")


def option(default: T, parse: Callable[[str], Any], group: str, stages: str, about: str) -> T:
    return field(default=default, metadata={"parse": parse, "group": group, "stages": stages, "about": about})
