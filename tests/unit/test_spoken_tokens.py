"""Tokens are what is said."""

import pytest
import sentencepiece

from khumbu.asr.vocabulary import UNKNOWN, Vocabulary
from khumbu.errors import Incomplete, Unreadable, UserError
from khumbu.text.languages import language_named
from khumbu.text.normalize import normalizer
from khumbu.text.numbers import spell_numbers, unspelt_tokens
from khumbu.text.tokenizer import Tokenizer
from support.corpora import table_corpus
from support.in_process import _records, prepare, rejects

tokens = Tokenizer()
TO_TOKENS = "--codec", "mel_vq", "--bandwidth", "1.5", "--precomputed-features", "false"


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("en", "World War II", "World War two"),
        ("en", "WORLD WAR I ENDED", "world war one ended"),
        ("en", "after world war ii", "after world war two"),
        (
            "en",
            "Henry VIII's wives, Charles I. Chapter XLII",
            "Henry the eighth's wives, Charles the first. Chapter forty two",
        ),
        ("en", "Rocky IV, Part V", "Rocky four, Part five"),
        ("de", "Kapitel IV", "Kapitel vier"),
        ("fr", "chapitre IV, tome II", "chapitre quatre, tome deux"),
        ("es", "Tiene 1 mensaje", "Tiene un mensaje"),
        ("ru", "2 книги", "две книги"),
        ("en", "so [laughter] we <noise> left", "so we left"),
    ],
)
def test_what_is_written_gets_the_phonemes_of_what_is_said(language, written, said):
    assert tokens(written, language) == tokens(said, language)


@pytest.mark.parametrize("text", ["I told Charles I was late", "FOR MY PART I THINK SO", "Li and Liv mix a CD"])
def test_words_are_not_taken_for_roman_numerals(text):
    assert not {"w ʌ n", "f ɜː s t", "f ɪ f t i"} & {
        " ".join(tokens(text)[n : n + k]) for n in range(40) for k in (3, 4, 5)
    }


@pytest.mark.parametrize(("language", "text"), [("de", "Heinrich VIII"), ("de", "1 Buch"), ("es", "1 puente")])
def test_a_number_in_doubt_gets_no_phonemes(language, text):
    with pytest.raises(Unreadable, match="write it out"):
        tokens(text, language)


@pytest.mark.parametrize(
    ("language", "cases"),
    [
        ("es", "1 mensaje=un mensaje|21 llamadas=veintiuna llamadas|200 canciones=doscientas canciones|1 día=un día"),
        ("es", "1 problema=un problema|1 foto=una foto|pulse 1 ahora=pulse uno ahora|21 llegaron=veintiuno llegaron"),
        ("pt-BR", "2 casas=duas casas|2 livros=dois livros|2 opções=duas opções|1 mensagem=uma mensagem"),
        ("fr", "1 question=une question|21 pages=vingt et une pages|1 message=un message|1 pour=un pour"),
        ("it", "1 messaggio=un messaggio|1 chiamata=una chiamata"),
        ("ru", "2 книги=две книги|1 книгу=одну книгу|1 новое сообщение=одно новое сообщение|2 дома=два дома"),
        ("ru", "с 2 книгами=с двумя книгами|12 книг=двенадцать книг|от 2 книг=от двух книг|1 для=один для"),
    ],
)
def test_a_number_agrees_with_its_noun(language, cases):
    expected = dict(case.split("=") for case in cases.split("|"))
    assert {written: spell_numbers(written, language_named(language)) for written in expected} == expected


@pytest.mark.parametrize(
    ("language", "text"),
    [("es", "1 puente"), ("fr", "1 pomme"), ("it", "1 zaino"), ("de", "1 Buch"), ("ru", "в 5 классе")],
)
def test_a_number_whose_form_is_in_doubt_stays_and_is_counted(language, text):
    assert spell_numbers(text, language_named(language)) == text and len(unspelt_tokens(text)) == 1


def test_only_a_tone_is_a_digit():
    assert tokens("aneinander", "de")[:2] == ["a", "n"] and any(each[-1].isdigit() for each in tokens("xin chào", "vi"))


