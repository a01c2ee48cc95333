"""The entry points of the scripts in local/."""

import io
import os
import signal
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, NoReturn

from khumbu.code.folders import blamed
from khumbu.code.reference import DECLARED
from khumbu.errors import UserError, explain_os_error
from khumbu.extras import install_nothing
from khumbu.processes import end_with_parent, skip_last_collection
from khumbu.recipe.configuring import PER_RUN, read_command_line
from khumbu.recipe.finding import built_in
from khumbu.settings.command_line import parse_command_line
from khumbu.startup import RUN_SH, wants_help


def run_stage(stage: Any = None, renamed: Mapping[str, str] = {}) -> NoReturn:
    """Without a stage, the first argument names one."""
    from khumbu.cli.help import stage_help
    from khumbu.cli.one_stage import run_one_stage

    def act(arguments: list[str]) -> None:
        name = (
            getattr(stage, DECLARED).info.name
            if stage
            else arguments.pop(0)
            if arguments and arguments[0][:1] != "-"
            else ""
        )
        if wants_help():
            _exit_with(stage_help(name, arguments))
        if under_run_sh := _is_under_run_sh():
            end_with_parent(os.getppid())
        run_one_stage(name, {renamed.get(key, key): each for key, each in _read(arguments).items()}, under_run_sh)

    _main(act)


def run_tool(function: Callable[..., None]) -> NoReturn:
    from khumbu.cli.help import tool_help

    def act(arguments: list[str]) -> None:
        tool, words = getattr(function, DECLARED), list[str]()
        known, taken = PER_RUN | built_in().options | tool.options, (*tool.also_takes, *tool.options)
        if wants_help():
            _exit_with(tool_help(tool, known))
        if under_run_sh := _is_under_run_sh():  # which passes on all its options, the recipe's own among them
            known = {name: known[name] for name in (*taken, "config")}
        given = parse_command_line(arguments, known, words if tool.arguments else None, only_known=under_run_sh)
        if tool.arguments and not words:
            raise UserError(f"give at least one {tool.arguments}; --help says more.")
        for other in () if under_run_sh else given.keys() - taken:
            flags = ", ".join(known[name].flag for name in taken)
            raise UserError(f"{known[other].flag} is not an option of this script; it takes {flags}.")
        own = {name: given.pop(name) for name in tool.options if name in given}
        function(given, *([words] if tool.arguments else []), **own)

    _main(act)


def plan_run() -> NoReturn:
    """Under run.sh, the words for the stages to start, and for the report, go to file descriptor 3."""
    from khumbu.cli.help import recipe_help
    from khumbu.cli.planner import stages_to_start

    def act(arguments: list[str]) -> None:
        if wants_help():
            _exit_with(recipe_help(arguments))
        planned = " ".join(stages_to_start(_read(arguments)))
        if RUN_SH in os.environ:
            os.write(3, planned.encode())
        else:
            print(f"to start: {planned or 'nothing'}")

    _main(act)


def _read(arguments: list[str]) -> dict[str, Any]:
    given = read_command_line(arguments)
    if given.get("dry_run") or given.get("status"):
        install_nothing()
    return given


def _is_under_run_sh() -> bool:
    return os.environ.get(RUN_SH) == str(os.getppid())


def _exit_with(text: str) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    print(text)
    sys.exit(0)


class _Terminated(BaseException):
    pass


def _terminate(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_IGN)  # so that clearing up is not itself cut short
    raise _Terminated(number)


def _main(act: Callable[[list[str]], None]) -> NoReturn:
    skip_last_collection()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may hold what the locale cannot show
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _terminate)
    try:
        try:
            act(sys.argv[1:])
        except Exception as error:
            raise blamed(error)  # noqa: B904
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
