"""Audio and transcripts as they really come."""

import json
import struct

import lhotse
import numpy as np
import pytest
import soundfile
from lhotse.recipes import prepare_librispeech

from support import corpora
from support.corpora import TRAIN, add_utterance, noise, recipe_for
from support.driving import assert_same_arrays, environment
from support.references import validate_with_data

VQ = "vq_fbank_layer2_cb2"


@pytest.fixture
def corpus(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture(scope="module")
def with_models(tiny_teacher, tiny_encodec):
    return "--codec-model", tiny_encodec, "--teacher", tiny_teacher, "--embedding-layer", "2", "--num-codebooks", "2"


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])


def test_bad_files_are_rejected_with_reasons(corpus):
    paths = [add_utterance(corpus, f"1-1-{number}", noise(16000, number)) for number in range(10)]
    paths[2].write_bytes(b"")
    cut_short(paths[5])
    paths[7].unlink()
    recipe = recipe_for(corpus)
    assert "3 of 10 utterances were rejected" in recipe.fail("--stop-stage", "4")
    assert not list(recipe.work.glob("data/manifests/*.gz"))
    assert [(name, stage) for name, stage, _ in recipe.rejects()] == [(f"1-1-{n}", "manifests") for n in (2, 5, 7)]
    for (_, _, reason), word in zip(recipe.rejects(), ("empty", "truncated", "missing"), strict=True):
        assert word in reason

    assert "in 10 (7.0 s), out 7 (7.0 s), rejected 3" in recipe.run("--stop-stage", "4", "--max-reject-rate", "0.3")
    assert len(recipe.cuts("fbank")) == 7
    assert "past --max-reject-rate 0.2" in recipe.fail("--stop-stage", "4", "--max-reject-rate", "0.2")
    for number in (2, 5, 7):
        soundfile.write(paths[number], noise(16000), 16000)
    recipe.run("--stop-stage", "4")
    assert len(recipe.cuts("fbank")) == 10 and not recipe.rejects()


def test_truncation_damage_and_shortness_in_every_format(corpus):
    for suffix in ("wav", "aiff", "ogg", "mp3"):
        cut_short(add_utterance(corpus, f"1-1-{suffix}", noise(80000), suffix=f".{suffix}"))
    add_utterance(corpus, "1-1-text", noise(100)).write_text("not audio")
    add_utterance(corpus, "1-1-short", noise(50))
    add_utterance(corpus, "1-1-nan", np.r_[np.nan, noise(8000)], suffix=".wav", subtype="FLOAT")
    middle = add_utterance(corpus, "1-1-middle", noise(160000))
    middle.write_bytes(middle.read_bytes()[:50000] + bytes(3000) + middle.read_bytes()[53000:])
    add_utterance(corpus, "1-1-sound", noise(16000))
    recipe = recipe_for(corpus, "--max-reject-rate", "1")
    recipe.run("--stop-stage", "4")
    rejects = {name[4:]: (stage, reason) for name, stage, reason in recipe.rejects()}
    assert all("truncated" in rejects.pop(suffix)[1] for suffix in ("wav", "aiff", "ogg", "mp3"))
    stages = {"text": "manifests", "short": "cuts", "nan": "manifests", "middle": "fbank"}
    assert {name: stage for name, (stage, _) in rejects.items()} == stages
    assert list(recipe.arrays("fbank")) == ["1-1-sound"]