@pytest.mark.parametrize(
    ("text", "pinyin"),
    [
        ("高兴地", "gao1 - xing4 - de5"),
        ("他高興地說", "ta1 - gao1 - xing4 - de5 - shuo1"),
        ("这块地很大", "zhe4 - kuai4 - di4 - hen3 - da4"),
        ("用App在这儿玩儿", "yong4 - App - zai4 - zhe4 r5 - wan2 r5"),
        ("女儿和儿子", "nv3 - er2 - he2 - er2 - zi5"),
        ("跑得很快", "pao3 - de5 - hen3 - kuai4"),
        ("我得走了", "wo3 - dei3 - zou3 - le5"),
    ],
)
def test_mandarins_particles(text, pinyin):
    assert " ".join(Tokenizer("pypinyin")(text)) == pinyin


def test_the_suffix_r_is_no_syllable_for_any_extractor():
    assert Tokenizer("pypinyin_initials_finals")("这儿") == ["zh", "e4", "r5"] and tokens("这儿", "zh") == [
        "ʈʂ",
        "e4",
        "r5",
    ]


def test_a_tag_stays_whole_and_unknown_words_are_not_spoken():
    assert normalizer(["punctuation", "upper"])("[noise] Hi, <spoken_noise> [you]") == "[NOISE] HI <SPOKEN_NOISE> YOU"
    for tag in ("<unk>", "<UNK>", "[inaudible]", "<foreign>"):
        with pytest.raises(Incomplete):
            tokens(f"we met {tag} today")


def test_unk_is_one_token_in_every_vocabulary(tmp_path, capsys):
    rows = [{"text": text} for text in ("we met <unk> today", "we met them", "today is it")]
    prepare(table_corpus(tmp_path / "corpus", rows), *TO_TOKENS, stop=6)
    data = tmp_path / "work/data"
    assert "<unk> ▁ <unk>\n" in (data / "lang_bpe_500/lexicon.txt").read_text()
    pieces = sentencepiece.SentencePieceProcessor(str(data / "lang_bpe_500/bpe.model"))
    assert pieces.encode("met <unk> it") == [*pieces.encode("met"), pieces.piece_to_id("▁"), 2, *pieces.encode("it")]
    characters = Vocabulary(data / "lang_char")
    assert "<" not in characters.tokens and characters.encode("<unk>") == [UNKNOWN]
    assert list(_records(data / "tokenized/custom_cuts_train.jsonl.gz")) == ["u1", "u2"]
    assert "dropped: texts with a tag, such as <unk>, in place of words: 1" in capsys.readouterr().out


ENGLISH = ["The cat is on the mat.", "It is late, and we are tired.", "What have you done?", "Please close the door."]


def test_one_french_sentence_among_english_ones_is_not_read_as_english(tmp_path, capsys):
    corpus = table_corpus(tmp_path / "corpus", [{"text": text} for text in (*ENGLISH, "Le chat dort sur le canapé.")])
    with pytest.raises(UserError, match=r"u4: no language is stated for its text, which looks like French"):
        prepare(corpus, *TO_TOKENS, stop=6)
    prepare(corpus, "--max-reject-rate", "0.5", stop=6)
    assert list(rejects(tmp_path / "work")) == ["u4"]
    prepare(corpus, "--language", "en", stop=6)
    assert not rejects(tmp_path / "work") and "were read in: 1, such as u4 (French)" in capsys.readouterr().out


def test_nor_are_its_numbers_spelt_in_english(tmp_path):
    corpus = table_corpus(
        tmp_path / "corpus", [{"text": text} for text in (*ENGLISH * 3, "Je ne vois que 3 chats ici.")]
    )
    prepare(corpus, "--text-rules", "numbers", "--max-reject-rate", "0.5", stop=2)
    assert "looks like French and has numbers" in rejects(tmp_path / "work")["u12"]
    prepare(corpus, "--language", "en", stop=2)
    assert not rejects(tmp_path / "work")
