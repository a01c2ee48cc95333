"""The LM against KenLM, the beam search against brute force, and the scores against jiwer."""

import gzip
import itertools
import math
import random
from collections import defaultdict

import jiwer
import numpy as np
import pytest
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

from khumbu.asr.beam_search import BeamSearch
from khumbu.asr.runtime import greedy_words
from khumbu.asr.scores import relative_change_interval
from khumbu.asr.vocabulary import Vocabulary
from khumbu.errors import UserError
from khumbu.lm import files
from khumbu.lm.kneser_ney import estimate
from khumbu.text.scoring import Score, characters, write_lines
from khumbu.text.symbols import write_symbols
from khumbu.text.vocabulary import train_bpe

WIDE = {"beam_size": 100_000, "cutoff_top_n": 100}


def sentences(words, count, seed=0):
    chance = random.Random(seed)
    weights = [1 / (1 + place) for place in range(len(words))]
    return [chance.choices(words, weights, k=chance.randint(1, 7)) for _ in range(count)]


def lm_of(path, text, order):
    """Gives KenLM's log10 probability of a word after others."""
    write_lines(path, estimate(text, order))
    words = files.words_of(path)
    kenlm = KenLM(str(path), Dictionary(words))

    def log10(history, word):
        state = kenlm.start(False)
        for each in (*history, word):
            state, score = kenlm.score(state, words.index(each))
        return score

    return log10


@pytest.mark.parametrize(("order", "count"), [(2, 1), (3, 3), (3, 400), (5, 400)])
def test_the_arpa_file_loads_in_kenlm_and_sums_to_one(tmp_path, order, count):
    text = sentences([f"W{n}" for n in range(60)], count)
    log10 = lm_of(tmp_path / "lm.arpa", text, order)
    words = set(files.words_of(tmp_path / "lm.arpa")) - {"<s>"}
    for history in [[], ["<unk>"], *(each[:end] for each in text[:8] for end in (1, 3, 6)), text[0][::-1]]:
        assert sum(10 ** log10(history, word) for word in words) == pytest.approx(1, abs=1e-5)


def test_a_word_that_follows_only_one_other_is_unlikely_elsewhere(tmp_path):
    text = [["SAN", "FRANCISCO"]] * 20 + [[first, "GLASSES"] for first in "ABCDE"]
    log10 = lm_of(tmp_path / "lm.arpa", text, 2)
    assert log10(["<unk>"], "GLASSES") > log10(["<unk>"], "FRANCISCO") and log10(["SAN"], "FRANCISCO") > -0.05


def test_arpa_files_as_people_save_them(tmp_path):
    lm_of(clean := tmp_path / "lm.arpa", sentences(["É", "B"], 20), 3)
    untidy = "\ufeffMade by a tool.\n\n" + clean.read_text().replace("\t", "  ").replace("\n", " \r\n")
    (tmp_path / "lm.gz").write_bytes(gzip.compress(untidy.encode()))
    assert "".join(files.arpa_lines(tmp_path / "lm.gz")) == clean.read_text()
    for text, message in ((clean.read_text()[:200], "cut short"), ("just words\n", "neither an ARPA")):
        clean.write_text(text)
        with pytest.raises(UserError, match=message):
            list(files.arpa_lines(clean))


@pytest.fixture
def letters(tmp_path):
    write_symbols(tmp_path / "tokens.txt", ["<blk>", "<sos/eos>", "<unk>", "▁", "A", "B"])
    return Vocabulary(tmp_path)


def posterior(seed, frames, used):
    probabilities = np.full((frames, 6), 1e-30)
    probabilities[:, used] = np.random.default_rng(seed).dirichlet(np.ones(len(used)), frames)
    return np.log(probabilities)


def brute_force(log_probs, used, tokens):
    totals = defaultdict(float)
    for path in itertools.product(used, repeat=len(log_probs)):
        totals[tuple(greedy_words(path, tokens))] += math.exp(log_probs[np.arange(len(path)), path].sum())
    return totals


