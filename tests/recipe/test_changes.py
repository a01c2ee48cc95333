"""Steps that change a cut's audio, span, text or speaker, and what later stages then see."""

import itertools
import random
import re
import shutil

import lhotse
import numpy as np
import pyarrow.parquet
import pyloudnorm
import pytest
import sentencepiece
import soundfile

import khumbu
from khumbu.changes.cuts import with_span, with_text
from khumbu.manifests import Cut, Supervision, mono_recording
from support.corpora import DEV, noise, table_corpus, write_audio
from support.driving import assert_same_arrays, rewritten
from support.own_steps import EXAMPLES, OwnRecipe
from support.students import TINY

TO_FBANK, CUSTOM = ("--stop-stage", "4"), "recipe: custom\nshard_seconds: 1\n"
HEAD = "import numpy as np\nfrom khumbu import Dropped, option, per_cut\n"


def archives(recipe):
    return recipe.snapshot("data/*/*/*.lca") | recipe.snapshot("data/*/*/*.h5")


def test_the_examples_have_under_15_lines():
    assert max(EXAMPLES[name].count("\n") for name in ("denoise", "respell")) < 15


def test_changed_audio_reaches_copies_features_and_exports_and_can_be_taken_away(corpus, tmp_path):
    own = OwnRecipe(tmp_path, corpus)
    options = "--stop-stage", "10", "--skip-stages", "5 6 7 8 9", "--exports", "parquet kaldi"
    own.run(*options, "--perturb-speed")
    plain, before, sources = (
        own.arrays("fbank"),
        archives(own),
        {path: path.read_bytes() for path in corpus.rglob("*.flac")},
    )
    original = {cut.id: cut.load_audio()[0] for cut in own.cuts("cuts")}

    own.write(
        "half", HEAD + "@per_cut(rate=8000, changes='audio')\ndef half(cut, samples):\n    return samples[::-1] / 2"
    )
    assert "cuts with another audio: 20" in own.run(*options, "--report")
    lhotse.validate(cuts := own.cuts("fbank").to_eager(), read_data=True)
    assert len(cuts) == 60 and len(list(own.work.glob("data/half/*/*/*.flac"))) == 28
    for cut in cuts:
        assert "/data/half/" in cut.recording.sources[0].source
        ours, theirs = cut.load_features(), cut.compute_features(lhotse.Fbank())
        assert np.corrcoef(ours[:, :40].ravel(), theirs[:, :40].ravel())[0, 1] > 0.98
        if "_sp" not in cut.id:
            assert np.std(cut.load_audio()[0, ::-1]) == pytest.approx(original[cut.id].std() / 2, rel=0.2)
    (shard,) = own.work.glob("data/parquet/train-clean-5/*.parquet")
    row = pyarrow.parquet.read_table(shard).to_pylist()[0]
    (tmp_path / "a.flac").write_bytes(row["audio"]["bytes"])
    np.testing.assert_array_equal(soundfile.read(tmp_path / "a.flac")[0], own.cuts("half")[row["id"]].load_audio()[0])
    assert "/data/half/" in (own.work / f"data/kaldi/{DEV}/wav.scp").read_text()
    assert own.script("validate.py").returncode == 0 and own.run(*options).count("up to date") == 7
    assert all(path.read_bytes() == data for path, data in sources.items())

    # Other code that gives the same samples recomputes nothing after it.
    changed = archives(own)
    own.edit("half", "/ 2", "* 0.5")
    own.run(*options)
    assert archives(own) == changed and len(list(own.work.glob("data/half/*/*/*.flac"))) == 28

    (own.local / "half.py").unlink()
    assert "not computed again" in own.run(*options)
    assert before.items() <= archives(own).items() == changed.items()
    assert_same_arrays(own.arrays("fbank"), plain)


def test_a_text_step_reaches_the_rules_bpe_phonemes_and_the_lm_and_recomputes_no_audio(corpus, tmp_path):
    own = OwnRecipe(tmp_path, corpus)
    own.run(*TO_FBANK, "--text-rules", "numbers lower", "--vocab-size", "50", "--language", "en", "--perturb-speed")
    before = archives(own)
    own.write(
        "cafe",
        HEAD
        + """
@per_cut(changes="text")
def cafe(cut):
    assert (text := cut.supervisions[0].text).isupper()
    return text + " CAFÉ 12"
""",
    )
    own.run(
        "--stop-stage",
        "12",
        "--skip-stages",
        "5 7 8 9 10",
        *TINY,
        "--num-epochs",
        "1",
        "--beam-size",
        "2",
        "--alpha",
        "1",
        "--beta",
        "0",
    )
    assert archives(own) == before
    for folder in ("cafe", "fbank", "tokenized"):
        for cut in own.cuts(folder):
            assert cut.supervisions[0].text.endswith(" café twelve")
            assert cut.supervisions[0].original_text.endswith(" CAFÉ 12")
    assert all("".join(cut.tokens).endswith("twɛlv") for cut in own.cuts("tokenized"))
    pieces = sentencepiece.SentencePieceProcessor(str(own.work / "data/lang_bpe_50/bpe.model"))
    assert (
        pieces.decode(pieces.encode("café")) == "café" and "é " in (own.work / "data/lang_char/tokens.txt").read_text()
    )
    (lm,) = own.work.glob("exp/asr/*/decode/lm.arpa")
    assert "café twelve" in lm.read_text()
    assert next(iter(khumbu.batches(own.work, "train", fields=["text"])))["text"][0].endswith("twelve")


