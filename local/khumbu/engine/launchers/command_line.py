"""Kaldi's launcher command line: `[options] [NAME=a:b] [options] log command...`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from khumbu.errors import UserError

_VALUES_TAKEN = {"-V": 0, "-pe": 2}


@dataclass(frozen=True)
class Request:
    options: list[tuple[str, ...]]  # each a flag and its values
    index_name: str | None
    indexes: range
    log: str
    command: str  # for bash

    def values_of(self, *flags: str) -> list[str]:
        return [option[1] for option in self.options if option[0] in flags]

    @property
    def at_once(self) -> int | None:
        """The most jobs at a time. Recipes add their own limit to a site's, so the lowest holds."""
        limits = self.values_of("--max-jobs-run", "-tc")
        if not all(re.fullmatch(r"0*[1-9][0-9]{0,8}", limit) for limit in limits):
            raise UserError(f"--max-jobs-run takes a number above 0, not {' '.join(limits)}.")
        return min(map(int, limits), default=None)

    def for_job(self, text: str, index: int | str) -> str:
        return text.replace(self.index_name, str(index)) if self.index_name else text


def parse_request(arguments: Sequence[str]) -> Request:
    words = list(arguments)
    options: list[tuple[str, ...]] = []
    name, indexes = None, range(1, 2)
    while words:
        if words[0].startswith("--"):
            flag, *value = words[0].split("=", 1)
            words[:1] = [flag.replace("_", "-"), *value]
        if words[0].startswith("-"):
            count = 1 + _VALUES_TAKEN.get(words[0], 1)
            options.append(tuple(words[:count]))
            del words[:count]
        elif name is None and (match := re.fullmatch(r"([A-Za-z_]\w*)=([0-9]+)(?::([0-9]+))?", words[0])):
            name, indexes = match[1], range(int(match[2]), int(match[3] or match[2]) + 1)
            if not indexes or indexes.start < 1:
                raise UserError(f"invalid job range {words[0]}: it must start at 1 or more, and not end before that.")
            del words[0]
        elif re.fullmatch(r"\w+=[^/]*:[^/]*", words[0]):
            raise UserError(f"invalid job range {words[0]}: write it as JOB=1:10.")
        else:
            break
    if len(words) < 2:
        raise UserError("expected a log file and a command: [options] [JOB=1:N] log-file command...")
    if name and len(indexes) > 1 and name not in words[0]:
        raise UserError(f"the log file {words[0]} must contain {name}, or all jobs would write to the same one.")
    return Request(options, name, indexes, words[0], " ".join(map(_quoted, words[1:])))


def _quoted(word: str) -> str:
    """Words without whitespace reach bash bare, which is what lets recipes pass pipes and redirections."""
    if word and not re.search(r"\s", word):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'