def test_a_wide_beam_equals_brute_force(letters):
    search, unlike_greedy = BeamSearch(letters, None), 0
    for seed in range(100):
        log_probs = posterior(seed, 5, used := [0, 4, 5])
        totals = brute_force(log_probs, used, letters.tokens)
        best = max(totals, key=totals.get)
        assert search(log_probs, 0, 0, **WIDE) == list(best)
        unlike_greedy += list(best) != greedy_words(log_probs.argmax(1), letters.tokens)
        assert search(log_probs, 0, 0, **WIDE, cutoff_prob=0.01) == greedy_words(log_probs.argmax(1), letters.tokens)
    assert unlike_greedy > 10


def test_with_an_lm_too(letters, tmp_path):
    words = ["a", "b", "ab", "ba", "aab"]
    log10 = lm_of(tmp_path / "lm.arpa", sentences(words, 50), 3)
    search, alpha, beta = BeamSearch(letters, tmp_path / "lm.arpa"), 0.8, 1.5
    for seed in range(40):
        log_probs, scores = posterior(seed, 5, used := [0, 3, 4, 5]), {}
        for said, probability in brute_force(log_probs, used, letters.tokens).items():
            if set(lower := [word.lower() for word in said]) <= set(words):
                by_lm = sum(log10(lower[:place], word) for place, word in enumerate([*lower, "</s>"]))
                scores[said] = math.log(probability) + alpha * by_lm + beta * len(said)
        assert search(log_probs, alpha, beta, **WIDE) == list(max(scores, key=scores.get))


@pytest.mark.parametrize("unit", ["pieces", "char"])
def test_an_lm_mends_a_doubtful_token(unit, letters, tmp_path):
    text, vocabulary = ["AB BA AB"] * 30 + ["AB AB"] * 5, letters
    if unit == "pieces":
        (tmp_path / "bpe.model").write_bytes(train_bpe([*text, "BB"], 9))
        vocabulary = Vocabulary(tmp_path)
    lm_of(tmp_path / "lm.arpa", [list(t.replace(" ", "▁")) if unit == "char" else t.split() for t in text], 3)
    tokens = [token for each in vocabulary.encode(text[0]) for token in (each, 0)]
    probabilities = np.full((len(tokens), len(vocabulary.tokens)), 0.001)
    probabilities[np.arange(len(tokens)), tokens] = 0.9
    probabilities[-2, [tokens[-2], 0]] = 0.4, 0.5
    assert greedy_words(probabilities.argmax(1), vocabulary.tokens) != text[0].split()
    search = BeamSearch(vocabulary, tmp_path / "lm.arpa", "char" if unit == "char" else "word")
    assert search(np.log(probabilities), 2.0, 0.0, 50, 40) == text[0].split()


def test_error_rates_equal_jiwers():
    meant, said = (sentences(["A", "AB", "BC", "CAB"], 200, seed) for seed in (1, 2))
    by_word, by_character = Score(), Score()
    for number, pair in enumerate(zip(meant, said, strict=True)):
        by_word.add(str(number), *pair)
        by_character.add(str(number), *map(characters, pair))
    texts = [[" ".join(words) for words in side] for side in (meant, said)]
    assert by_word.wer == pytest.approx(100 * jiwer.wer(*texts))
    assert by_character.wer == pytest.approx(100 * jiwer.cer(*texts))
    assert sum(by_word.counts(name)[0] for name in by_word.utterances) == by_word.errors


def test_the_bootstrap_interval_equals_scipys():
    from scipy.stats import bootstrap

    chance = np.random.default_rng(1)
    old = chance.poisson(chance.uniform(2, 40, 300))
    new = chance.binomial(old, 0.8) + chance.poisson(1, 300)
    expected = bootstrap((old, new), lambda a, b: b.sum() / a.sum() - 1, paired=True, method="percentile", rng=0)
    assert relative_change_interval(old, new) == pytest.approx(tuple(expected.confidence_interval), abs=0.002)
