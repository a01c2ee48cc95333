"""The TTS corpora's readers, against lhotse's."""

import pytest
from lhotse import recipes

from support import tts_corpora
from support.corpora import noise, write_audio
from support.driving import Recipe

SETS = "train", "dev", "test"
LIBRITTS_SETS = "--train-sets", "train-clean-100", "--dev-sets", "dev-clean", "--test-sets", ""


def prepared(name, corpus, *options):
    recipe = Recipe(corpus.parent / "work", "--recipe", name, "--corpus-dir", corpus)
    recipe.output = recipe.run("--stop-stage", "1", *options)
    return recipe


def assert_equal(recipe, sets, theirs):
    for kind in ("recordings", "supervisions"):
        ours = [item for name in sets for item in recipe.records("manifests", name, kind).items()]
        expected = {item.id: item.to_dict() for item in theirs[kind]}
        for record in expected.values() if kind == "supervisions" else ():
            # lhotse rounds ends to 48 kHz, and so trims some by a fraction of a sample.
            record["duration"] = pytest.approx(record["duration"], abs=1 / 48000)
        assert len(ours) == len(expected) and dict(ours) == expected


def ids(recipe):
    return {name: set(recipe.records("manifests", name, "supervisions")) for name in SETS}


def test_ljspeech_gets_seeded_sets_that_added_clips_leave_alone(tmp_path):
    corpus = tts_corpora.ljspeech(tmp_path)
    recipe = prepared("ljspeech", corpus)
    assert_equal(recipe, SETS, recipes.prepare_ljspeech(corpus))
    assert list(map(len, ids(recipe).values())) == [3, 1, 1]

    tts_corpora.ljspeech(tmp_path, 40)
    recipe.run("--stop-stage", "1", "--dev-fraction", "0.2", "--test-fraction", "0.25")
    before = ids(recipe)
    assert list(map(len, before.values())) == [22, 8, 10]
    tts_corpora.ljspeech(tmp_path, 41)
    recipe.run("--stop-stage", "1")
    assert sum(len(before[name] - after) for name, after in ids(recipe).items()) <= 1
    recipe.run("--stop-stage", "1", "--seed", "1")
    assert len(ids(recipe)["test"] & before["test"]) < 7


def test_too_few_clips_for_three_sets(tmp_path):
    recipe = Recipe(tmp_path / "work", "--recipe", "ljspeech", "--corpus-dir", tts_corpora.ljspeech(tmp_path, 2))
    assert "leaves none to train on" in recipe.fail("--stop-stage", "1")
    assert "out 2 " in recipe.run("--stop-stage", "1", "--dev-sets", "", "--test-sets", "")


def test_ljspeechs_faulty_lines_are_named(tmp_path):
    corpus = tts_corpora.ljspeech(tmp_path)
    write_audio(corpus / "wavs/extra.wav", noise(9000))
    with (corpus / "metadata.csv").open("a") as file:
        file.write("\nlost|text|text\nLJ001-0001|again|again\nno pipes here\n")
    reasons = {name: why for name, _, why in prepared("ljspeech", corpus, "--max-reject-rate", "1").rejects()}
    assert reasons.keys() == {"extra", "lost", "LJ001-0001", "no pipes here"}
    assert "metadata.csv:8 repeats metadata.csv:2" in reasons["LJ001-0001"]


@pytest.mark.parametrize(("name", "top"), [("libritts", "LibriTTS"), ("libritts_r", "LibriTTS_R")])
def test_libritts(name, top, tmp_path):
    recipe = prepared(name, corpus := tts_corpora.libritts(tmp_path, top), *LIBRITTS_SETS)
    for part, theirs in recipes.prepare_libritts(corpus, ["train-clean-100", "dev-clean"]).items():
        assert_equal(recipe, [part], theirs)
    assert recipe.manifest("manifests", "dev-clean", "recordings").name.startswith(f"{name}_rec")


def test_aishell_drops_what_is_untranscribed(tmp_path):
    recipe = prepared("aishell", tts_corpora.aishell(tmp_path))
    for part, theirs in recipes.prepare_aishell(tmp_path).items():
        assert_equal(recipe, [part], theirs)
    assert "leaves untranscribed: 1" in recipe.output and not recipe.rejects()


def test_baker_to_pinyin(tmp_path):
    recipe = prepared("baker_zh", corpus := tts_corpora.baker(tmp_path))
    assert_equal(recipe, SETS, recipes.prepare_baker_zh(corpus))
    recipe.run("--skip-stages", "5")
    cut = {cut.id: cut for name in SETS for cut in recipe.cuts("tokenized", name)}["000001"]
    assert cut.supervisions[0].text == cut.supervisions[0].normalized_text == "你好，世界。"
    assert " ".join(cut.tokens) == "n i3 - h ao3 ， sh i4 - j ie4 。"


def test_wenetspeech4tts_by_tier(tmp_path):
    corpus = tts_corpora.wenetspeech4tts(tmp_path)
    for tier, theirs in recipes.prepare_wenetspeech4tts(corpus, ["Premium", "Basic"]).items():
        assert_equal(prepared("wenetspeech4tts", corpus, "--tier", tier), SETS, theirs)
    assert "accepting its terms" in Recipe(tmp_path / "other").fail("--recipe", "wenetspeech4tts")
