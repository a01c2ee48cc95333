"""The teachers that --teacher and --embedding-layer name. Light enough for planning."""

import os
import shlex

from khumbu.errors import UserError
from khumbu.models.folder import model_source, short_name

INDEXES = "codebook_indexes"


def sources_in(text: str) -> list[str]:
    """One folder may have spaces in its name as it is. Among several it has quotes."""
    words = text.split()
    if len(words) < 2 or os.path.exists(os.path.expanduser(text)):
        return [text]
    return shlex.split(text)


def teacher_sources(text: str) -> str:
    sources = [model_source(each) for each in sources_in(text)]
    return sources[0] if len(sources) == 1 else shlex.join(sources)


def teachers_of(teacher: str, layers: int | tuple[int, ...]) -> list[tuple[str, int]]:
    """One layer does for all teachers, and one teacher for all layers."""
    sources, numbers = sources_in(teacher), [layers] if isinstance(layers, int) else list(layers)
    if 1 not in (len(sources), len(numbers)) and len(sources) != len(numbers):
        raise UserError(f"--embedding-layer needs one layer, or one for each of the {len(sources)} teachers.")
    count = max(len(sources), len(numbers))
    pairs = list(zip(sources * (count // len(sources)), numbers * (count // len(numbers)), strict=True))
    if len({(short_name(source), layer) for source, layer in pairs}) < count:
        raise UserError("two of --teacher have the same name and the same --embedding-layer.")
    return pairs


def numbered(name: str, place: int) -> str:
    """The first teacher's has the plain name."""
    return f"{name}_{place + 1}" if place else name