def test_loudness_and_trimming_follow_a_recipes_own_steps(corpus, tmp_path):
    lengths = {}
    for place, path in enumerate(sorted(corpus.rglob("*.flac"))):
        samples, rate = soundfile.read(path)
        lengths[path.stem], quiet = len(samples) / rate, noise(rate, place) / 300
        soundfile.write(path, np.r_[quiet, samples / (1 + place % 5), quiet], rate)
    own = OwnRecipe(tmp_path, corpus, "denoise")
    output = own.run(
        *TO_FBANK, "--trim-silence", "--normalize-loudness", "-23", "--scores", "loudness", "--keep", "duration<=3"
    )
    assert re.findall(r"^stage (\w+)", output, re.M)[4:] == [
        "denoise",
        "trim_silence",
        "normalize_loudness",
        "select",
        "scores",
        "4",
    ]
    for cut in own.cuts("normalize_loudness"):
        assert lengths[cut.id] - 0.5 < cut.duration < lengths[cut.id] + 0.35
        samples = cut.load_audio()[0]
        is_limited = np.abs(samples).max() > 0.89
        assert pyloudnorm.Meter(16000).integrated_loudness(samples) == pytest.approx(-23, abs=0.1) or is_limited
    assert set(own.records("fbank")) == {cut.id for cut in own.cuts("trim_silence") if cut.duration <= 3} != set()
    own.run(*TO_FBANK, "--normalize-loudness", "-3")
    assert all(0.88 < np.abs(cut.load_audio()).max() < 0.9 for cut in own.cuts("fbank"))

    shutil.move(own.work, own.work.with_name("moved"))
    own.work = own.work.with_name("moved")
    before = archives(own)
    assert "all paths are repaired" in own.script("relocate.py").stdout and archives(own) == before
    lhotse.validate(own.cuts("fbank").to_eager(), read_data=True)


def test_only_the_shards_and_cuts_that_need_it_are_computed(tmp_path):
    own = OwnRecipe(tmp_path, table_corpus(tmp_path / "c", [{"text": f"word {n}"} for n in "abcd"]), conf=CUSTOM)
    (ids := tmp_path / "ids.txt").write_text("u3\n")
    own.run(*TO_FBANK, "--shard-seconds", "3", "--dev-fraction", "0", "--exclude-ids", ids)
    before = archives(own)
    own.write(
        "late",
        HEAD
        + """
@per_cut(changes="span")
def late(cut):
    if cut.id == "u2":
        raise Dropped("too late")
    return (0.5, cut.duration) if cut.id == "u3" else None
""",
    )
    assert "dropped: too late: 1" in own.run(*TO_FBANK) and archives(own) == before
    own.run(*TO_FBANK, "--exclude-ids", "")
    assert {cut.id: (cut.start, cut.num_frames) for cut in own.cuts("fbank", "train")} == {
        "u0": (0, 150),
        "u1": (0, 150),
        "u3": (0.5, 100),
    }
    assert len(rewritten(before, archives(own))) == 1


@pytest.mark.parametrize("widened", ["a", "b"])
def test_a_wider_span_that_reaches_the_other_side_drops_the_training_cut(tmp_path, widened):
    write_audio(tmp_path / "c/talk.wav", noise(160000, 1))
    rows = "a,talk.wav,0,2,one,train\nb,talk.wav,3,5,two,dev\nc,talk.wav,8,10,three,train\n"
    (tmp_path / "c/metadata.csv").write_text(f"id,path,start,end,text,set\n{rows}")
    own = OwnRecipe(tmp_path, tmp_path / "c", conf=CUSTOM)
    own.write(
        "wide",
        HEAD + f"@per_cut(changes='span')\ndef wide(cut):\n    return (-1.5, 3.5) if cut.id in 'c{widened}' else None",
    )
    assert "now share audio with dev or test: 1" in own.run(*TO_FBANK)
    assert {cut.id: (cut.start, cut.end) for cut in own.cuts("fbank", "train")} == {"c": (6.5, 10)}
    assert list(own.records("fbank", "dev")) == ["b"]


