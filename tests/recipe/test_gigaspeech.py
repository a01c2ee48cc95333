import hashlib
import json
import shutil

import lhotse
import numpy as np
import pytest
import soundfile
from lhotse.recipes.gigaspeech import parse_utterance

from khumbu.audio import clips, opus, skipping
from khumbu.audio.packets import opus_samples
from khumbu.cli.one_stage import run_one_stage
from khumbu.cuts.lines import CutLines
from khumbu.manifests import Cut, Supervision, mono_recording
from khumbu.storage import jsonl
from khumbu.table import derived
from support import corpora
from support.driving import Recipe, assert_same_arrays, warm_environment

SEGMENTS = [
    (0.3, 2.27, "HELLO <COMMA> WORLD <PERIOD>", "XS XL"),
    (3.0, 7.5, "ONLY IN XL", "XL"),
    (8.0, 8.5, "<PERIOD>", "XL"),
    (9.0, 10.0, "A <NOISE>", "XL"),
    (17.01, 19.8, "NEAR THE END <QUESTIONMARK>", "XL"),
]


@pytest.fixture(scope="module")
def gigaspeech(tmp_path_factory, spoken_corpus):
    folder, audios = tmp_path_factory.mktemp("GigaSpeech"), []
    for number, rate in enumerate([16000, 48000, 16000]):
        path = f"audio/podcast/P0001/POD{number}.opus"
        corpora.write_audio(folder / path, corpora.speech(spoken_corpus, rate, 20), rate, format="OGG", subtype="OPUS")
        segments = [
            {"sid": f"POD{number}_S{place}", "speaker": "N/A", "begin_time": begin, "end_time": end, "text_tn": text}
            | {"subsets": [f"{{{name}}}" for name in (["DEV"] if number == 2 else subsets.split())]}
            for place, (begin, end, text, subsets) in enumerate(SEGMENTS)
        ]
        audios.append(
            {"aid": f"POD{number}", "path": path, "duration": 20.0, "sample_rate": 16000, "channels": 1}
            | {"md5": hashlib.md5((folder / path).read_bytes()).hexdigest(), "title": 'a "}]" title'}
            | {"subsets": ["{DEV}"] if number == 2 else ["{XL}", "{XS}"], "segments": segments}
        )
    (folder / "GigaSpeech.json").write_text(json.dumps({"dataset": "GigaSpeech", "audios": audios}, indent=1))
    return folder


@pytest.fixture
def recipe(gigaspeech, tmp_path):
    shutil.copytree(gigaspeech, tmp_path / "corpus")
    options = "--corpus-dir", tmp_path / "corpus", "--train-sets", "XS XL", "--test-sets", ""
    return Recipe(tmp_path / "work", "--recipe", "gigaspeech", *options)


def lhotses_cuts(folder, subset, window=None, direction="center"):
    recordings, supervisions = [], []
    for audio in json.loads((folder / "GigaSpeech.json").read_text())["audios"]:
        audio["segments"] = [segment for segment in audio["segments"] if f"{{{subset}}}" in segment["subsets"]]
        recording, segments = parse_utterance(audio, folder)
        recordings.append(recording)
        for segment in segments:
            is_garbage = any(tag in segment.text for tag in ("<SIL>", "<MUSIC>", "<NOISE>", "<OTHER>"))
            segment.text = " ".join(word for word in segment.text.split() if not word.startswith("<"))
            supervisions += [segment] if segment.text and not is_garbage else []
    whole = lhotse.CutSet.from_manifests(
        lhotse.RecordingSet.from_recordings(recordings), lhotse.SupervisionSet.from_segments(supervisions)
    )
    return whole.trim_to_supervisions(
        keep_overlapping=False, min_duration=window, context_direction=direction
    ).to_eager()


def assert_same_times_and_text(ours, theirs):
    def summary(cuts):
        return {
            cut.id: (cut.start, cut.duration, s.start, s.duration, s.text) for cut in cuts for s in cut.supervisions
        }

    ours, theirs = summary(ours), summary(theirs)
    assert ours and ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        assert ours[name] == pytest.approx(expected, abs=1.01 / 16000), name


