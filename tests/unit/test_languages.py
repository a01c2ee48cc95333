"""Names, case, phonemes, pieces and scores in languages other than English."""

import unicodedata

import pytest
import sentencepiece

from khumbu.errors import Unreadable
from khumbu.text.identify import EnglishCheck
from khumbu.text.languages import ENGLISH, UnknownLanguage, language_named, spoken_language
from khumbu.text.normalize import normalizer
from khumbu.text.scoring import characters, scoring_words
from khumbu.text.tokenizer import Tokenizer
from khumbu.tokens.bpe import train_bpe


@pytest.mark.parametrize(
    "names",
    [
        "fr-fr fr fra fre fr-FR FR fr_FR French french",
        "en-us en eng en_US English",
        "zh ZH cmn zho zh-CN zh-Hans Chinese Mandarin",
        "yue zh-HK Cantonese",
        "ja JP jpn Japanese",
        "ko KR kor",
        "nb no nor Norwegian",
        "pt pt-PT por",
        "pt-br pt_BR",
    ],
)
def test_names_of_one_language(names):
    assert {str(language_named(name)) for name in names.split()} == {names.split()[0]}


@pytest.mark.parametrize("name", ["frnch", "xx", "12", "../fr", "native", "?", ""])
def test_what_is_no_language(name):
    with pytest.raises(UnknownLanguage):
        language_named(name)


def test_an_utterances_own_language_comes_first_and_takes_a_region_from_the_default():
    british = language_named("en-GB")
    spoken = [str(spoken_language(own, british)) for own in (None, "", "und", "English", "en-US", "de")]
    assert spoken == ["en-gb"] * 4 + ["en-us", "de"]


@pytest.mark.parametrize(
    ("language", "rule", "text", "expected"),
    [
        ("tr", "lower", "Işık İzmir", "ışık izmir"),
        ("tr", "upper", "bir ılık", "BİR ILIK"),
        ("az", "upper", "bir", "BİR"),
        ("en", "lower", "I saw İzmir", "i saw izmir"),
        ("el", "upper", "καλημέρα", "ΚΑΛΗΜΕΡΑ"),
    ],
)
def test_case_follows_the_language(language, rule, text, expected):
    assert normalizer([rule], language_named(language))(text) == expected


def test_a_spelt_number_takes_the_case_of_its_text():
    assert normalizer(["numbers"], language_named("tr"))("ODA 1") == "ODA BİR"


def test_bpe_gives_back_the_text():
    texts = ["น้ำ ทำ", "می\u200cروم", "ㅋㅋ 좋아", "x² ½ ™ …", "ｶﾀｶﾅ，好"]
    pieces = sentencepiece.SentencePieceProcessor(model_proto=train_bpe(texts, 100, alphabet="é"))
    assert [pieces.decode(pieces.encode(text)) for text in [*texts, "xé"]] == [*texts, "xé"]


def test_scripts_without_spaces_are_scored_by_characters():
    words = scoring_words("我用 iPhone，很好。")
    assert words == ["我", "用", "IPHONE", "很", "好"] and "".join(characters(words)) == "我用IPHONE很好"
    assert scoring_words("น้ำ ดี") == scoring_words("น้ำดี") == list("น้ำดี")
    assert scoring_words("コーヒー") == list("コーヒー") and scoring_words("아주 좋아") == ["아주", "좋아"]
    assert characters(["A", "BC"]) == list("A▁BC")
    turkish = language_named("tr")
    assert scoring_words("İzmir", turkish) == scoring_words("izmir", turkish) != scoring_words("ızmır", turkish)


@pytest.fixture(scope="module")
def tokenize():
    return Tokenizer()