def test_a_training_cut_that_is_given_a_held_out_speaker_is_dropped(tmp_path):
    rows = [{"text": "a word", "speaker": name} for name in ("ann", "ann", "bob", "cy", "dee", "dee")]
    rows += [{"text": "a word", "speaker": name, "set": "dev"} for name in ("eve", "dee")]
    own = OwnRecipe(tmp_path, table_corpus(tmp_path / "c", rows), conf=CUSTOM)
    own.write(
        "who",
        HEAD
        + """
@per_cut(changes="speaker", reads="speaker")
def who(cut):
    assert cut.supervisions[0].text is None
    return {"u2": "EVE", "u3": "DEE"}.get(cut.id, cut.supervisions[0].speaker.upper())
""",
    )
    assert "speaker is now one of dev or test: 1" in own.run(*TO_FBANK, "--keep", "speaker!=ANN")
    assert {cut.id: cut.supervisions[0].speaker for cut in own.cuts("fbank", "train")} == dict.fromkeys(
        ("u3", "u4", "u5"), "DEE"
    )
    own.edit("who", '{"u2": "EVE", "u3": "DEE"}.get(cut.id, cut.supervisions[0].speaker.upper())', "'one'")
    rows = [row | {"speaker": ""} for row in rows]
    table_corpus(tmp_path / "c", rows)
    assert "not held out by speaker" in own.run(*TO_FBANK) and len(own.records("fbank", "train")) == 6


def test_context_windows_and_their_speed_copies_keep_to_the_speech(tmp_path):
    write_audio(tmp_path / "c/talk.wav", noise(160000, 1))
    (tmp_path / "c/metadata.csv").write_text(
        "id,path,start,end,text,set\na,talk.wav,2,3,gray,train\nb,talk.wav,6,7,two,train\n"
    )
    own = OwnRecipe(tmp_path, tmp_path / "c", "respell", conf=CUSTOM)
    own.write(
        "quiet",
        HEAD + "@per_cut(changes='audio')\ndef quiet(cut, samples):\n    return samples / 2 if cut.id == 'b' else None",
    )
    own.run(*TO_FBANK, "--context-window", "3", "--perturb-speed", "--dev-fraction", "0")
    lhotse.validate(cuts := own.cuts("fbank", "train").to_eager(), read_data=True)
    assert [cuts[name].supervisions[0].text for name in ("a", "a_sp1.1")] == ["grey", "grey"]
    assert cuts["a_sp1.1"].duration == cuts["b"].duration == 3 and cuts["b"].supervisions[0].start == 1
    own.edit("quiet", "samples / 2", "samples[9000:]")
    assert "has a --context-window" in own.fail(*TO_FBANK)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "@per_cut(changes='text')\ndef a(cut): ...\n@per_cut(changes='text')\ndef b(cut): ...",
            "a and b both change the text",
        ),
        ("@per_cut(changes='text', after='fbank')\ndef a(cut): ...", "runs before fbank"),
        ("@per_cut\ndef b(cut): ...\n@per_cut(changes='span', after='b')\ndef a(cut): ...", "runs before b"),
        ("@per_cut(changes='set')\ndef a(cut): ...", "changes must be one of"),
        ("@per_cut(changes='text')\ndef a(cut): return 3", "on the cut u0: a gave a int, where a text is a string"),
        ("@per_cut(changes='span')\ndef a(cut): return 3", "where a span is"),
        ("@per_cut(changes='span')\ndef a(cut): return 1, 0", "leaves it under 25 ms"),
        ("@per_cut(changes='audio')\ndef a(cut, x): return (x * 32767).astype(int)", "one channel of floats"),
        ("@per_cut(changes='audio')\ndef a(cut, x): return x * np.nan", "not finite"),
    ],
)
def test_mistakes_get_one_message(tmp_path, code, message):
    own = OwnRecipe(tmp_path, table_corpus(tmp_path / "c", [{"text": "a word"}]), conf=CUSTOM)
    own.write("a", HEAD + code)
    assert message in own.fail("--stop-stage", "3")


def test_word_times_stay_in_order_and_inside_the_cut_whatever_is_changed():
    rng = random.Random(0)
    for _ in range(500):
        words = rng.choices("abcdefgh", k=rng.randint(1, 8))
        items = [(word, 2 + n / 2, 0.4, 0.9) for n, word in enumerate(words)]
        own = Supervision("a", "a", 0, 4, 0, " ".join(words), alignment={"word": items})
        cut = Cut(
            id="a", start=2, duration=4, channel=0, supervisions=[own], recording=mono_recording("a", "a", 100, 900)
        )
        edited = [new for word in words for new in rng.choice([[word]] * 4 + [[], ["x"], [word, "yy"], ["zzz", word]])]
        found = with_text(cut, khumbu.Text(" ".join(edited))).supervisions[0].alignment["word"]
        assert [word for word, *_ in found] == edited
        assert all(a[1] + a[2] <= b[1] + 1e-5 for a, b in itertools.pairwise(found))
        assert all(item in items for item in found if item[3]) and all(2 <= item[1] < 6 for item in found)
        new = with_span(cut, rng.uniform(-3, 1), rng.uniform(1.1, 9))
        for _, at, length, _ in new.supervisions[0].alignment["word"]:
            assert 0 <= new.start <= at <= at + length <= new.start + new.duration + 1e-5 <= 9.001
