"""The teachers that --teacher, --embedding-layer and --quantizer name. Light enough for planning."""

import os
import shlex
from collections.abc import Mapping
from typing import Any

from khumbu.errors import UserError
from khumbu.models.folder import model_source, short_name
from khumbu.models.placement import PRECISIONS
from khumbu.settings import values

INDEXES = "codebook_indexes"
ADAPTED = "adapted"  # in place of a model: the one that the stage adapt has made


def sources_in(text: str) -> list[str]:
    """One path may have spaces in it as it is, even when it is gone. Among several it has quotes."""
    first, *others = text.split() or [""]
    is_gone = os.path.isabs(first) and not os.path.exists(first) and not any(word[0] in "/~'\"" for word in others)
    return [text] if not others or is_gone or os.path.exists(os.path.expanduser(text)) else shlex.split(text)


def as_one_value(sources: list[str]) -> str:
    return sources[0] if len(sources) == 1 else shlex.join(sources)


def teacher_sources(text: str) -> str:
    return as_one_value([model_source(each) for each in sources_in(text)])


def precision_names(text: str) -> object:
    if text.lower() == "auto":
        return "auto"
    names = sorted(values.ListOf(values.Choice(*PRECISIONS))(text), key=PRECISIONS.index)
    return tuple(names) if len(names) > 1 else values.Choice(*PRECISIONS)(text.strip(", ").split(" ")[0])


def precisions_in(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def quantizer_files(text: str) -> str:
    return as_one_value([os.path.abspath(os.path.expanduser(each)) for each in sources_in(text)])


def require_layers_for(given: Mapping[str, Any], earlier: Mapping[str, Any]) -> None:
    """A list of layers belongs to the teachers that it was given with, in their order."""
    if "teacher" in given and "embedding_layer" not in given and isinstance(earlier.get("embedding_layer"), tuple):
        now, before = (list(map(short_name, sources_in(each.get("teacher", "")))) for each in (given, earlier))
        if now != before:
            raise UserError("the remembered --embedding-layer is for other teachers. Give it again.")


def teachers_of(teacher: str, layers: int | tuple[int, ...]) -> list[tuple[str, int]]:
    """One layer does for all teachers, and one teacher for all layers."""
    sources, numbers = sources_in(teacher), [layers] if isinstance(layers, int) else list(layers)
    if 1 not in (len(sources), len(numbers)) and len(sources) != len(numbers):
        raise UserError(f"--embedding-layer needs one layer, or one for each of the {len(sources)} teachers.")
    count = max(len(sources), len(numbers))
    pairs = list(zip(sources * (count // len(sources)), numbers * (count // len(numbers)), strict=True))
    if len(set(map(short_name, sources))) < len(set(sources)):
        raise UserError("two teachers have the same name, and would share their results. Link one under another name.")
    if len(set(pairs)) < count:
        raise UserError("a teacher is given twice with the same --embedding-layer.")
    return pairs
