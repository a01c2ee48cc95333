"""Word error rates, and the score files that icefall's recipes write."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import kaldialign

from khumbu.text.languages import ENGLISH, Language, language_named, language_or_unknown
from khumbu.text.normalize import normalizer
from khumbu.text.scripts import UNSPACED, compiled, count_unspaced
from khumbu.text.tags import gigaspeech_words

_GAP = " "  # no word can be a space


@cache
def _comparable(language: Language) -> Callable[[str], str]:
    return normalizer(["unicode", "quotes", "punctuation", "upper"], language)


def scoring_words(text: str, language: Language = ENGLISH) -> list[str]:
    """Case and punctuation are not the recogniser's business. In a script without spaces, a character is a word."""
    text = _comparable(language)(text)
    return text.split() if text.isascii() else compiled(rf"[{UNSPACED}]|[^\s{UNSPACED}]+").findall(text)


def characters(words: list[str]) -> list[str]:
    """A CER counts the spaces too, where the script has them."""
    letters = list(words[0]) if words else []
    for before, word in itertools.pairwise(words):
        letters += word if count_unspaced(before[-1] + word[0]) else f"\u2581{word}"
    return letters


def words_by_rules(scoring_rules: str, language: str = "en", **_: object) -> Callable[[str, str | None], list[str]]:
    """Takes a text and its utterance's language."""
    if scoring_rules == "gigaspeech":
        return lambda text, _: gigaspeech_words(text)
    default = language_named(language)
    return lambda text, own: scoring_words(text, language_or_unknown(own, default))


@dataclass
class Score:
    """The alignments of one set."""

    utterances: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    pairs: Counter[tuple[str, str]] = field(default_factory=Counter)  # (reference, hypothesis)

    def add(self, name: str, reference: list[str], hypothesis: list[str]) -> None:
        self.utterances[name] = kaldialign.align(reference, hypothesis, _GAP)
        self.pairs.update(self.utterances[name])

    @property
    def insertions(self) -> Counter[str]:
        return Counter({said: count for (meant, said), count in self.pairs.items() if meant == _GAP})

    @property
    def deletions(self) -> Counter[str]:
        return Counter({meant: count for (meant, said), count in self.pairs.items() if said == _GAP})

    @property
    def substitutions(self) -> Counter[str]:
        wrong = ((pair, count) for pair, count in self.pairs.items() if _GAP not in pair and pair[0] != pair[1])
        return Counter({f"{meant} -> {said}": count for (meant, said), count in wrong})

    @property
    def words(self) -> int:
        return self.pairs.total() - self.insertions.total()

    @property
    def errors(self) -> int:
        return sum(count for (meant, said), count in self.pairs.items() if meant != said)

    @property
    def wer(self) -> float:
        return 100 * self.errors / max(1, self.words)

    def counts(self, name: str) -> tuple[int, int]:
        """One utterance's errors, and the length of its reference."""
        pairs = self.utterances[name]
        return sum(meant != said for meant, said in pairs), sum(meant != _GAP for meant, _ in pairs)

    def log_line(self, name: str) -> str:
        kinds = f"{self.insertions.total()} ins, {self.deletions.total()} del, {self.substitutions.total()} sub"
        return f"[{name}] %WER {self.wer:.2f}% [{self.errors} / {self.words}, {kinds} ]"

    def recogs_lines(self) -> Iterator[str]:
        for name, alignment in sorted(self.utterances.items()):
            yield f"{name}:\tref={[meant for meant, _ in alignment if meant != _GAP]}"
            yield f"{name}:\thyp={[said for _, said in alignment if said != _GAP]}"

    def errs_lines(self) -> Iterator[str]:
        yield f"%WER = {self.wer:.2f}"
        yield (
            f"Errors: {self.insertions.total()} insertions, {self.deletions.total()} deletions, "
            f"{self.substitutions.total()} substitutions, over {self.words} reference words "
            f"({self.pairs.total() - self.errors} correct)"
        )
        yield "The sections below list each utterance, each kind of error, and each word."
        yield "\nPER-UTT DETAILS: corr or (ref->hyp)"
        for name, alignment in sorted(self.utterances.items()):
            yield f"{name}:\t{' '.join(_with_errors_marked(alignment))}"
        for title, counts in (
            ("SUBSTITUTIONS: count ref -> hyp", self.substitutions),
            ("DELETIONS: count ref", self.deletions),
            ("INSERTIONS: count hyp", self.insertions),
        ):
            yield f"\n{title}"
            yield from (f"{count}   {what}" for what, count in sorted(counts.items(), key=lambda e: (-e[1], e[0])))
        yield "\nPER-WORD STATS: word  corr tot_errs count_in_ref count_in_hyp"
        yield from self._word_lines()

    def _word_lines(self) -> Iterator[str]:
        in_reference: Counter[str] = Counter()
        in_hypothesis: Counter[str] = Counter()
        for (meant, said), count in self.pairs.items():
            in_reference[meant] += count
            in_hypothesis[said] += count
        words = (in_reference.keys() | in_hypothesis.keys()) - {_GAP}
        errors = {word: in_reference[word] + in_hypothesis[word] - 2 * self.pairs[word, word] for word in words}
        for word in sorted(words, key=lambda word: (-errors[word], word)):
            yield f"{word}   {self.pairs[word, word]} {errors[word]} {in_reference[word]} {in_hypothesis[word]}"


def _with_errors_marked(alignment: Iterable[tuple[str, str]]) -> Iterator[str]:
    for is_right, run in itertools.groupby(alignment, key=lambda pair: pair[0] == pair[1]):
        meant, said = (" ".join(" ".join(side).split()) or "*" for side in zip(*run, strict=True))
        yield meant if is_right else f"({meant}->{said})"


def summary_lines(wer_of_method: dict[str, float], rate: str = "WER") -> Iterator[str]:
    yield f"settings\t{rate}"
    for method, wer in sorted(wer_of_method.items(), key=lambda entry: entry[1]):
        yield f"{method}\t{wer:.2f}"


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def score_file(folder: Path, kind: str, set_name: str, method: str) -> Path:
    """`kind` is recogs, errs, wer-summary or the like."""
    return folder / f"{kind}-{set_name}-{method}.txt"
