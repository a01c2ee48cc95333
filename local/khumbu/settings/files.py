"""Settings files: a recipe's conf.yaml, --config, and what a work directory remembers."""

import contextlib
import math
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from khumbu.errors import UserError, did_you_mean
from khumbu.settings import values
from khumbu.settings.option import Option
from khumbu.storage.atomic import write_atomically
from khumbu.storage.text_files import TextFiles

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20
_VERSION_KEY = "format_version"
_OWN_KEY = "options_of_own_steps"  # all that the work directory has seen, to tell a removed step's from a mistyped one
_HEADER = "# The choices made for this work directory. Edit a line, or delete it to get the recipe's value.\n"
_FORM = "each line should read `name: value`"


class SettingsFile:
    """Relative paths in it start at its own folder."""

    def __init__(self, path: Path, may_be_missing: bool = False) -> None:
        self.path, self._entries = path, dict[str, tuple[int, str]]()
        pairs = [] if may_be_missing and not path.exists() else list(_pairs(path))
        for line, key, text in pairs:
            if key == _VERSION_KEY and text != str(FORMAT_VERSION):
                raise UserError(f"{path}:{line}: format version {text} needs a newer khumbu than this one.")
        for line, key, text in pairs:
            if (name := key.strip().lstrip("-").replace("-", "_").lower()) in self._entries:
                raise UserError(f"{path}:{line}: {name} is set a second time; keep one.")
            self._entries[name] = line, text
        self._entries.pop(_VERSION_KEY, None)
        self.own_options = set(self._entries.pop(_OWN_KEY, (0, ""))[1].split())

    def values(self, known: Mapping[str, Option]) -> dict[str, Any]:
        """Of the entries that are known."""
        found = {}
        for name, (line, text) in self._entries.items():
            if name in known:
                with contextlib.chdir(self.path.parent):
                    found[name] = known[name].read(text, f"{self.path}:{line}: {name}")
        return found

    def unknown(self, known: Mapping[str, Option]) -> dict[str, str]:
        return {name: text for name, (_, text) in self._entries.items() if name not in known}

    def strictly(self, known: Mapping[str, Option], excused: Collection[str] = ()) -> dict[str, Any]:
        for name in (name for name in self.unknown(known) if name not in excused):
            raise UserError(
                f"{self.path}:{self._entries[name][0]}: unknown setting {name!r}.{did_you_mean(name, known)}"
            )
        return self.values(known)


class Remembered(SettingsFile):
    """A work directory's settings.yaml."""

    def __init__(self, work_dir: Path, known: Mapping[str, Option]) -> None:
        super().__init__(settings_file(work_dir), may_be_missing=True)
        self._known = known

    def add(self, chosen: Mapping[str, Any], own_options: frozenset[str]) -> None:
        """A file that already has these choices is left as its user wrote it."""
        stored = self.values(self._known) | self.unknown(self._known)
        merged = {name: value for name, value in (stored | dict(chosen)).items() if value is not None}
        if merged == stored and own_options <= self.own_options:
            return
        plain = {name: each if _is_plain_number(each) else values.show(each) for name, each in merged.items()}
        if (recipe := Path(str(plain.get("recipe")))).is_absolute() and self.path.is_relative_to(recipe):
            plain["recipe"] = f"{os.path.relpath(recipe, self.path.parent)}/"  # so that they can move together
        if own := sorted(self.own_options | own_options):
            plain[_OWN_KEY] = " ".join(own)
        body = yaml.safe_dump({_VERSION_KEY: FORMAT_VERSION} | plain, sort_keys=False, allow_unicode=True, width=10_000)
        write_atomically(self.path, (_HEADER + body).encode())


def _is_plain_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def settings_file(work_dir: Path) -> Path:
    return work_dir / "settings.yaml"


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