def test_subsets_tags_and_cuts(recipe, gigaspeech):
    output = recipe.run("--max-reject-rate", "0")
    for line in (
        "dropped: garbage tags: 3",
        "dropped: no text is left: 3",
        "punctuation tags stripped: 16",
        "no MUSAN",
    ):
        assert line in output
    assert {name: cut["text"] for name, cut in recipe.records("normalized", "XS", "supervisions").items()} == {
        "POD0_S0": "HELLO WORLD",
        "POD1_S0": "HELLO WORLD",
    }
    plain = lhotses_cuts(gigaspeech, "XL")
    assert_same_times_and_text(
        recipe.cuts("fbank", "XL"), [*plain, *plain.perturb_speed(0.9), *plain.perturb_speed(1.1)]
    )
    assert_same_times_and_text(recipe.cuts("fbank", "DEV"), lhotses_cuts(gigaspeech, "DEV"))

    shuffled = list(recipe.records("fbank", "XL"))
    assert shuffled == list(recipe.records("cuts", "XL")) and [name[:4] for name in shuffled] != sorted(
        name[:4] for name in shuffled
    )
    piece = recipe.work / "data/fbank/gigaspeech_XL_split/gigaspeech_cuts_XL.00000000.jsonl.gz"
    assert [cut.id for cut in lhotse.load_manifest_lazy(piece)] == shuffled

    lhotse.validate(recipe.cuts("fbank", "XL"), read_data=True)
    for cut in recipe.cuts("fbank", "XL"):
        # lhotse seeks, after which Opus decodes a little differently.
        assert np.median(np.abs(cut.load_features() - cut.compute_features(lhotse.Fbank()))) < 0.1, cut.id


def test_context_windows_agree_with_lhotse_and_redo_no_earlier_stage(recipe, gigaspeech):
    recipe.run("--stop-stage", "3", "--perturb-speed", "false")
    earlier = recipe.snapshot("data/[mn]*/*")
    for direction in ("left", "right", "center"):
        recipe.run("--stop-stage", "3", "--context-window", "4", "--context-direction", direction)
        assert_same_times_and_text(recipe.cuts("cuts", "XL"), lhotses_cuts(gigaspeech, "XL", 4.0, direction))
    assert earlier and recipe.snapshot("data/[mn]*/*") == earlier

    def random_starts(seed):
        recipe.run("--stop-stage", "3", "--context-window", "6", "--context-direction", "random", "--seed", seed)
        cut = recipe.cuts("cuts", "XL")["POD0_S1"]
        assert (cut.duration, cut.start + cut.supervisions[0].start) == pytest.approx((6, 3))
        return cut.start

    assert random_starts(1) != random_starts(2) != random_starts(1) == random_starts(1)


def seconds_decoded(monkeypatch):
    seconds, decode = [], opus._Decoder.__call__

    def counting(self, packets):
        seconds.append(sum(map(opus_samples, packets)) / 48000)
        return decode(self, packets)

    monkeypatch.setattr(opus._Decoder, "__call__", counting)
    return seconds


def test_each_recording_is_decoded_once_in_order(recipe, monkeypatch):
    recipe.run("--stop-stage", "3", "--context-window", "6")
    decoded = seconds_decoded(monkeypatch)
    cuts = sorted(jsonl.read(recipe.manifest("cuts", "XL"), Cut), key=lambda cut: cut.id)
    together = {clip.cut.id: np.concatenate(list(clip.blocks)) for clip in clips.clips(cuts, 16000)}
    assert len(together) == 18 and sum(decoded) == pytest.approx(2 * 20, abs=0.05)  # in whole packets
    alone = {clip.cut.id: np.concatenate(list(clip.blocks)) for cut in cuts for clip in clips.clips([cut], 16000)}
    assert_same_arrays(alone, together)


@pytest.mark.parametrize("rate", [16000, 48000])
def test_long_opus_is_skipped_through_and_a_cut_does_not_depend_on_the_others(
    rate, spoken_corpus, tmp_path, monkeypatch
):
    monkeypatch.setattr(skipping, "STRETCH_SECONDS", 4)
    corpora.write_audio(
        path := tmp_path / "a.opus", corpora.speech(spoken_corpus, rate, 32), rate, subtype="OPUS", format="OGG"
    )
    rng, recording = np.random.default_rng(0), mono_recording("a", str(path), rate, 32 * rate)
    spans = [
        (0, 32),
        (4, 4),
        (28, 4),
        (1, 1.9),
        (4.2, 1),
        *zip(rng.uniform(0, 29, 12), rng.uniform(0.1, 3, 12), strict=True),
    ]
    table = CutLines([(recording, [Supervision(str(n), "a", *map(float, span), 0) for n, span in enumerate(spans)])])
    cuts = jsonl.decode(jsonl.as_text(table.at_speed(1).lines), Cut, path)

    def read(some):
        return {clip.cut.id: np.concatenate(list(clip.blocks)) for clip in clips.clips(some, rate)}

    together = read(cuts)
    assert np.abs(together["0"] - soundfile.read(path)[0]).max() < 0.005
    for some in [*([cut] for cut in cuts), cuts[3:5], cuts[1::2], cuts[2::3]]:
        assert_same_arrays(read(some), {cut.id: together[cut.id] for cut in some})

    decoded = seconds_decoded(monkeypatch)
    read(cuts[2:3])
    assert sum(decoded) == pytest.approx(5, abs=0.04)


