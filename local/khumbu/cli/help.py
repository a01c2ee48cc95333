"""--help and docs/options.md, written from the stages' and the tools' declarations."""

import inspect
import itertools
import os
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from khumbu import places
from khumbu.errors import UserError, did_you_mean
from khumbu.recipe.configuring import PER_RUN, locate, whereabouts
from khumbu.recipe.decorators import Tool
from khumbu.recipe.finding import Catalogue, built_in, scripts_with
from khumbu.settings.common import Settings
from khumbu.settings.option import Option, options_of
from khumbu.settings.values import show

_COLUMN, _WIDTH = 26, 100
_FIRST_NEEDED = (
    "recipe work_dir corpus_dir make stage stop_stage skip_stages only_sets status dry_run force nj cmd dask"
)
_NOTES = """\
Defaults are in brackets; a recipe's conf.yaml may set others. Lists are quoted and
space-separated. The work directory remembers all options but those for one run."""


def recipe_help(arguments: list[str]) -> str:
    catalogue = _catalogue(arguments)
    lines = ["Usage: run.sh [options]", "", _wrapped("Recipes: ", ", ".join(places.recipe_names())), "", "Stages:"]
    is_whole = any(flag in ("-h", "--help") and word == "all" for flag, word in itertools.pairwise(arguments))
    for script, stages in itertools.groupby((s for s in catalogue.stages.values() if not s.info.by_itself), _file_of):
        first, *others = stages
        for stage in (first, *others) if is_whole or first.code else (first,):
            head = f"  {show(stage.info.number):<2} {stage.info.name:<10} {Path(script).name} "
            lines.append(_wrapped(head.ljust(37), stage.info.summary))
        if others and not (is_whole or first.code):
            lines.append(f"       with {' '.join(each.info.name for each in others)} as its steps")
    if is_whole:
        return "\n".join([*lines, *(line for group in _groups(catalogue) for line in _listed(*group)), "", _NOTES])
    known = PER_RUN | catalogue.options
    lines += _listed("Options", (known[name] for name in _FIRST_NEEDED.split()))
    lines += _listed(
        "Of this recipe's own steps",
        (
            each
            for name, each in catalogue.options.items()
            if each is not built_in().options.get(name) and name != "codec"
        ),
    )
    return "\n".join(
        [*lines, "", "local/SCRIPT --help has a stage's own options, and run.sh --help all has every one."]
    )


def stage_help(name: str, arguments: list[str]) -> str:
    catalogue, usage = _catalogue(arguments), f"Usage: {os.path.basename(sys.argv[0])}"
    if not name:
        return f"{usage} STAGE [options]\n\n{sys.modules['__main__'].__doc__}"
    if name not in catalogue.stages:
        raise UserError(f"{name!r} is not a stage.{did_you_mean(name, catalogue.stages)}")
    stage = catalogue.stages[name]
    about = stage.info.summary if stage.code else inspect.getdoc(sys.modules[stage.__module__])
    lines = [f"{usage}{f' {name}' if stage.code else ''} [options]", "", str(about)]
    lines += ["", f"Reads the results of: {', '.join(stage.reads)}"] if stage.reads else []
    outputs, is_optional = stage.outputs(), stage.code or stage.only_with or stage.asked_for_by
    lines += ["", "Writes:"] if outputs else []
    lines += [
        f"  {each.template.replace('{name}', name if is_optional else '{name}')}"
        + (f": {each.about}" if each.about else "")
        for each in outputs
    ]
    lines += _listed("Options", stage.options().values())
    lines += _listed("Of other stages", (catalogue.options[each] for each in stage.also_takes))
    common = (each.flag for key, each in (options_of(Settings) | PER_RUN).items() if "stage" not in key)
    return "\n".join([*lines, "", _wrapped("As for run.sh: ", " ".join(common)), "", _NOTES])


def tool_help(tool: Tool, known: Mapping[str, Option]) -> str:
    usage = f"Usage: {os.path.basename(sys.argv[0])} [options]{f' {tool.arguments}...' if tool.arguments else ''}"
    options = _listed("Options", (known[name] for name in (*tool.options, *tool.also_takes)))
    return "\n".join([usage, "", str(inspect.getdoc(sys.modules[tool.function.__module__])), *options])


def options_page() -> str:
    page = (
        "# Options\n\nWritten from the scripts by `PYTHONPATH=local python3 -m khumbu.cli.help > docs/options.md`. "
        "A recipe's `conf.yaml` may set other\ndefaults. [Settings](running.md#settings) says how options are given.\n"
    )
    tools = [(f"local/{tool.function.__name__}.py", tool.options.values()) for tool in scripts_with("tool")]
    for title, options in (group for group in (*_groups(built_in()), *tools) if group[1]):
        page += f"\n## {title}\n\n| Option | Default | |\n|-|-|-|\n"
        for each in options:
            default, about = show(each.default), each.described.replace(" | ", ", ").replace("<", "\\<")
            page += f"| `{each.flag}` | {default and f'`{default}`'} | {about} |\n"
    return page


def _catalogue(arguments: list[str]) -> Catalogue:
    """Without its environment, the recipe's own files are left unread."""
    where = whereabouts(arguments)
    if not getattr(find_spec("yaml"), "origin", None):
        return built_in()
    with suppress(
        *([UserError] if places.IS_INSTALLED and not where and not places.is_laid_out(places.site()) else [])
    ):
        return locate(where).catalogue
    return built_in()


def _groups(catalogue: Catalogue) -> Iterator[tuple[str, Any]]:
    yield "For one run", PER_RUN.values()
    yield "For every stage", options_of(Settings).values()
    for stage in catalogue.stages.values():
        title = str(stage.info)
        yield f"{title[0].upper()}{title[1:]}, local/{Path(_file_of(stage)).name}", stage.options().values()
    for name, corpus in catalogue.corpora.items():
        yield f"The corpus {name}", getattr(corpus, "declared", {}).values()
    for name, model in catalogue.models.items():
        yield f"The {model.role} {name}", model.options().values()


def _file_of(stage: type) -> str:
    return str(sys.modules[stage.__module__].__file__)


def _listed(title: str, options: Iterable[Option]) -> list[str]:
    entries = [
        _wrapped(
            f"  {each.flag} ".ljust(_COLUMN),
            each.described + (f" [{show(each.default)}]" if show(each.default) else ""),
            _COLUMN,
        )
        for each in options
    ]
    return ["", f"{title}:", *entries] if entries else []


def _wrapped(head: str, text: str, indent: int = 0) -> str:
    margin = " " * (indent or len(head))
    return textwrap.fill(text, _WIDTH, initial_indent=head, subsequent_indent=margin, break_on_hyphens=False) or head


if __name__ == "__main__":
    print(options_page(), end="")
