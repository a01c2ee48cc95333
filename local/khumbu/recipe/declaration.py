"""What the decorators share: marking a declaration for `finding`, and reading a function's options."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from khumbu.code.reference import DECLARED
from khumbu.errors import UserError
from khumbu.settings import values
from khumbu.settings.option import Option, options_of

T = TypeVar("T")
decorated: list[Any] = []  # all so far, so that none is passed over in silence


def mark(target: T, declared: Any) -> T:
    setattr(target, DECLARED, declared)
    decorated.append(target)
    return target


class Parameters(NamedTuple):
    positional: list[str]  # which khumbu fills in order
    options: dict[str, Option]
    borrowed: tuple[str, ...]  # keyword-only ones without a default, which name options of other stages


def parameters_of(function: Callable[..., Any], is_method: bool = False) -> Parameters:
    """The function is left with its options' plain defaults, so that its author can call it too."""
    positional, options, borrowed = list[str](), {}, list[str]()
    for each in list(inspect.signature(function).parameters.values())[is_method:]:
        if isinstance(each.default, Option):
            annotation = None if each.annotation is each.empty else each.annotation
            options[each.name] = each.default.settle(each.name, annotation, function.__module__)
        elif each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            (borrowed if each.kind == each.KEYWORD_ONLY else positional).append(each.name)
    _settle_defaults(options, function)
    if inspect.isfunction(function := inspect.unwrap(function)):
        function.__defaults__ = tuple(map(_plain, function.__defaults__ or ()))
        function.__kwdefaults__ = {name: _plain(each) for name, each in (function.__kwdefaults__ or {}).items()}
    return Parameters(positional, options, tuple(borrowed))


def attribute_options(owner: type) -> dict[str, Option]:
    _settle_defaults(options := options_of(owner), owner)
    for name, each in options.items():
        setattr(owner, name, each.default)
    return options


def _plain(default: Any) -> Any:
    return default.default if isinstance(default, Option) else default


def _settle_defaults(options: dict[str, Option], target: Any) -> None:
    for each in options.values():
        if each.parse is values.path and each.default is not None:  # a relative one starts at the recipe's folder
            each.default = Path(inspect.getfile(target)).parent.parent / Path(each.default).expanduser()


def name_of(target: Any) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", target.__name__).lower()


def summary_of(target: Any) -> str:
    return " ".join(inspect.cleandoc(target.__doc__ or "").split("\n\n")[0].split())


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
