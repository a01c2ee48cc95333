"""Joining the scores onto the cuts, and keeping what the report shows of each, in a few figures at any size."""

import bisect
import heapq
import itertools
from collections import Counter
from collections.abc import Iterator

import msgspec

from khumbu.counts import Amount
from khumbu.digests import Digest, rank
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.scores.names import WORSE_IF_HIGHER
from khumbu.table.joining import joined, keyed, write_cuts

_SAMPLED, _BINS, _WORST, _MOST_FIELDS = 10_000, 24, 2, 16
_SHARES = (0.95, 0.9, 0.75, 0.5)


class Spread(msgspec.Struct):
    """Of one number that cuts have."""

    least: float
    most: float
    median: float
    histogram: list[int]
    thresholds: list[tuple[str, float]]  # conditions, each with the seconds that it would keep
    worst: list[Cut]


class _Tally:
    def __init__(self, name: str) -> None:
        self._name, self._sign, self._seconds = name, -1 if name in WORSE_IF_HIGHER else 1, 0.0
        self._sample: list[tuple[int, float, float]] = []
        self._worst: list[tuple[float, str, Cut]] = []

    def add(self, cut: Cut, place: int, value: float) -> None:
        self._seconds += cut.duration
        (heapq.heappush if len(self._sample) < _SAMPLED else heapq.heappushpop)(
            self._sample, (place, value, cut.duration)
        )
        (heapq.heappush if len(self._worst) < _WORST else heapq.heappushpop)(
            self._worst, (-self._sign * value, cut.id, cut)
        )

    def spread(self) -> Spread:
        best_first = sorted((-self._sign * value, seconds) for _, value, seconds in self._sample)
        keys, totals = [key for key, _ in best_first], [0.0, *itertools.accumulate(s for _, s in best_first)]
        thresholds = {}
        for share in _SHARES:
            limit = float(f"{keys[bisect.bisect_left(totals, share * totals[-1]) - 1]:.4g}")
            condition = f"{self._name}{'>=' if self._sign > 0 else '<='}{-self._sign * limit + 0.0:g}"
            thresholds[condition] = self._seconds * totals[bisect.bisect_right(keys, limit)] / totals[-1]
        values = sorted(value for _, value, _ in self._sample)
        width = (values[-1] - values[0]) / _BINS or 1
        bins = Counter(min(_BINS - 1, int((value - values[0]) / width)) for value in values)
        histogram, worst = [bins[n] for n in range(_BINS)], [cut for *_, cut in sorted(self._worst, reverse=True)]
        return Spread(values[0], values[-1], values[len(values) // 2], histogram, list(thresholds.items()), worst)


def join_scores(job: Job) -> None:
    taken, tallies, kept = job.param("taken", Amount), dict[str, _Tally](), Digest()
    shown = job.param("shown", list[str])[:_MOST_FIELDS]

    def tallied(cuts: Iterator[Cut]) -> Iterator[Cut]:
        for cut in cuts:
            kept.add(place := rank(cut.id))
            for name in shown if cut.speed == 1 else ():
                if type(value := (cut.custom or {}).get(name)) in (int, float):
                    (tallies.get(name) or tallies.setdefault(name, _Tally(name))).add(cut, place, value)  # type: ignore[arg-type]
            yield cut

    with Accounts(job, job.param("set", str), taken) as accounts:
        cuts = tallied(joined(job, accounts))
        write_cuts(job, job.path("manifest"), keyed(cuts), taken.utterances)
    job.facts["left_out"] = kept.hex() if accounts.counts.rejected.utterances else ""
    job.facts["spreads"] = {name: tallies[name].spread() for name in shown if name in tallies}
