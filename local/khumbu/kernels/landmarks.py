"""Finding the stretches that a recording shares with indexed ones. Times count signs, 4,000 to the second.

A landmark is three spectral peaks. Where two landmarks agree on a place, the signs there are compared at every lag.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from khumbu.arrays import Array
from khumbu.kernels.compiling import inlined, kernel

GRID = 128  # the signs in the unit of an entry's time
_PARTNERS, _NEAREST, _FURTHEST = 4, 64, 2400  # a peak's loudest followers, and how far behind it they are
LANDMARKS_A_PEAK = _PARTNERS * (_PARTNERS - 1) // 2
_HERTZ_A_STEP, _SIGNS_A_STEP = 16.0, 320.0
_MOST_ALIKE = 16  # of a landmark that recurs, as in a jingle, the first entries are enough
_SLOTS, _A_SECOND, _LAGS_A_SECOND = 1 << 16, 32, 4
_TRIED_WORDS, _LAGS, _LEAST_AGREEMENT = 64, 320, 0.12
# A block scores its signs' correlation less what two takes of the same words reach.
_BLOCK_WORDS, _CHANCE, _LEAST_SCORE, _GIVE_UP = 4, 0.1, 2.5, 3.0


def _count_ones(_: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, values: builder.ctpop(values[0])


_ones: Any = intrinsic(_count_ones)


@kernel
def landmarks(times: Array, hertz: Array, levels: Array, entries: Array) -> int:
    """Fills `entries`, each with a hash above its time, and gives their count."""
    count, partners = 0, np.empty(_PARTNERS + 1, np.int64)
    for first in range(len(times)):
        found = 0
        for other in range(first + 1, len(times)):
            if times[other] - times[first] > _FURTHEST:
                break
            if times[other] - times[first] >= _NEAREST:
                at, found = found, min(found + 1, _PARTNERS)
                while at and levels[partners[at - 1]] < levels[other]:
                    partners[at], at = partners[at - 1], at - 1
                partners[at] = other
        for one in range(found):
            for two in range(one):
                low, high = partners[one], partners[two]
                if hertz[low] > hertz[high]:
                    low, high = high, low
                key = np.int64(hertz[first] / _HERTZ_A_STEP)
                for peak in (low, high):
                    key = key << 8 | np.int64(hertz[peak] / _HERTZ_A_STEP)
                    key = key << 4 | np.int64((times[peak] - times[first]) / _SIGNS_A_STEP)
                mixed = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
                entries[count] = mixed >> np.uint64(32) << np.uint64(32) | np.uint64(times[first] / GRID)
                count += 1
    return count


@inlined
def _word(signs: Array, at: int) -> Any:
    place, shift = at >> 6, np.uint64(at & 63)
    return signs[place] >> shift | signs[place + 1] << np.uint64(1) << (np.uint64(63) - shift)


@kernel
def at_speed(signs: Array, speed: float) -> Array:
    """The signs of a recording that was made by playing another at this speed, as that other has them."""
    result = np.zeros(int((len(signs) * 64 - 1) * speed) // 64, np.uint64)
    step = np.int64(2**28 / speed + 0.5)
    for place in range(len(result)):
        at, word = np.int64((place * 64 / speed + 0.5) * 2**28), np.uint64(0)
        for bit in range(64):
            word |= (signs[at >> 34] >> np.uint64(at >> 28 & 63) & np.uint64(1)) << np.uint64(bit)
            at += step
        result[place] = word
    return result


@inlined
def _correlation(signs: Array, first: int, end: int, indexed: Array, lag: int) -> float:
    """Of some words of `signs` with the indexed signs that lie `lag` later."""
    differing = np.uint64(0)
    for place in range(first, end):
        differing += _ones(signs[place] ^ _word(indexed, 64 * place + lag))
    return float(1 - differing / (32 * (end - first)))


@inlined
def _reach(signs: Array, start: int, limit: int, step: int, indexed: Array, lag: int, sign: float) -> tuple[int, float]:
    """How far from `start` the agreement lasts, and its score. It goes through pauses, in which noise may differ."""
    best, furthest, score, at = 0.0, start, 0.0, start
    while (limit - at - step) * step >= 0 and score > best - _GIVE_UP:
        score += sign * _correlation(signs, min(at, at + step), max(at, at + step), indexed, lag) - _CHANCE
        at += step
        if score > best:
            best, furthest = score, at
    return furthest, best


@kernel
def candidates(wanted: Array, entries: Array, buckets: Array) -> Array:
    """For each second, the few lags on which most landmarks agree: rows of their votes, a time, and the lag.

    So the work that follows does not grow with the index. A row without votes is empty.
    """
    low = np.uint64(0xFFFFFFFF)
    best = np.zeros((np.int64(wanted[-1] & low) // _A_SECOND + 1 if len(wanted) else 0, _LAGS_A_SECOND, 3), np.int64)
    slots = min(_SLOTS, 4 << int(np.log2(len(wanted) + 1)))
    lags, votes, voted = np.full(slots, -(1 << 40)), np.zeros(slots, np.int64), np.zeros(slots, np.int64)
    shift = np.uint64(64 - int(np.log2(len(buckets) - 1) + 0.5))
    for landmark in wanted:
        bucket, time, alike = np.int64(landmark >> shift), int(np.int64(landmark & low)), 0
        for place in range(buckets[bucket], buckets[bucket + 1]):
            if entries[place] ^ landmark > low:
                continue
            lag, count = int(np.int64(entries[place] & low)) - time, 1
            for near in range(lag - 1, lag + 2):
                slot = near & (slots - 1)
                if lags[slot] == near and time - voted[slot] <= 2 * _A_SECOND:
                    count = max(count, votes[slot] + 1)
            slot = lag & (slots - 1)
            lags[slot], votes[slot], voted[slot] = lag, count, time
            if count > 1:
                _keep_if_among_the_best(best[time // _A_SECOND], count, time * GRID, lag * GRID)
            if (alike := alike + 1) == _MOST_ALIKE:
                break
    return best.reshape(-1, 3)


@inlined
def _keep_if_among_the_best(best: Array, votes: int, time: int, lag: int) -> None:
    rival = 0
    for row in range(len(best)):
        if best[row, 0] and abs(best[row, 2] - lag) < _LAGS:
            rival = row
            break
        if best[row, 0] < best[rival, 0]:
            rival = row
    if votes > best[rival, 0]:
        best[rival, 0], best[rival, 1], best[rival, 2] = votes, time, lag


@kernel
def stretches(signs: Array, rows: Array, indexed: Array, borders: Array) -> list[tuple[int, int, int, int]]:
    """Those candidates that hold: each one's start, end and lag, and the indexed recording, which `borders` parts."""
    found = [(0, 0, 0, 0) for _ in range(0)]
    open_ones = [(0, 0) for _ in range(0)]
    for row in rows:
        time, there = row[1], row[1] + row[2]
        open_ones = [each for each in open_ones if each[0] > time]
        if len([lag for _, lag in open_ones if abs(lag - there + time) < 2 * _LAGS]):
            continue
        recording = np.searchsorted(borders, there, "right") - 1
        earliest, latest = borders[recording], borders[recording + 1]
        best, lag, middle = 0.0, 0, (time + _FURTHEST // 2) // 64
        for each in range(there - time - _LAGS, there - time + _LAGS + 1):
            first = max(0, (earliest - each + 63) // 64, middle - _TRIED_WORDS // 2)
            end = min(len(signs), (latest - each) // 64, middle + _TRIED_WORDS // 2)
            if 4 * (end - first) > _TRIED_WORDS:
                agreement = _correlation(signs, first, end, indexed, each) * np.sqrt((end - first) / _TRIED_WORDS)
                if abs(agreement) > abs(best):
                    best, lag = agreement, each
        if abs(best) < _LEAST_AGREEMENT:
            continue
        first, end = max(0, (earliest - lag + 63) // 64), min(len(signs), (latest - lag) // 64)
        # The landmark may lie at the stretch's edge, so the score is counted from one end to the other.
        end, _ = _reach(signs, min(max(middle, first), end), end, _BLOCK_WORDS, indexed, lag, np.sign(best))
        first, _ = _reach(signs, end, first, -_BLOCK_WORDS, indexed, lag, np.sign(best))
        end, score = _reach(signs, first, end, _BLOCK_WORDS, indexed, lag, np.sign(best))
        if score >= _LEAST_SCORE:
            found.append((64 * first, 64 * end, lag, recording))
            open_ones.append((64 * end, lag))
    return found