def test_storage_choices_and_pieces(recipe, monkeypatch):
    recipe.run()
    expected = recipe.arrays("fbank", "XL")
    assert "storage_type lilcom_chunky -> lilcom_hdf5" in recipe.run("--storage-type", "lilcom_hdf5")
    recipe.clean()
    assert not list(recipe.work.rglob("*.lca"))
    for name, features in recipe.arrays("fbank", "XL").items():
        np.testing.assert_allclose(features, expected[name], atol=2**-5 + 1e-4)

    monkeypatch.setattr(derived, "CUTS_A_PIECE", 5)
    run_one_stage("fbank", {"work_dir": recipe.work, "precomputed_features": False}, under_run_sh=False)
    pieces = [lhotse.load_manifest(path) for path in sorted(recipe.work.glob("data/fbank/gigaspeech_XL_split/*"))]
    assert [len(piece) for piece in pieces] == [5, 5, 5, 3]
    features, lengths = lhotse.dataset.OnTheFlyFeatures(lhotse.Fbank())(pieces[0])
    assert features.shape[2] == 80 and lengths.tolist() == [len(expected[cut.id]) for cut in pieces[0]]
    recipe.run("--split-sets", "", "--context-window", "5")
    assert not list(recipe.work.glob("data/fbank/gigaspeech_XL_split/*"))


def test_stages_5_to_9(recipe, tiny_teacher):
    teacher = "--teacher", tiny_teacher, "--embedding-layer", "2", "--num-codebooks", "2"
    output = recipe.run(
        "--stop-stage", "9", "--codec", "mel_vq", "--context-window", "3", "--train-sets", "XL", *teacher
    )
    assert " / 8, " in output
    (piece,) = recipe.work.glob("data/vq_fbank_layer2_cb2/gigaspeech_XL_split/*")
    for cut in lhotse.load_manifest(piece):
        assert cut.load_codebook_indexes().shape == ((cut.num_samples - 400) // 320 + 1, 2)
    lhotse.validate(recipe.cuts("tokenized", "XL"), read_data=True)


def test_a_json_that_is_cut_short_leaves_no_manifest(recipe, tmp_path):
    metadata = tmp_path / "corpus/GigaSpeech.json"
    whole = metadata.read_text()
    recipe.run("--stop-stage", "0")
    metadata.write_text(whole[: whole.rindex("]")])
    assert "GigaSpeech.json is not valid JSON: it is cut short" in recipe.fail()
    assert not list(recipe.work.glob("data/**/*.gz"))


def test_md5(recipe, tmp_path):
    audio = tmp_path / "corpus/audio/podcast/P0001/POD1.opus"
    whole = audio.read_bytes()
    recipe.run("--stop-stage", "0", "--check-md5")
    audio.write_bytes(whole[:5000] + b"x" + whole[5001:])
    assert "fail their md5: audio/podcast/P0001/POD1.opus" in recipe.fail("--check-md5")
    audio.write_bytes(whole)
    recipe.run("--stop-stage", "0")


def test_the_corpus_is_asked_for_or_set_once_for_the_site(gigaspeech, tmp_path):
    recipe = Recipe(tmp_path, "--recipe", "gigaspeech", "--test-sets", "", "--stop-stage", "0")
    assert "signed agreement" in recipe.fail()
    assert f"corpus_dir={gigaspeech}" in recipe.run(env=warm_environment(KHUMBU_GIGASPEECH_DIR=str(gigaspeech)))
    assert "Did you mean XL" in recipe.fail("--train-sets", "xl")


def test_real_speech_in_gigaspeechs_layout(real_corpora, tmp_path):
    folder = real_corpora / "GigaSpeech"
    recipe = Recipe(tmp_path, "--recipe", "gigaspeech", "--corpus-dir", folder, "--train-sets", "XS S M L XL")
    recipe.run("--stop-stage", "3", "--perturb-speed", "false", "--check-md5")
    counts = {
        "XS": (99, 71),
        "S": (474, 392),
        "M": (850, 768),
        "L": (1601, 1519),
        "XL": (1601, 1519),
        "DEV": (160, 150),
        "TEST": (315, 300),
    }
    for subset, expected in counts.items():
        assert (
            len(recipe.records("manifests", subset, "supervisions")),
            len(recipe.records("cuts", subset)),
        ) == expected
        assert_same_times_and_text(recipe.cuts("cuts", subset), lhotses_cuts(folder, subset))
