"""How a task names a model or a user's function with its arguments, and how a worker makes it."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec
from msgspec.structs import replace

from khumbu.code.reference import DECLARED, Function, Reference
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.errors import UserError
from khumbu.models.device import Device
from khumbu.models.placement import device_for
from khumbu.settings.option import Option
from khumbu.settings.values import show
from khumbu.table.extractor import CutFunction, Extractor


class Call(msgspec.Struct):
    function: Reference
    arguments: dict[str, Any] = {}
    paths: dict[str, str] = {}
    inner: dict[str, "Call"] = {}  # arguments that the worker makes first
    typed: dict[str, str] = {}  # the options that it declares, as a user would type them

    @staticmethod
    def to(function: Function, **arguments: Any) -> "Call":
        """`function(**arguments)` gives an `Extractor`. If it has a parameter `device`, the worker fills that in."""
        paths = {name: str(each) for name, each in arguments.items() if isinstance(each, Path)}
        inner = {name: each for name, each in arguments.items() if isinstance(each, Call)}
        plain = {name: each for name, each in arguments.items() if name not in paths and name not in inner}
        return Call(Reference.to(function), plain, paths, inner)

    @property
    def declared(self) -> Any:
        """What a decorator has made of the function, if any has."""
        return vars(self.function.load()).get(DECLARED)

    def values(self) -> dict[str, Any]:
        options = ((name, self.declared.declared[name], text) for name, text in self.typed.items())
        own = {
            name: each.default if text == show(each.default) else each.read(text, each.flag)
            for name, each, text in options
        }
        return own | self.arguments | {name: Path(path) for name, path in self.paths.items()}

    def make(self, device: Device) -> Any:
        target, declared = self.function.load(), self.declared
        arguments = self.values() | {name: each.make(device) for name, each in self.inner.items()}
        if not declared:
            return target(**arguments, **taken_by(target, {"device": device}))
        is_class = isinstance(target, type)
        arguments["device"] = device if is_class and issubclass(target, Extractor) else device.name
        if is_class:
            instance: Any = object.__new__(target)
            vars(instance).update({name: arguments[name] for name in declared.declared if hasattr(target, name)})
            instance.__init__(**taken_by(instance.__init__, arguments))
            target = instance
        if isinstance(target, Extractor):
            target.sampling_rate, target.device = declared.rate, device
            return target
        batch = getattr(target, "batch", None)
        return CutFunction(
            partial(target, **taken_by(target, arguments)),
            "samples" if declared.takes_samples else "nothing",
            declared.rate,
            batch and partial(batch, **taken_by(batch, arguments)),
            getattr(target, "batch_seconds", math.inf) if batch else 0.0,
            device,
        )


def taken_by(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: arguments[name] for name in inspect.signature(function).parameters if name in arguments}


def made_for(job: Job) -> Any:
    """The task's call, made once in each worker, on that worker's device."""
    device = device_for(job, job.task.params.get("takes_a_gpu", "if there is one"))
    return _made(msgspec.json.encode(job.param("call", Call)), device)


@lru_cache(maxsize=1)
def _made(encoded: bytes, device: Device) -> Any:
    return msgspec.json.decode(encoded, type=Call).make(device)


class FunctionStage(Stage):
    """A stage that a decorator makes of a function or a class, whose parameters declare its options."""

    SPECIAL: ClassVar[tuple[str, ...]]  # keyword-only parameters that the task fills in
    function: ClassVar[Reference]
    declared: ClassVar[dict[str, Option]]
    borrowed: ClassVar[tuple[str, ...]]  # the other stages' options that it takes
    special: ClassVar[tuple[str, ...]]  # those of SPECIAL that it takes

    @classmethod
    def of(cls, target: Any, declared: dict[str, Option], borrowed: tuple[str, ...], **more: Any) -> type[Self]:
        function, special = Reference.to(target), tuple(name for name in borrowed if name in cls.SPECIAL)
        borrowed = tuple(name for name in borrowed if name not in special)
        more |= {"function": function, "code": function.code, "imports": function.imports, "declared": declared}
        more |= {"special": special, "borrowed": borrowed, "also_takes": (*cls.also_takes, *borrowed)}
        return type(target.__name__, (cls,), more | {"__module__": target.__module__})

    @classmethod
    def options(cls) -> dict[str, Option]:
        return cls.declared | super().options()

    @property
    def name(self) -> str:
        return self.info.name

    def own_settings(self) -> dict[str, str]:
        return {name: text for name, text in super().own_settings().items() if name in (*self.declared, *self.borrowed)}

    def prepare(self) -> list[str]:
        for name, value in self.pick(*self.declared).items():
            if isinstance(value, Path) and not value.exists():
                raise UserError(f"{self.declared[name].flag} {value} is not a file or a folder.")
        return super().prepare()

    def call(self, **more: Any) -> Call:
        borrowed = {name: str(x) if isinstance(x, Path) else x for name, x in self.pick(*self.borrowed).items()}
        typed = {name: show(each) for name, each in self.pick(*self.declared).items()}
        return replace(Call.to(self.function, **borrowed, **more), typed=typed)


class OwnModel(FunctionStage):
    """A recipe's codec or teacher. It is no stage of the run, but has options and code as one does."""

    SPECIAL = ("device", "layer")
    rate: ClassVar[int]
    frame_shift: ClassVar[float]
    role: ClassVar[str]
    shape: ClassVar[tuple[int, int]]  # codebooks and their size, or layers and their width

    @property
    def hop(self) -> int:
        return round(self.rate * self.frame_shift)

    @property
    def identity(self) -> str:
        return digest([self.own_inputs(), self.own_settings()])


def own_model(stage: Stage, role: str, name: str) -> OwnModel | None:
    """The recipe's codec or teacher of that name."""
    kind = stage.run.recipe.models.get(name)
    return kind(stage.run, stage.sets) if kind and kind.role == role else None
