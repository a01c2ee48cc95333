import logging
import random

import pytest
import sentencepiece

from khumbu.errors import UserError
from khumbu.text.espeak import LanguageSwitch
from khumbu.text.normalize import RULES, normalizer
from khumbu.text.scoring import Score, scoring_words, summary_lines
from khumbu.text.tags import gigaspeech_words
from khumbu.text.tokenizer import Tokenizer, make_tokenizer
from khumbu.tokens.bpe import train_bpe


@pytest.mark.parametrize(
    ("rules", "text", "expected"),
    [
        ([], "  A \t B\u00a0C ", "A B C"),
        (["unicode"], "cafe\u0301 \ufb01ne so\u00adft\u200b \uff21\uff11", "café fine soft A1"),
        (["unicode"], "x² ½ 很好，好。 می\u200cروم", "x² ½ 很好，好。 می\u200cروم"),
        (["quotes"], "“It’s”", '"It\'s"'),
        (["punctuation"], "'Well-known,' he said: it's 4.16, or 1,000.", "Well known he said it's 4.16 or 1,000"),
        (["punctuation"], "R&D 5% $3 नमस्ते।", "R&D 5% $3 नमस्ते"),
        (["upper", "punctuation", "quotes"], "don’t!", "DON'T"),
        (["gigaspeech"], "HELLO <COMMA> WORLD <PERIOD>", "HELLO WORLD"),
        (
            ["numbers"],
            "In 1984, 21st of 1,250.",
            "In nineteen eighty four, twenty first of one thousand two hundred fifty.",
        ),
        (
            ["numbers"],
            "$1.05 or £3 million, -2.50%",
            "one dollar five cents or three million pounds, minus two point five zero percent",
        ),
        (["numbers"], "THE 1980S AT 9:05 ROOM 007", "THE NINETEEN EIGHTIES AT NINE OH FIVE ROOM ZERO ZERO SEVEN"),
        (["numbers"], "mp3 1.2.3 4/5 B12 3-2", "mp3 1.2.3 4/5 B12 three-two"),
        (["prosody"], "你#1好#4。#6", "你好。#6"),
        (["lower"], "ÉCOLE", "école"),
        (["unicode", "quotes"], "<script>=1+1 $(rm x)", "<script>=1+1 $(rm x)"),
    ],
)
def test_rules(rules, text, expected):
    assert normalizer(rules)(text) == expected


def test_normalising_twice_changes_nothing():
    rng = random.Random(0)
    for _ in range(3000):
        normalize = normalizer(
            rng.sample(
                [rule for rule in RULES if rule not in ("lower", "numbers", "prosody", "abbreviations")],
                rng.randint(0, 4),
            )
        )
        once = normalize("".join(rng.choices("ab1 \t.,'’“-é\u200b\ufb01好。", k=rng.randint(0, 12))))
        assert normalize(once) == once == once.strip()


@pytest.fixture(scope="module")
def tokenize():
    return Tokenizer()


def test_tokens_have_valles_form(tokenize):
    assert " ".join(tokenize("Hello, world.")) == "h ə l oʊ , _ w ɜː l d ."


def test_capitals_are_read_as_words(tokenize):
    assert " ".join(tokenize("IT IS US")) == "ɪ ɾ _ ɪ z _ ʌ s"


def test_a_line_does_not_depend_on_the_others(tokenize):
    lines = ["", ".", "?", "hey!", "4.16 meters", "“Hi”"]
    together = [tokenize(line) for line in lines]
    assert together == [Tokenizer()(line) for line in lines]
    assert together[:4] == [[], ["."], ["?"], ["h", "eɪ", "!"]]
    assert together[4] == tokenize("four point one six meters")
    assert together[5] == tokenize('"Hi"') == ['"', "h", "aɪ", '"']


def test_no_mark_is_lost_and_no_token_is_blank(tokenize):
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices(["cat ", "dog", " ", ",", "!", "(", ")", "...", "-", "'", "|", "_"], k=8))
        tokens = tokenize(text)
        assert [token for token in tokens if token in ",!()."] == [mark for mark in text if mark in ",!()."]
        assert all(token.split() == [token] for token in tokens)


def test_joined_words_raise_no_warnings(tokenize, capfd, caplog):
    with caplog.at_level(logging.WARNING):
        lines = [tokenize("Of the people, by the people.") for _ in range(100)]
    assert lines[0].count(",") == 1 and lines == [lines[0]] * 100
    assert not caplog.records and not capfd.readouterr().err


def test_an_unknown_language_is_refused():
    with pytest.raises(UserError, match="'frnch' is not a language"):
        Tokenizer(language="frnch")


