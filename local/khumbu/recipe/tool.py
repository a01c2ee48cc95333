"""`@tool`: a script of local/ that is no stage."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from khumbu.code.reference import DECLARED
from khumbu.recipe.declaration import parameters_of
from khumbu.settings.option import Option

T = TypeVar("T", bound=Callable[..., None])


class Tool(NamedTuple):
    function: Callable[..., Any]
    options: dict[str, Option]  # its own, which are passed by name
    also_takes: tuple[str, ...]
    arguments: str  # what it takes one or more of


def tool(*also_takes: str, arguments: str = "") -> Callable[[T], T]:
    """On a function that takes the command line's other options, then any arguments, and then its own options."""

    def declare(function: T) -> T:
        setattr(function, DECLARED, Tool(function, parameters_of(function).options, also_takes, arguments))
        return function

    return declare
