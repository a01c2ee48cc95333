"""Shard borders that come from the data."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from khumbu.digests import digest, rank

T = TypeVar("T")


def into_shards(
    items: Iterable[T], key: Callable[[T], str], weight: Callable[[T], float], limit: float
) -> Iterator[tuple[str, list[T]]]:
    """Named runs of consecutive items, none heavier than `limit` unless it is a single item.

    When the items in hand outweigh the limit, the next shard starts at the one whose key ranks
    lowest. An item that ranks lowest within `limit` on both sides starts a shard whatever came
    before it, so adding or removing an item moves only the borders near it.
    """
    held: deque[tuple[T, float]] = deque()
    candidates: deque[tuple[int, int]] = deque()  # (rank, position) in rising order of both
    first, total = 0, 0.0  # the position of held[0], and the weight in hand
    for position, item in enumerate(items):
        if held:
            place = rank(key(item))
            while candidates and candidates[-1][0] > place:
                candidates.pop()
            candidates.append((place, position))
        held.append((item, weight(item)))
        total += held[-1][1]
        while total > limit and candidates:
            border = candidates.popleft()[1]
            shard = [held.popleft()[0] for _ in range(border - first)]
            first, total = border, sum(pair[1] for pair in held)
            yield _name(key(shard[0])), shard
    if held:
        yield _name(key(held[0][0])), [pair[0] for pair in held]


def _name(first_key: str) -> str:
    return digest(first_key)[:12]
