"""The LM against KenLM, the beam search against brute force, and the scores against jiwer."""

import gzip
import itertools
import math
import random
import shutil
import subprocess
from collections import defaultdict

import jiwer
import numpy as np
import pytest
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

from khumbu.asr import beam_search
from khumbu.asr.beam_search import BeamSearch
from khumbu.asr.runtime import greedy_words
from khumbu.asr.scores import relative_change_interval
from khumbu.asr.vocabulary import Vocabulary
from khumbu.errors import UserError
from khumbu.lm import files
from khumbu.lm.kneser_ney import estimate
from khumbu.lm.recombining import RecombiningLM
from khumbu.text.scoring import Score, characters, write_lines
from khumbu.text.symbols import write_symbols
from khumbu.tokens.bpe import train_bpe

WIDE = {"beam_size": 100_000, "cutoff_top_n": 100}


def sentences(words, count, seed=0):
    rng = random.Random(seed)
    weights = [1 / (1 + place) for place in range(len(words))]
    return [rng.choices(words, weights, k=rng.randint(1, 7)) for _ in range(count)]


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


@pytest.mark.parametrize("order", [2, 3, 6])
def test_histories_that_end_alike_share_a_state_and_keep_their_scores(tmp_path, order):
    text = sentences(["A", "B", "C"], 400)
    log10, words = lm_of(path := tmp_path / "lm.arpa", text, order), files.words_of(path)
    lm = RecombiningLM(KenLM(str(path), Dictionary(words)), files.order_of(path))
    start, rng, endings = lm.start(False), random.Random(0), defaultdict(set)
    for sentence in (rng.choices("ABC", k=9) for _ in range(200)):
        state = start
        for place, word in enumerate(sentence):
            state, score = lm.score(state, words.index(word))
            assert score == log10(sentence[:place], word)
        endings[tuple(sentence[1 - order :])].add(state)
    assert len(endings) < 200 and all(len(states) == 1 for states in endings.values())


@pytest.mark.skipif(not shutil.which("build_binary"), reason="needs KenLM's build_binary")
@pytest.mark.parametrize(("form", "order"), [("probing", 3), ("trie", 5)])
def test_a_binary_lm_equals_its_arpa_file(letters, tmp_path, form, order):
    lm_of(arpa := tmp_path / "lm.arpa", sentences(["A", "B", "AB"], 200), order)
    subprocess.run(["build_binary", form, arpa, binary := tmp_path / "lm.bin"], check=True, capture_output=True)
    assert files.order_of(binary) == order
    log_probs = posterior(0, 60, [0, 3, 4, 5])
    said = [BeamSearch(letters, lm)(log_probs, 1, 1, 100, 40) for lm in (arpa, binary)]
    assert said[0] == said[1] and len(said[0]) > 5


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


@pytest.mark.parametrize("cost", [0.5, beam_search.UNKNOWN_COST])
def test_with_an_lm_too(letters, tmp_path, monkeypatch, cost):
    """One search serves all, so a word that stayed in its trie from an earlier utterance would show."""
    monkeypatch.setattr(beam_search, "UNKNOWN_COST", cost)
    words = ["A", "BA", "AAB"]
    log10 = lm_of(tmp_path / "lm.arpa", sentences([word.lower() for word in words], 50), 3)
    search, alpha, beta, unknown_won = BeamSearch(letters, tmp_path / "lm.arpa"), 0.4, 0.5, 0
    for seed in range(100):
        log_probs, scores = posterior(seed, 5, used := [0, 3, 4, 5]), {}
        allowed = {*words, *greedy_words(log_probs.argmax(1), letters.tokens)}
        for said, probability in brute_force(log_probs, used, letters.tokens).items():
            if set(said) <= allowed:
                seen = [word.lower() if word in words else "<unk>" for word in said]
                by_lm = sum(log10(seen[:place], word) for place, word in enumerate([*seen, "</s>"]))
                scores[said] = math.log(probability) + alpha * (by_lm - cost * seen.count("<unk>")) + beta * len(said)
        best = max(scores, key=scores.get)
        assert search(log_probs, alpha, beta, **WIDE) == list(best)
        unknown_won += not set(best) <= set(words)
    assert unknown_won > 5 or cost > 1


@pytest.mark.parametrize("unit", ["pieces", "characters"])
def test_a_clear_word_that_the_lm_lacks_survives(unit, letters, tmp_path):
    text, vocabulary = ["AB BA AB"] * 30 + ["AB AB"] * 5, letters
    if unit == "pieces":
        (tmp_path / "bpe.model").write_bytes(train_bpe([*text, "BB"], 9))
        vocabulary = Vocabulary(tmp_path)
    lm_of(tmp_path / "lm.arpa", [line.split() for line in text], 3)
    search = BeamSearch(vocabulary, tmp_path / "lm.arpa")
    for said in ("AB BBAAB AB", "AB ABA", "AB BA"):
        tokens = [token for each in vocabulary.encode(said) for token in (each, 0)]
        log_probs = np.full((len(tokens), len(vocabulary.tokens)), -15.0)
        log_probs[np.arange(len(tokens)), tokens] = 0
        assert search(log_probs, 1.0, 0.0, 50, 40) == said.split()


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

    rng = np.random.default_rng(1)
    old = rng.poisson(rng.uniform(2, 40, 300))
    new = rng.binomial(old, 0.8) + rng.poisson(1, 300)
    expected = bootstrap((old, new), lambda a, b: b.sum() / a.sum() - 1, paired=True, method="percentile", rng=0)
    assert relative_change_interval(old, new) == pytest.approx(tuple(expected.confidence_interval), abs=0.002)
