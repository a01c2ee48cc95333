"""Naming a function or a class without importing it, so that planning never loads what only the work needs."""

import builtins
import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

from khumbu import places


class Deferred(NamedTuple):
    module: str
    name: str

    def load(self) -> Any:
        return getattr(importlib.import_module(self.module), self.name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.load()(*arguments, **keywords)


@contextmanager
def on_first_use() -> Iterator[None]:
    """In this block, `from khumbu.x import y` checks that x defines y, and imports it only when y is called.

    Editors and type checkers see a plain import.
    """
    importer, plain = sys._getframe(2).f_globals, builtins.__import__

    def defer(module: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if globals is not importer:
            return plain(module, globals, locals, fromlist, level)
        source = (places.LIBRARY / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
        for name in set(fromlist) - set(re.findall(r"\n(?:def|class) (\w+)", source)):
            raise ImportError(f"{module} defines no {name}")
        return SimpleNamespace(**{name: Deferred(module, name) for name in fromlist})

    builtins.__import__ = defer  # type: ignore[assignment]
    try:
        yield
    finally:
        builtins.__import__ = plain
