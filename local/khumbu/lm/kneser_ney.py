"""Estimating an n-gram LM with interpolated, modified Kneser-Ney smoothing, and writing it as ARPA."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from khumbu.arrays import Array
from khumbu.errors import UserError
from khumbu.lm.files import END, MARKERS, START

MAX_WORDS = 200_000_000  # about 100 bytes of memory each
_FALLBACK_DISCOUNTS = 0.0, 0.5, 1.0, 1.5  # where a small text lacks some count


@dataclass
class _Grams:
    """The distinct n-grams of one order. `context` and `suffix` are places in the order below."""

    word: Array
    context: Array
    suffix: Array
    count: Array
    opens_a_sentence: Array


def estimate(sentences: Iterable[list[str]], order: int) -> Iterator[str]:
    """The lines of the ARPA file."""
    words, text = _numbered(sentences)
    levels = _counted(text, len(words), words.index(START), order)
    if len(levels) < 2:
        raise UserError("the text for the LM is empty. Give --lm-text a file of sentences, or give --lm-unit none.")
    probabilities, backoffs = [], []
    below = np.full(1, 1 / (len(words) - 1))  # every word but <s> can come next
    for grams, above in zip(levels, [*levels[1:], None], strict=True):
        counts = grams.count
        if above:  # a lower order counts the different words that come before
            counts = np.where(grams.opens_a_sentence, counts, np.bincount(above.suffix, minlength=len(counts)))
        counts = np.where(grams.word == words.index(START), 0, counts)
        discounts = _discounts(counts)[np.minimum(counts, 3)]
        totals, freed = (np.bincount(grams.context, each, len(below)) for each in (counts, discounts))
        backoffs.append(np.divide(freed, totals, out=np.ones(len(below)), where=totals > 0))
        below = (counts - discounts) / totals[grams.context] + backoffs[-1][grams.context] * below[grams.suffix]
        probabilities.append(below)
    probabilities[0][words.index(START)] = 1e-99
    return _arpa(words, levels, probabilities, backoffs[1:])


def _numbered(sentences: Iterable[list[str]]) -> tuple[list[str], Array]:
    ids, text = {word: number for number, word in enumerate(MARKERS)}, array("i")
    for sentence in sentences:
        if own := [ids.setdefault(word, len(ids)) for word in sentence if word not in (START, END)]:
            text.extend([ids[START], *own, ids[END]])
        if len(text) > MAX_WORDS:
            raise UserError(
                f"the text for the LM is over the limit of {MAX_WORDS:,} words. Use KenLM's lmplz, and --lm."
            )
    return list(ids), np.array(text, np.int64)


def _counted(text: Array, size: int, start: int, order: int) -> list[_Grams]:
    nothing = np.zeros(size, np.int64)
    levels = [_Grams(np.arange(size), nothing, nothing, np.bincount(text, minlength=size), np.arange(size) == start)]
    ending_at = text  # the place among the last level's grams of the one that ends at each word, or -1
    for _ in range(1, order):
        ends = 1 + np.flatnonzero((ending_at[:-1] >= 0) & (text[1:] != start))
        if not len(ends):
            break
        keys, firsts, places, counts = np.unique(ending_at[ends - 1] * size + text[ends], True, True, True)
        context = keys // size
        levels.append(
            _Grams(keys % size, context, ending_at[ends[firsts]], counts, levels[-1].opens_a_sentence[context])
        )
        ending_at = np.full(len(text), -1)
        ending_at[ends] = places
    return levels


def _discounts(counts: Array) -> Array:
    """For counts of 0, 1, 2, and 3 or more, by Chen and Goodman's estimate."""
    times = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]
    if times[:3].all():
        steps = np.arange(1, 4)
        discounts = steps - (steps + 1) * times[0] / (times[0] + 2 * times[1]) * times[1:] / times[:-1]
        if (discounts > 0).all():
            return np.append(0, discounts)
    return np.array(_FALLBACK_DISCOUNTS)


def _arpa(words: list[str], levels: list[_Grams], probabilities: list[Array], backoffs: list[Array]) -> Iterator[str]:
    yield "\\data\\"
    yield from (f"ngram {n}={len(grams.word)}" for n, grams in enumerate(levels, 1))
    for n, grams in enumerate(levels, 1):
        yield f"\n\\{n}-grams:"
        for first in range(0, len(grams.word), 100_000):
            block = places = np.arange(first, min(first + 100_000, len(grams.word)))
            columns = []
            for level in reversed(levels[:n]):
                columns.append([words[number] for number in level.word[places].tolist()])
                places = level.context[places]
            fields = [_logarithms(probabilities[n - 1][block]), map(" ".join, zip(*columns[::-1], strict=True))]
            fields += [_logarithms(backoffs[n - 1][block])] if n < len(levels) else []
            yield from map("\t".join, zip(*fields, strict=True))
    yield "\n\\end\\"


def _logarithms(values: Array) -> Iterator[str]:
    return map("{:.7f}".format, np.log10(values).tolist())
