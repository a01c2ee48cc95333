"""Each utterance's language governs its text, its tokens and its scores."""

import csv

import pytest
import sentencepiece

import khumbu
from khumbu.errors import UserError
from support.corpora import table_corpus
from support.driving import Recipe
from support.students import TINY

TO_TOKENS = "--stop-stage", "6", "--skip-stages", "4 5"
NUMBERS = "--text-rules", "unicode quotes numbers"
FRENCH = ["Pour écouter vos messages, appuyez sur 9.", "Veuillez entrer votre mot de passe.", "Un bon vin à 3,50 €."]


def recipe_on(tmp_path, rows, *options):
    return Recipe(tmp_path / "work", "--recipe", "custom", "--corpus-dir", table_corpus(tmp_path / "c", rows), *options)


def tokenized(recipe):
    return {name: cut["supervisions"][0] for name, cut in recipe.records("tokenized", "train").items()}


def test_a_corpus_of_several_languages(tmp_path):
    rows = [
        {"text": text, "language": language}
        for language, text in [
            ("French", "appuyez sur 9 en 3D"),
            ("rus", "нажмите 7"),
            ("", "drücken Sie 5"),
            ("ja", "明日は3本"),
            ("zh-CN", "2个人"),
            ("en", "Спасибо"),
            ("elvish", "mae govannen 1"),
        ]
    ]
    recipe = recipe_on(tmp_path, rows, *NUMBERS, "--language", "de", "--max-reject-rate", "0.3")
    output = recipe.run(*TO_TOKENS, "--report", "true")
    done = tokenized(recipe)
    spelt = ["appuyez sur neuf en 3D", "нажмите семь", "drücken Sie fünf", "明日は三本", "两个人"]
    assert [done[name]["text"] for name in sorted(done)] == spelt
    assert (
        "could not be spelt: '3D', '1'" in output
        and ">3D</code>" in (recipe.work / "exp/report/index.html").read_text()
    )
    (table,) = recipe.work.glob("data/rejects/*.tsv")
    rejects = {name: why for name, _, why in csv.reader(table.read_text().splitlines(), delimiter="\t")}
    assert "cannot be read as English" in rejects["u5"] and "'elvish' is not a language" in rejects["u6"]

    symbols = (recipe.work / "data/tokenized/unique_text_tokens.k2symbols").read_text().split()[2::2]
    assert set(symbols) == {token for each in done.values() for token in each["custom"]["tokens"]["text"]}
    assert khumbu.tokenize_prompt("нажмите 7", recipe.work, "ru") == done["u1"]["custom"]["tokens"]["text"]
    with pytest.raises(UserError, match="say which is the prompt's"):
        khumbu.tokenize_prompt("7", recipe.work)
    assert recipe.run(*TO_TOKENS, "--language", "German").count(" up to date\n") == 5

    # The same text in another language has other phonemes.
    rows[4]["language"] = "yue"
    recipe.run(*TO_TOKENS, "--text-rules", "")
    table_corpus(tmp_path / "c", rows)
    assert "the languages changed" in recipe.run(*TO_TOKENS)
    assert tokenized(recipe)["u4"]["custom"]["tokens"]["text"] != done["u4"]["custom"]["tokens"]["text"]


def test_french_is_not_taken_for_english(tmp_path):
    recipe = recipe_on(tmp_path, [{"text": text} for text in FRENCH])
    for options in (TO_TOKENS, NUMBERS):
        assert "looks like French" in (message := recipe.fail(*options)) and "--language fr" in message
    assert not list(recipe.work.glob("data/tokenized/*"))
    recipe.run(*TO_TOKENS, "--language", "fr")
    assert tokenized(recipe)["u2"]["text"] == "Un bon vin à trois euros cinquante."
    assert khumbu.tokenize_prompt(FRENCH[2], recipe.work) == tokenized(recipe)["u2"]["custom"]["tokens"]["text"]


def test_a_language_without_phonemes_gets_the_rest_and_all_its_text_survives_bpe(tmp_path):
    rows = [{"text": "น้ำ ดี", "set": "train"}, {"text": "ทำ", "set": "train"}, {"text": "ข้าว", "set": "dev"}]
    recipe = recipe_on(tmp_path, rows, "--language", "th")
    assert "phonemes left out: no back end reads Thai" in recipe.run(*TO_TOKENS)
    assert "no back end reads Thai" in recipe.fail(*TO_TOKENS, "--token-types", "phonemes")

    def survives():
        pieces = sentencepiece.SentencePieceProcessor(model_file=str(recipe.work / "data/lang_bpe_500/bpe.model"))
        return all(pieces.decode(pieces.encode(row["text"])) == row["text"] for row in rows)

    assert survives()
    rows.append({"text": "ไป", "set": "train"})
    table_corpus(tmp_path / "c", rows)
    assert "BPE model was kept" in recipe.run(*TO_TOKENS, "--token-types", "bpe") and survives()


@pytest.mark.parametrize("token_type", ["char", "bpe"])
def test_chinese_gets_its_vocabulary_lm_and_scores_unasked(tmp_path, token_type):
    texts = ["".join(chr(0x4E00 + 10 * row + place) for place in range(10)) for row in range(60)]
    rows = [{"text": text, "set": "train"} for text in texts] + [{"text": f"{texts[0]}。", "set": "dev"}]
    recipe = recipe_on(tmp_path, rows, "--language", "zh", "--token-types", token_type, "--token-type", token_type)
    output = recipe.run(
        "--stop-stage", "12", "--skip-stages", "5 7 8 9 10", *TINY, "--num-epochs", "1", "--beam-size", "2"
    )
    assert " / 10, " in output and "each character counts as a word" in output
    assert (recipe.work / "data/lang_bpe_1000/bpe.model").exists() == (token_type == "bpe")
    (student,) = recipe.work.glob("exp/asr/*/")
    table_corpus(tmp_path / "c", [*rows, {"text": "\u9fa0", "set": "train"}])
    recipe.run("--stop-stage", "11", "--skip-stages", "5 7 8 9 10", "--num-epochs", "2")
    assert list(recipe.work.glob("exp/asr/*/")) == [student], "a new character does not end a run"
    (lm,) = student.rglob("*.arpa")
    unigrams = {line.split("\t")[1] for line in lm.read_text().split("\\1-grams:\n")[1].split("\n\n")[0].splitlines()}
    tokens = set((student / "tokens.txt").read_text().split()[::2])
    assert len(unigrams) > 500 and unigrams - tokens <= {"<s>", "</s>"}