@pytest.mark.parametrize(
    ("language", "text", "tokens"),
    [
        ("fr", "un bon vin blanc", "œ̃ _ b ɔ̃ _ v ɛ̃ _ b l ɑ̃"),
        ("ru", "меню", "mʲ i nʲ ˈʉ"),
        ("en", "button", "b ʌ ʔ n̩"),
        ("ja", "明日は学校。", "a ɕ i̥ t ˈa w a _ ɡ a ʔ k o o 。"),
        ("zh", "我用iPhone，2个。", "w o3 _ j ong4 _ aɪ _ f oʊ n ， l iang3 _ k e4 。"),
    ],
)
def test_a_token_is_a_whole_phone(tokenize, language, text, tokens):
    assert " ".join(tokenize(text, language)) == tokens


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("ru", "кон конь мол моль угол уголь хор хорь банка банька люк лук за\u0301мок замо\u0301к"),
        ("ko", "불 풀 뿔 자 차 짜 사 싸 달 탈 딸"),
        ("zh", "妈 麻 马 骂 吗 路 绿"),
        ("yue", "詩 史 試 時 市 事"),
        ("vi", "ma má mà mả mã mạ"),
        ("es", "hablo habló pero perro"),
        ("pt", "pão pau avô avó"),
        ("ja", "おばさん おばあさん 切手 来て 橋です 箸です"),
        ("hi", "कल खल बडा बड़ा"),
        ("am", "ጤና ቴና"),
    ],
)
def test_words_that_the_language_tells_apart_get_other_tokens(tokenize, language, words):
    tokens = [tuple(tokenize(word, language)) for word in words.split()]
    assert len(set(tokens)) == len(tokens)
    for token in {token for each in tokens for token in each} - {"_"}:
        assert unicodedata.category(token.lstrip("ˈ")[0]) in ("Ll", "Lo"), token
        assert all(unicodedata.category(each)[0] in "LMN" for each in token), token


def test_a_soft_consonant_is_found_among_other_words(tokenize):
    tokens = tokenize("На солнце конь, и Анна весь день одна", "ru")
    assert [token for token in tokens if token.startswith("n")] == ["n", "n", "nʲ", "n", "n", "nʲ", "n"]


def test_no_word_is_joined_to_another_and_no_text_is_too_long(tokenize):
    assert tokenize("한국 사람 많이 먹어요", "ko").count("_") == 3
    assert len(tokenize("今日は天気がいいですね" * 600, "ja")) > 12_000


def test_stress_can_still_be_left_out():
    assert Tokenizer(language="es", with_stress=False)("habló") == ["a", "β", "l", "o"]


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("en", "$5.50", "five dollars fifty cents"),
        ("en", "add .5 of it", "add point five of it"),
        ("fr", "le 1er à 14h30", "le premier à quatorze heures trente"),
        ("ja", "$5", "5ドル"),
        ("ja", "♪そうだね～", "そうだね"),
        ("zh", "銀行的音樂", "银行的音乐"),
    ],
)
def test_text_is_spoken_as_a_person_would(tokenize, language, written, spoken):
    assert tokenize(written, language) == tokenize(spoken, language)


@pytest.mark.parametrize(
    ("language", "text", "message"),
    [
        (None, "Спасибо", "'Спасибо' cannot be read as English; state the utterance's language"),
        (None, "明日は学校に行きます。", "cannot be read as English"),
        ("zh", "学校に", "'に' cannot be read as Chinese"),
        ("ko", "學校", "cannot be read as Korean"),
        ("th", "น้ำ", "no back end reads Thai"),
        ("fo", "hey", "no back end reads Faroese"),
        ("zh", "一+一", "no reading for '\\+'"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_way_on(tokenize, language, text, message):
    with pytest.raises(Unreadable, match=message):
        tokenize(text, language)


def test_each_region_gets_the_nearest_voice(tokenize):
    assert tokenize("cinco", "es-MX")[0] == "s" and tokenize("cinco", "es-ES")[0] == "θ"
    assert tokenize("car", "en-AU") == tokenize("car", "en-GB") != tokenize("car", "en-CA") == tokenize("car")
    assert tokenize("oui", "fr-CA") == tokenize("oui", "fr") and tokenize("α") == tokenize("alpha")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Veuillez entrer votre mot de passe, puis appuyez sur dièse."], "fr-fr"),
        (["Нажмите 7, чтобы удалить это сообщение.", "Спасибо за звонок."], "ru"),
        (["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go"] * 30, None),
        (["ONE TWO THREE", "SEVEN EIGHT NINE OH"] * 30, None),
        (["turn on kitchen lights", "play some jazz", "call mom"] * 30, None),
        (
            ["He said that it was so, and then he left the room."] * 30 + ["Je ne sais pas pourquoi il est parti."] * 4,
            None,
        ),
        (["Oui."], None),
    ],
)
def test_english_is_doubted_only_on_evidence(texts, expected):
    check = EnglishCheck()
    for text in texts:
        check.add(text)
    other = check.other_language()
    assert (str(other[0]) if other else None) == expected and (not other or other[0] != ENGLISH)
