"""The entry points of the scripts in local/. Until --help is answered, only the standard library is used."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Callable
from importlib.util import find_spec
from types import FrameType
from typing import Any, NoReturn

from khumbu import paths
from khumbu.errors import UserError, explain_os_error
from khumbu.processes import end_with_parent, skip_last_collection
from khumbu.settings.command_line import parse_command_line
from khumbu.settings.schema import OPTIONS
from khumbu.settings.stages import STAMPED

# run.sh sets this to its process id.
_RUN_SH = "KHUMBU_RUN_SH"
_RESTARTED = "KHUMBU_RESTARTED"
_BASE_MODULES = ("msgspec", "yaml", "numpy", "soundfile")


def run_stage(name: str, about: str | None) -> NoReturn:
    if _wants_help():
        from khumbu.settings.help import script_help

        options = [option for option in OPTIONS.values() if option.bears_on(name)]
        _exit_with(script_help(os.path.basename(sys.argv[0]), about or "", options))

    def act(command_line: dict[str, Any]) -> None:
        from khumbu.cli.one_stage import run_one_stage

        if under_run_sh := _is_under_run_sh():
            end_with_parent(os.getppid())
        run_one_stage(STAMPED[name], command_line, under_run_sh)

    _main(act)


def run_tool(name: str, about: str | None, flags: tuple[str, ...], arguments: str = "") -> NoReturn:
    """`name` is a module of khumbu.cli, and its function. `arguments` names what it takes one or more of."""
    words: list[str] = []
    options = [option for option in OPTIONS.values() if option.flag in flags]
    if _wants_help():
        from khumbu.settings.help import script_help

        _exit_with(script_help(os.path.basename(sys.argv[0]), about or "", options, arguments))

    def act(command_line: dict[str, Any]) -> None:
        if arguments and not words:
            raise UserError(f"give at least one {arguments}; --help says more.")
        for other in () if _is_under_run_sh() else command_line.keys() - {option.name for option in options}:
            raise UserError(f"{OPTIONS[other].flag} is not an option of this script; it takes {', '.join(flags)}.")
        getattr(importlib.import_module(f"khumbu.cli.{name}"), name)(command_line, *[words] if arguments else [])

    _main(act, words if arguments else None)


def plan_run() -> NoReturn:
    """Under run.sh, the numbers of the stages to start, and the word report, go to file descriptor 3."""
    if _wants_help():
        from khumbu.settings.help import recipe_help

        _exit_with(recipe_help(paths.recipe_names()))

    def act(command_line: dict[str, Any]) -> None:
        from khumbu.cli import planner

        planned = " ".join(planner.plan_run(command_line))
        if _RUN_SH in os.environ:
            os.write(3, planned.encode())
        else:
            print(f"to start: {planned or 'nothing'}")

    _main(act)


def _is_under_run_sh() -> bool:
    return os.environ.get(_RUN_SH) == str(os.getppid())


def _wants_help() -> bool:
    return "--help" in sys.argv or "-h" in sys.argv


def _exit_with(text: str) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    print(text)
    sys.exit(0)


class _Terminated(BaseException):
    pass


def _terminate(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_IGN)  # so that clearing up is not itself cut short
    raise _Terminated(number)


def _main(act: Callable[[dict[str, Any]], None], words: list[str] | None = None) -> NoReturn:
    skip_last_collection()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may hold what the locale cannot show
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _terminate)
    try:
        command_line = parse_command_line(sys.argv[1:], words)
        _enter_environment()
        act(command_line)
        sys.stdout.flush()
    except _Terminated as stop:
        print("khumbu: stopped. What was finished is kept; rerun to go on.", file=sys.stderr, flush=True)
        signal.signal(stop.args[0], signal.SIG_DFL)
        os.kill(os.getpid(), stop.args[0])  # the shell must see the signal, or it would start the next stage
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except (UserError, OSError) as error:
        sys.stdout.flush()
        sys.exit(f"khumbu: {explain_os_error(error) if isinstance(error, OSError) else error}")
    sys.exit(0)


def _enter_environment() -> None:
    """A script started by an interpreter without our packages starts again under that of path.sh."""
    lacking = [module for module in _BASE_MODULES if not find_spec(module)]
    if lacking and (_RUN_SH in os.environ or _RESTARTED in os.environ):
        raise UserError(f"{sys.executable} lacks {', '.join(lacking)}; requirements.txt lists what to install.")
    if lacking:
        script = '. "$0/path.sh" && . "$0/cmd.sh" && "$0/local/setup_env.sh" && exec "$KHUMBU_PYTHON" "$@"'
        os.execvpe("bash", ["bash", "-c", script, str(paths.CHECKOUT), *sys.argv], os.environ | {_RESTARTED: "1"})
