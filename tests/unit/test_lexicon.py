"""The BPE folder's words and graphs. tests/interop loads the same in k2."""

import random

import sentencepiece
import torch

from khumbu.tokens.lexicon import disambiguated
from support import corpora


def table(path):
    return {symbol: int(number) for symbol, number in map(str.split, path.read_text().splitlines())}


def readings(graph, labels):
    """The output labels of every path that takes these inputs to the final state."""
    arcs = list(zip(graph["arcs"].tolist(), graph["aux_labels"].tolist(), strict=True))
    paths = [(0, ())]
    for label in [*labels, -1]:
        paths = [(to, (*said, out)) for at, said in paths for (of, to, own, _), out in arcs if (of, own) == (at, label)]
    return [[out for out in said if out > 0] for _, said in paths]


def test_a_sentences_pieces_lead_to_its_words(finished_once):
    lang = finished_once.work / "data/lang_bpe_50"
    tokens, words = table(lang / "tokens.txt"), table(lang / "words.txt")
    assert list(words)[:4] == ["<eps>", "!SIL", "<SPOKEN_NOISE>", "<UNK>"] and list(words)[-3:] == ["#0", "<s>", "</s>"]
    model = sentencepiece.SentencePieceProcessor(str(lang / "bpe.model"))
    marked = {word: rest for word, *rest in map(str.split, (lang / "lexicon_disambig.txt").read_text().splitlines())}
    plain, inverse, disambig = (torch.load(lang / f"{name}.pt") for name in ("L", "Linv", "L_disambig"))
    for cut in list(finished_once.cuts("cuts"))[:5]:
        text = cut.supervisions[0].text
        expected = [words[word] for word in text.split()]
        assert readings(plain, model.encode(text)) == [expected]
        spelt = [tokens[token] for word in text.split() for token in marked[word]]
        assert readings(disambig, [tokens["#0"], *spelt]) == [[words["#0"], *expected]]
    assert sorted(inverse["arcs"][:, 2].tolist()) == sorted(plain["aux_labels"].tolist())


def test_no_marked_spelling_begins_another():
    rng = random.Random(0)
    for _ in range(200):
        lexicon = [(str(n), tuple(rng.choices("ab", k=rng.randint(1, 3)))) for n in range(rng.randint(1, 8))]
        spellings = [spelling for _, spelling in disambiguated(lexicon)[0]]
        assert all(sum(other[: len(own)] == own for other in spellings) == 1 for own in spellings)


def test_added_words_follow_the_earlier_ones(recipe, corpus, tmp_path):
    options = "--stop-stage", "6", "--skip-stages", "3 4 5", "--token-types", "bpe", "--vocab-size", "50"
    recipe.run(*options)
    before = list(table(path := recipe.work / "data/lang_bpe_50/words.txt"))
    corpora.add_utterance(corpus, "1-1-0", corpora.noise(9000), "AARDVARK #0")
    (tmp_path / "lexicon.txt").write_text("ABBOT AE1 B AH0 T\n\nDOGS D AO1 G Z\n")
    recipe.run(*options, "--word-list", tmp_path / "lexicon.txt")
    assert list(table(path)) == [*before[:-3], "AARDVARK", "ABBOT", *before[-3:]]
