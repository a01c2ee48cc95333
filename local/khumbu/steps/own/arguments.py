"""A stage that calls a user's function, with its options."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from khumbu.code.reference import Reference
from khumbu.engine.stage import Stage
from khumbu.errors import UserError
from khumbu.settings.option import Option
from khumbu.settings.values import show


class FunctionStage(Stage):
    SPECIAL: ClassVar[tuple[str, ...]]  # keyword-only parameters that the task fills in
    function: ClassVar[Reference]
    declared: ClassVar[dict[str, Option]]
    special: ClassVar[tuple[str, ...]]  # those of them that it has

    @classmethod
    def of(cls, target: Any, declared: dict[str, Option], borrowed: tuple[str, ...], **more: Any) -> type[Self]:
        special = tuple(name for name in borrowed if name in cls.SPECIAL)
        more |= {"function": Reference.to(target), "declared": declared, "special": special}
        more |= {"also_takes": tuple(name for name in borrowed if name not in special)}
        return type(target.__name__, (cls,), more | {"__module__": target.__module__})

    @classmethod
    def options(cls) -> dict[str, Option]:
        return cls.declared

    @property
    def name(self) -> str:
        return self.info.name

    def prepare(self) -> list[str]:
        for name, value in self.pick(*self.declared).items():
            if isinstance(value, Path) and not value.exists():
                raise UserError(f"{self.declared[name].flag} {value} is not a file or a folder.")
        return []

    def own_params(self) -> dict[str, Any]:
        """For `arguments_of`."""
        typed = {name: show(each) for name, each in self.pick(*self.declared).items()}
        borrowed = {
            name: str(each) if isinstance(each, Path) else each for name, each in self.pick(*self.also_takes).items()
        }
        return {"function": self.function, "typed": typed, "borrowed": borrowed}


def arguments_of(stage: type[FunctionStage], typed: Mapping[str, str], borrowed: Mapping[str, Any]) -> dict[str, Any]:
    """In a worker, each option again as its declaration types it."""
    options = ((name, stage.declared[name], text) for name, text in typed.items())
    own = {
        name: each.default if text == show(each.default) else each.read(text, each.flag) for name, each, text in options
    }
    return own | dict(borrowed)


def taken_by(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: arguments[name] for name in inspect.signature(function).parameters if name in arguments}
