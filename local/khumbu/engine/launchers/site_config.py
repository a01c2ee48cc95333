"""A site's queue.conf or slurm.conf, in Kaldi's format: how --mem and the like become a scheduler's options.

Lines are split into words as a shell would split them, but no shell reads them.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from khumbu.errors import UserError, did_you_mean
from khumbu.storage.text_files import TextFiles

MAX_BYTES = 1 << 20
_ANY = "*"
_FORMS = "`command PROGRAM...`, `option name=value TEXT`, `option name=* TEXT` or `default name=value`"


@dataclass
class SiteConfig:
    source: str
    command: list[str] = field(default_factory=list)
    options: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # name -> value -> words
    defaults: dict[str, str] = field(default_factory=dict)

    def words_for(self, given: Mapping[str, str]) -> list[str]:
        """A value goes in after the splitting, so it stays one word, and text."""
        words = []
        for name, value in (self.defaults | dict(given)).items():
            flag, by_value = _flag(name), self.options.get(name)
            if by_value is None:
                raise UserError(f"{flag} is not in {self.source}.{did_you_mean(flag, map(_flag, self.options))}")
            if value not in by_value and _ANY not in by_value:
                raise UserError(f"{self.source} allows only {', '.join(by_value)} for {flag}, not {value!r}.")
            words += [word.replace("$0", value) for word in by_value.get(value, by_value.get(_ANY, []))]
        return words


def option_name(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_site_config(path: Path) -> SiteConfig:
    # Latin-1 reads any bytes, so a comment in an old encoding does no harm.
    return parse_site_config(TextFiles("latin-1").text(path, MAX_BYTES).split("\n"), str(path))


def parse_site_config(lines: Iterable[str], source: str) -> SiteConfig:
    config = SiteConfig(source)
    for number, line in enumerate(lines, 1):
        where = f"{source}:{number}"
        if not (words := _words(line, where)):
            continue
        keyword, *rest = words
        if keyword == "command" and rest:
            # A shell would take NAME=value before the program as a variable for it.
            config.command = ["env", *rest] if re.match(r"\w+=", rest[0]) else rest
            continue
        setting = re.fullmatch(r"([\w-]+)=(.+)", rest[0]) if rest else None
        if setting and keyword == "default" and len(rest) == 1:
            config.defaults.setdefault(option_name(setting[1]), setting[2])
        elif setting and keyword == "option":
            if setting[2] == _ANY and not any("$0" in word for word in rest[1:]):
                raise UserError(f"{where}: `option {rest[0]}` needs $0 in its text, to stand for the value.")
            config.options.setdefault(option_name(setting[1]), {})[setting[2]] = rest[1:]
        else:
            raise UserError(f"{where}: cannot read {line.strip()[:80]!r}. A line is {_FORMS}.")
    if not config.command:
        raise UserError(f"{source} has no `command` line, such as `command qsub -cwd` or `command sbatch`.")
    return config


def _words(line: str, where: str) -> list[str]:
    try:
        words = shlex.split(line.replace("\u00a0", " "), comments=True)
    except ValueError as error:
        raise UserError(f"{where}: {str(error).lower()}.") from None
    for word in words:
        if "`" in word or "$(" in word or word in ("|", "||", "&&", ";"):
            raise UserError(f"{where}: {word!r} needs a shell, and none reads this file. Put it in a script.")
        if re.search("[\u2013\u2014\u2018\u2019\u201c\u201d]", word):
            raise UserError(f"{where}: {word!r} has a typographic quote or dash. Type a plain one.")
    return [os.path.expanduser(os.path.expandvars(word)) for word in words]
