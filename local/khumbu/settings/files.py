"""Settings files: a recipe's conf.yaml, --config, and what a work directory remembers."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from khumbu.errors import UserError, did_you_mean
from khumbu.settings import values
from khumbu.settings.command_line import parse_value
from khumbu.settings.schema import Option
from khumbu.storage.atomic import write_atomically
from khumbu.storage.text_files import TextFiles

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20
_VERSION_KEY = "format_version"
_HEADER = "# The choices made for this work directory. Edit a line, or delete it to get the recipe's value.\n"
_FORM = "each line should read `name: value`"


def read_settings_file(path: Path, known: Mapping[str, Option]) -> dict[str, Any]:
    """The file's typed values. Relative paths in it start at its own folder."""
    found: dict[str, Any] = {}
    pairs = list(_pairs(path))
    for line, key, text in pairs:
        if key == _VERSION_KEY and text != str(FORMAT_VERSION):
            raise UserError(f"{path}:{line}: format version {text} needs a newer khumbu than this one.")
    for line, key, text in pairs:
        name = key.strip().lstrip("-").replace("-", "_").lower()
        if name == _VERSION_KEY:
            continue
        if name not in known:
            raise UserError(f"{path}:{line}: unknown setting {key!r}.{did_you_mean(name, known)}")
        if name in found:
            raise UserError(f"{path}:{line}: {name} is set a second time; keep one.")
        with contextlib.chdir(path.parent):
            found[name] = parse_value(known[name], text, f"{path}:{line}: {name}")
    return found


def write_settings_file(path: Path, chosen: Mapping[str, Any]) -> None:
    plain = {name: value if isinstance(value, int | float) else values.show(value) for name, value in chosen.items()}
    body = yaml.safe_dump({_VERSION_KEY: FORMAT_VERSION} | plain, sort_keys=False, allow_unicode=True, width=10_000)
    write_atomically(path, (_HEADER + body).encode())


def _pairs(path: Path) -> Iterator[tuple[int, str, str]]:
    """(line, key, text) for each entry. Reading events, not objects, leaves `no` a word and builds nothing."""
    try:
        events = (
            event
            for event in yaml.parse(TextFiles().text(path, MAX_BYTES).expandtabs(), Loader=yaml.BaseLoader)
            if isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent)
        )
        for start in events:
            if isinstance(start, yaml.ScalarEvent) and not start.value:
                continue
            if not isinstance(start, yaml.MappingStartEvent):
                raise UserError(f"{path}:{_line(start)}: {_FORM}, with a space after the colon.")
            while not isinstance(key := next(events), yaml.MappingEndEvent):
                if not isinstance(key, yaml.ScalarEvent):
                    raise UserError(f"{path}:{_line(key)}: {_FORM}.")
                yield _line(key), key.value, _text(events, f"{path}:{_line(key)}: {key.value}")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}:{line}: not valid YAML ({error.problem}); {_FORM}.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML ({' '.join(str(error).split())}).") from None


def _text(events: Iterator[yaml.Event], where: str) -> str:
    event = next(events)
    if isinstance(event, yaml.ScalarEvent):
        return "" if not event.style and event.value in ("~", "null") else event.value
    if isinstance(event, yaml.SequenceStartEvent):
        items = []
        while isinstance(event := next(events), yaml.ScalarEvent):
            items.append(event.value)
        if isinstance(event, yaml.SequenceEndEvent):
            return " ".join(items)
    raise UserError(f"{where} takes one value or a flat list; nesting and aliases are not read.")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1