def test_bpe_has_icefalls_ids_and_as_many_pieces_as_the_text_allows():
    texts = ["THE CAT SAT", "THE DOG SAT DOWN", "A " * 4000 + "Z"]
    pieces = sentencepiece.SentencePieceProcessor(model_proto=train_bpe(texts, 500))
    assert [pieces.id_to_piece(number) for number in range(3)] == ["<blk>", "<sos/eos>", "<unk>"]
    assert 15 < len(pieces) < 500 and pieces.unk_id() == 2
    assert [pieces.decode(pieces.encode(text)) for text in texts] == texts
    with pytest.raises(UserError, match=r"--vocab-size 5 .* at least 16"):
        train_bpe(texts, 5)


def test_score_files():
    score = Score()
    score.add("u2", ["A", "B", "C", "D"], ["A", "X", "D"])
    score.add("u1", [], ["*"])
    assert score.log_line("dev") == "[dev] %WER 75.00% [3 / 4, 1 ins, 1 del, 1 sub ]"
    assert list(score.recogs_lines())[:2] == ["u1:\tref=[]", "u1:\thyp=['*']"]
    errs = "\n".join(score.errs_lines())
    assert errs.startswith(
        "%WER = 75.00\nErrors: 1 insertions, 1 deletions, 1 substitutions, over 4 reference words (2 correct)\n"
    )
    assert "\nu2:\tA (B C->X) D\n" in errs and "\nA   1 0 1 1" in errs and "\nX   0 1 0 1" in errs
    assert list(summary_lines({"b": 7, "a": 5})) == ["settings\tWER", "a\t5.00", "b\t7.00"]
    assert scoring_words("It’s a T-shirt.") == ["IT'S", "A", "T", "SHIRT"]


def test_gigaspeechs_scoring_rules():
    score = Score()
    score.add("u", gigaspeech_words("T-SHIRT <COMMA> UH YES"), gigaspeech_words("t shirt yes <UNK>"))
    assert (score.errors, score.words) == (0, 3)


def test_stress_ties_and_punctuation_follow_phonemizers():
    from phonemizer.backend import EspeakBackend

    text = "the church judged our joyous choice"
    for options in ({"with_stress": True}, {"tie": True}, {"tie": True, "with_stress": True}):
        tokens = Tokenizer(**options)(text)
        assert "".join(tokens).replace("_", " ") == EspeakBackend("en-us", **options).phonemize([text], strip=True)[0]
        assert len(tokens) == len(Tokenizer()(text))
    assert " ".join(Tokenizer(keep_punctuation=False)('"Hello,world!"')) == "h ə l oʊ _ w ɜː l d"
    assert Tokenizer()("yes -- no").count("—") == 1


def test_language_switches():
    kept, removed = (
        Tokenizer(language="fr-fr", language_switch=way)("le football") for way in ("keep-flags", "remove-flags")
    )
    assert "(en)" in "".join(kept) and removed == [token for token in kept if token not in ("(", "en", "fr", ")")]
    strict = Tokenizer(language="fr-fr", language_switch="remove-utterance")
    assert strict("bonjour")
    with pytest.raises(LanguageSwitch):
        strict("bonjour, le football")


@pytest.mark.parametrize(("language", "text"), [("de", "Grüße, Welt!"), ("hi", "नमस्ते, दुनिया।"), ("ru", "Привет, мир!")])
def test_other_languages_keep_their_marks(language, text):
    tokens = Tokenizer(language=language)(text)
    assert tokens[-1] == text[-1] and tokens.count(",") == tokens.count("_") == 1 and len(tokens) > 9


@pytest.mark.parametrize(
    ("text", "syllables", "halves"),
    [
        ("你好", "ni3 - hao3", "n i3 - h ao3"),
        ("我用iPhone，很好。", "wo3 - yong4 - iPhone ， hen3 - hao3 。", "w o3 - y ong4 - iPhone ， h en3 - h ao3 。"),
        ("“爱的” 嗯 2号", '" ai4 - de5 " _ n2 _ er4 - hao4', '" ai4 - d e5 " _ n2 _ er4 - h ao4'),
        ("", "", ""),
        ("。", "。", "。"),
    ],
)
def test_pinyin_loses_no_word_and_no_mark(text, syllables, halves):
    assert " ".join(make_tokenizer("pypinyin")(text)) == syllables
    assert " ".join(make_tokenizer("pypinyin_initials_finals")(text)) == halves


def test_pinyin_without_punctuation():
    assert " ".join(make_tokenizer("pypinyin", keep_punctuation=False)("“你好，好。”")) == "ni3 - hao3 _ hao3"
