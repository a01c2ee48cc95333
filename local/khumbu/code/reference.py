"""How a task names its function or class, for a worker on any machine to find."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from khumbu import places
from khumbu.code.fingerprint import fingerprint
from khumbu.code.folders import import_from, own_folder_of
from khumbu.errors import UserError

DECLARED = "khumbu_declares"  # an attribute of a function or class that is decorated: what it declares


class Reference(NamedTuple):
    module: str
    name: str
    folder: str = ""  # of a module that is not the library's
    code: str = ""  # the fingerprint of a user's
    imports: tuple[str, ...] = ()  # the packages that it uses

    @staticmethod
    def to(target: Any) -> "Reference":
        """Of an object, or of its name as `module:name`, so that planning need not import what only the work needs."""
        if isinstance(target, Reference | str):
            return Reference(*(target.split(":") if isinstance(target, str) else target))
        module, name = sys.modules[target.__module__], target.__qualname__
        if not name.isidentifier():
            raise UserError(f"{name} must be defined at the top level of {module.__file__}, for workers to find it.")
        path = Path(str(module.__file__))
        if folder := own_folder_of(path):
            dotted = ".".join(path.relative_to(folder).with_suffix("").parts)
            return Reference(dotted, name, str(folder), *fingerprint(path, name, folder))
        if path.parent == places.SCRIPTS:
            return Reference(path.stem, name, str(path.parent))
        return Reference(module.__name__, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.load()(*arguments, **keywords)

    def load(self) -> Any:
        if not self.folder:
            return getattr(importlib.import_module(self.module), self.name)
        path, host = Path(self.folder, *self.module.split(".")).with_suffix(".py"), os.uname().nodename
        if not path.is_file():
            raise UserError(f"{host} does not see {path}. Every machine needs the recipe under the same path.")
        if self.code and fingerprint(path, self.name, Path(self.folder)).code != self.code:
            raise UserError(f"{self.name} in {path} is not on {host} as it was when the run began. Run it again.")
        return getattr(import_from(Path(self.folder), self.module), self.name)


Function = Callable[..., Any] | Reference | str
