"""How an option is declared: on the stage or tool that it belongs to, or as a parameter of a user's function."""

import sys
import types
import typing
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from khumbu.errors import UserError
from khumbu.settings import values

T = TypeVar("T")
Parser = Callable[[str], Any]
_BY_TYPE: dict[Any, Parser] = {
    bool: values.boolean,
    int: values.integer(-(10**18), 10**18),
    float: values.number(float("-inf"), float("inf")),
    str: values.text,
    Path: values.path,
}


class Option:
    """On a class it gives itself, and on an instance the value in force."""

    def __init__(self, default: Any, about: str, parse: Parser | None) -> None:
        self.default: Any = tuple(default) if isinstance(default, list) else default
        self.about, self._parse = about, parse

    def __set_name__(self, owner: type, name: str) -> None:
        self.settle(name, owner.__annotations__.get(name), owner.__module__)

    def settle(self, name: str, annotation: Any, module: str) -> Self:
        self.name, self._annotation, self._module = name, annotation, module
        self.key = name  # among the settings; it differs where khumbu and a recipe both have this name
        return self

    @cached_property
    def _kind(self) -> Any:
        holder = types.SimpleNamespace(__annotations__={"kind": self._annotation or type(self.default)})
        return typing.get_type_hints(holder, vars(sys.modules[self._module]))["kind"]

    @cached_property
    def parse(self) -> Parser:
        return self._parse or _parser_for(self._kind, self.name)

    def is_like(self, other: "Option") -> bool:
        return (self.default, self._kind, type(self.parse)) == (other.default, other._kind, type(other.parse))

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else instance.value_of(self)

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def described(self) -> str:
        parse = self.parse.item if isinstance(self.parse, values.ListOf) else self.parse
        return self.about + (f" ({' | '.join(parse.by_word)})" if isinstance(parse, values.Choice) else "")

    def read(self, text: str, where: str) -> Any:
        """An empty value unsets an option that may be unset, unless it is a list."""
        text = text.strip()
        if not text and self.default is None and self.parse is not str and not isinstance(self.parse, values.ListOf):
            return None
        try:
            return self.parse(text)
        except (UserError, ValueError) as error:
            raise UserError(f"{where}: {error}") from None


def option(default: T, about: str = "", parse: Parser | None = None) -> T:
    """Without `parse`, the annotation or the default gives the type.

    A work directory stores only what its user chose, so a changed default redoes users' work.
    """
    return typing.cast(T, Option(default, about, parse))


def _parser_for(kind: Any, name: str) -> Parser:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType) and arguments[1:] == (type(None),):
        return _parser_for(arguments[0], name)
    if origin is Literal:
        return values.Choice(*arguments)
    if (origin in (tuple, list) and arguments[:1] != (Path,)) or kind in (tuple, list):
        return values.Series(_parser_for(arguments[0] if arguments else str, name))
    if kind not in _BY_TYPE and not (isinstance(kind, type) and issubclass(kind, Path)):
        raise UserError(
            f"annotate the option {name} as bool, int, float, str, Path, a Literal, or a tuple of words or numbers."
        )
    return _BY_TYPE.get(kind, values.path)


def options_of(owner: type) -> dict[str, Option]:
    return {each.name: each for kind in owner.__mro__[::-1] for each in vars(kind).values() if isinstance(each, Option)}
