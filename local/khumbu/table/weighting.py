"""A weight as how often a cut comes in an epoch: 2.5 is each twice, and a seeded half of them once more."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from khumbu.digests import rank
from khumbu.manifests import Cut


def times_in_an_epoch(cut: Cut, weight: float, seed: int) -> int:
    return int(weight) + (rank(f"weight {cut.id}", seed) < weight % 1 * 2**64)


def weighted(cuts: Iterable[Cut], weight: float, seed: int) -> Iterator[Cut]:
    for cut in cuts:
        for turn in range(times_in_an_epoch(cut, weight, seed)):
            mark = f"_rep{turn}" if turn else ""
            yield replace(cut, id=cut.id + mark, supervisions=[replace(s, id=s.id + mark) for s in cut.supervisions])
