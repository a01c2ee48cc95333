"""Lets any Python start a script of local/, though the script's imports need our packages."""

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from khumbu import places

RUN_SH = "KHUMBU_RUN_SH"  # run.sh sets it to its process id
_RESTARTED = "KHUMBU_RESTARTED"
_BASE_MODULES = ("msgspec", "yaml", "numpy", "soundfile", "isal")


def wants_help() -> bool:
    return "--help" in sys.argv or "-h" in sys.argv


def enter_environment() -> None:
    """The script starts again under the interpreter of path.sh. For --help, nothing is installed."""
    if Path(sys.argv[0] if sys.argv else "").resolve().parent != places.SCRIPTS:
        return
    if not (lacking := [module for module in _BASE_MODULES if not find_spec(module)]):
        return
    if wants_help():
        sys.meta_path.append(_StandIns())
    elif RUN_SH in os.environ or _RESTARTED in os.environ:
        sys.exit(f"khumbu: {sys.executable} lacks {', '.join(lacking)}; requirements.txt lists what to install.")
    else:
        script = '. "$0/path.sh" && . "$0/cmd.sh" && "$0/local/setup_env.sh" && exec "$KHUMBU_PYTHON" "$@"'
        os.execvpe("bash", ["bash", "-c", script, str(places.ROOT), *sys.argv], os.environ | {_RESTARTED: "1"})


class _Anything(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _StandIn

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return _StandIn

    __getitem__ = __call__


class _StandIn(metaclass=_Anything):
    def __init_subclass__(cls, **keywords: Any) -> None:
        pass


class _StandIns:
    """Of the missing packages that khumbu imports: reading declarations uses none of them."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        caller = sys._getframe(1)
        while caller.f_back and caller.f_globals["__name__"].startswith(("importlib", "_frozen_importlib")):
            caller = caller.f_back
        is_ours = caller.f_globals["__name__"].startswith(("khumbu", "__main__"))
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: getattr(_StandIn, name)