def test_rates_channels_and_formats(corpus, with_models):
    for rate in (8000, 16000, 22050, 44100, 48000):
        add_utterance(corpus, f"1-1-{rate}", noise(rate, rate), rate=rate)
    left, right = (np.round(noise(16000, seed) * 2**14) / 2**14 for seed in (1, 2))
    add_utterance(corpus, "1-1-stereo", np.stack([left, right], 1), suffix=".wav")
    add_utterance(corpus, "1-1-average", (left + right) / 2, suffix=".wav", subtype="FLOAT")
    add_utterance(corpus, "1-1-mp3", noise(44100), rate=44100, suffix=".mp3")
    add_utterance(corpus, "2-1-odd", noise(212893), "KEEP THIS", rate=22050)
    for length in (24001, 24160):
        add_utterance(corpus, f"2-1-{length}", noise(length), rate=24000)
    recipe = recipe_for(corpus, "--perturb-speed", *with_models)
    assert "files with several channels, converted into data/audio: 1" in recipe.run()

    fbank, codes, indexes = (recipe.arrays(folder) for folder in ("fbank", "codec", VQ))
    frames = {(len(fbank[name]), len(codes[name]), len(indexes[name])) for name in codes if name.startswith("1-1")}
    assert frames == {(100, 75, 49)} and len(codes) == 11
    assert (len(codes["2-1-24001"]), len(codes["2-1-24160"])) == (75, 76)
    np.testing.assert_allclose(fbank["1-1-stereo"], fbank["1-1-average"], atol=0.05)
    for folder in ("fbank", "tokenized", VQ):
        validate_with_data(recipe.cuts(folder))
    for cut in recipe.cuts(VQ):
        assert cut.load_audio().shape == (1, cut.num_samples) and cut.sampling_rate == 16000
        assert list(cut.load_codebook_indexes().shape) == cut.codebook_indexes.shape
        assert (cut.supervisions[0].text == "KEEP THIS") == ("odd" in cut.id)


def test_files_that_declare_no_length_are_measured(corpus):
    add_utterance(corpus, "1-1-plain", noise(50001))
    flac = add_utterance(corpus, "1-1-flac", noise(50001))
    data = bytearray(flac.read_bytes())
    data[21:26] = bytes([data[21] & 0xF0, 0, 0, 0, 0])
    flac.write_bytes(data)
    for size in (0, 0xFFFFFFFF):
        wav = add_utterance(
            corpus, f"1-1-{size}", soundfile.read(flac.with_stem("1-1-plain"), dtype="int16")[0], suffix=".wav"
        )
        data = bytearray(wav.read_bytes())
        data[4:8], data[40:44] = struct.pack("<I", size or 36), struct.pack("<I", size)
        wav.write_bytes(data)
    recipe = recipe_for(corpus)
    recipe.run("--stop-stage", "4")
    lhotse.validate(recipe.cuts("fbank"), read_data=True)
    features = recipe.arrays("fbank")
    assert len(features) == 4
    assert_same_arrays(features, dict.fromkeys(features, features["1-1-plain"]))


def test_a_quiet_clip_is_the_same_alone_and_beside_a_loud_one(corpus, spoken_corpus, with_models):
    speech = corpora.speech(spoken_corpus, 16000, 13)
    add_utterance(corpus, "1-1-1", 0.02 * speech[:16000])
    add_utterance(corpus, "2-1-1", speech[-7 * 16000 :], set_name="other")
    recipe = recipe_for(corpus, "--train-sets", f"{TRAIN} other", *with_models)
    recipe.run("--skip-stages", "6")
    alone = [recipe.arrays(folder)["1-1-1"] for folder in ("fbank", "codec", VQ)]
    add_utterance(corpus, "1-1-0", speech[16000:96000] / np.abs(speech).max())
    recipe.run("--skip-stages", "6")
    assert len({cut.features.storage_path for cut in recipe.cuts("codec")}) == 1
    for folder, expected, share in zip(("fbank", "codec", VQ), alone, (1, 0.995, 1), strict=True):
        assert (recipe.arrays(folder)["1-1-1"] == expected).mean() >= share


@pytest.mark.parametrize(
    ("number", "stage", "shape", "most"),
    [(4, "fbank", (360_000, 80), 200), pytest.param(5, "codec", (270_000, 2), 1500, marks=pytest.mark.long)],
)
def test_an_unsegmented_hour_in_flat_memory(corpus, tiny_encodec, number, stage, shape, most):
    path = add_utterance(corpus, "1-1-hour", None, suffix=".wav")
    with soundfile.SoundFile(path, "w", 16000, 1) as file:
        for minute in range(60):
            file.write(noise(960000, minute))
    recipe = recipe_for(corpus, "--codec-model", tiny_encodec, "--bandwidth", "1.5")
    recipe.run("--stop-stage", str(number), env=environment())
    path.unlink()
    assert recipe.arrays(stage)["1-1-hour"].shape == shape
    stamp = json.loads(next(recipe.work.glob(f"state/stamps/{stage}/*/shards/*")).read_text())
    assert 0 < stamp["peak_megabytes"] < most  # the hour's samples alone are 230 MB


