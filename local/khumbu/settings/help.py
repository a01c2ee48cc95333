"""--help, written from the options' definitions. It needs nothing installed."""

import textwrap
from collections.abc import Iterable

from khumbu.settings import values
from khumbu.settings.schema import OPTIONS, Option
from khumbu.settings.stages import STAGES

_COLUMN = 28
_NOTES = """\
Defaults are in brackets; a recipe's conf.yaml may set others. Lists are quoted and
space-separated. The work directory remembers all options but those for this run only."""


def recipe_help(recipes: Iterable[str]) -> str:
    stages = [f"  {info.number:<2} {info.name:<11}{info.summary}" for info in STAGES.values()]
    head = ["Usage: run.sh [options]", "", f"Recipes: {', '.join(sorted(recipes))}", "", "Stages:", *stages]
    return "\n".join([*head, *_groups(OPTIONS.values()), "", _NOTES])


def script_help(script: str, about: str, options: Iterable[Option], arguments: str = "") -> str:
    usage = f"Usage: {script} [options]" + (f" {arguments}..." if arguments else "")
    return "\n".join([usage, "", about.strip(), *_groups(options), "", _NOTES])


def _groups(options: Iterable[Option]) -> list[str]:
    lines: dict[str, list[str]] = {}
    for option in options:
        lines.setdefault(option.group, ["", f"{option.group}:"]).append(_entry(option))
    return [line for group in lines.values() for line in group]


def described(option: Option) -> str:
    parse = option.parse.item if isinstance(option.parse, values.ListOf) else option.parse
    return option.about + (f" ({' | '.join(parse.by_word)})" if isinstance(parse, values.Choice) else "")


def _entry(option: Option) -> str:
    about = described(option)
    if default := values.show(option.default):
        about += f" [{default}]"
    flag = f"  {option.flag} ".ljust(_COLUMN)
    return textwrap.fill(about, 100, initial_indent=flag, subsequent_indent=" " * _COLUMN, break_on_hyphens=False)