def test_lines_and_files_that_do_not_pair_up_are_each_reported(corpus):
    add_utterance(corpus, "1-1-0", noise(8000), "FIRST")
    add_utterance(corpus, "1-1-1", None)
    add_utterance(corpus, "1-1-2", noise(8000), None)
    add_utterance(corpus, "1-1-3", noise(8000), "")
    add_utterance(corpus, "1-2-0", noise(8000)).with_name("1-2.trans.txt").write_text("1-2-0 A\n1-1-0 SECOND\n")
    (corpus / TRAIN / "1/1/._1-1-0.flac").write_bytes(b"macOS")
    recipe = recipe_for(corpus, "--max-reject-rate", "0.9")
    recipe.run("--stop-stage", "1")
    reasons = {name: reason for name, _, reason in recipe.rejects()}
    assert reasons == {
        "1-1-0": f"duplicate id: {TRAIN}/1/2/1-2.trans.txt:2 repeats {TRAIN}/1/1/1-1.trans.txt:1",
        "1-1-1": f"the audio file is missing for {TRAIN}/1/1/1-1.trans.txt:2",
        "1-1-2": f"{TRAIN}/1/1/1-1-2.flac is in no transcript",
        "1-1-3": f"{TRAIN}/1/1/1-1.trans.txt:3 has no text",
    }
    assert [record["text"] for record in recipe.records("manifests", kind="supervisions").values()] == ["FIRST", "A"]


def test_transcripts_as_people_save_them(corpus):
    forms = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n\r\n"), ("utf-16-be", "\r")]
    for chapter, (encoding, end) in enumerate(forms):
        for number in range(2):
            path = add_utterance(corpus, f"1-{chapter}-{number}", noise(8000), None)
        text = f"1-{chapter}-0 CAFÉ AU LAIT {end} 1-{chapter}-1\tCAFÉ AU LAIT"
        path.with_name(f"1-{chapter}.trans.txt").write_bytes(("\ufeff" * ("be" in encoding) + text).encode(encoding))
    recipe = recipe_for(corpus)
    recipe.run("--stop-stage", "1")
    assert [record["text"] for record in recipe.records("manifests", kind="supervisions").values()] == [
        "CAFÉ AU LAIT"
    ] * 8


def test_alignments_equal_lhotses(corpus):
    path = add_utterance(corpus, "1-1-0", noise(16000))
    path.with_name("1-1.alignment.txt").write_text('1-1-0 ",HELLO,WORLD," "0.110,0.480,0.900,1.0"\n')
    recipe = recipe_for(corpus)
    recipe.run("--stop-stage", "1")
    expected = prepare_librispeech(corpus, dataset_parts=TRAIN)[TRAIN]["supervisions"]
    assert list(lhotse.load_manifest(recipe.manifest("manifests", kind="supervisions"))) == list(expected)
    assert len(expected[0].alignment["word"]) == 4


def test_text_that_normalises_to_nothing_is_dropped_outside_the_reject_rate(corpus):
    add_utterance(corpus, "1-1-0", noise(8000), "Hello, world.")
    add_utterance(corpus, "1-1-1", noise(8000), "...")
    recipe = recipe_for(corpus, "--text-rules", "punctuation upper", "--max-reject-rate", "0")
    assert "rejected 0, dropped 1" in recipe.run("--stop-stage", "4", "--precomputed-features", "false")
    (cut,) = recipe.cuts("fbank")
    assert (cut.supervisions[0].text, cut.supervisions[0].original_text) == ("HELLO WORLD", "Hello, world.")
    assert not cut.has_features and not list(recipe.work.rglob("*.lca"))


def test_too_little_audio_for_a_quantizer_and_then_enough(corpus, with_models):
    add_utterance(corpus, "1-1-0", noise(32080))
    recipe = recipe_for(corpus, *with_models)
    assert "at least 300 frames to train on, and the sample has 100" in recipe.fail("--skip-stages", "5 6")
    add_utterance(corpus, "1-1-1", noise(160000))
    assert "held-out relative error" in recipe.run("--skip-stages", "5 6", "--stop-stage", "8")
