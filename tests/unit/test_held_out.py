"""What is held out stays held out, and training never hears it."""

import json
import random
import shutil

import numpy as np
import pytest
import soundfile
import soxr

from khumbu.audio.fingerprint import fingerprints_of
from khumbu.corpora.sets import copies
from khumbu.errors import UserError
from khumbu.storage.disk_table import DiskTable
from support import tts_corpora
from support.corpora import noise, speech, write_audio
from support.in_process import prepare


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    return tmp_path / "corpus"


@pytest.fixture(scope="module")
def clips(spoken_corpus):
    return [soundfile.read(path, dtype="float32")[0] for path in sorted(spoken_corpus.rglob("*.flac"))]


def add(corpus, *names):
    for name in names:
        write_audio(corpus / f"{name}.wav", noise(4000, list(name.encode())))


def sides(corpus, *options, **keywords):
    return {name: own for own, found in prepare(corpus, *options, **keywords).items() for name in found}


def test_clips_added_to_a_dev_speaker_move_nobody(corpus):
    def with_table(names):
        add(corpus, *names)
        (corpus / "t.csv").write_text("path,speaker,text\n" + "".join(f"{n},{n[:-1]},Hi there\n" for n in names))
        return sides(corpus)

    names = [f"{speaker}{number}" for speaker, count in (("anna", 8), ("ben", 6)) for number in range(count)]
    before = with_table(names)
    assert {name[:-1] for name, side in before.items() if side == "dev"} == {"ben"}
    more = [f"ben{letter}" for letter in "abcde"]
    assert with_table(names + more) == before | dict.fromkeys(more, "dev")


@pytest.mark.parametrize("layout", ["{speaker}/{clip}", "wav/{speaker}/day{day}/{clip}", "{speaker}-{clip}"])
def test_no_utterance_changes_its_set_as_data_comes_and_goes(corpus, layout):
    rng, seen = random.Random(layout), {}
    names = [layout.format(speaker=f"s{s}", day=c % 2, clip=c) for s in range(12) for c in range(rng.randint(2, 6))]
    for turn in range(8):
        shutil.rmtree(corpus)
        add(corpus, *(name for name in names if rng.random() < (0.3 + turn / 10)))
        now = sides(corpus, "--dev-fraction", "0.2")
        assert all(seen.setdefault(name, side) == side for name, side in now.items())
    assert 0.1 < list(now.values()).count("dev") / len(now) < 0.35
    speakers = [
        {name.removeprefix("wav-").split("-")[0] for name in seen if seen[name] == side} for side in ("train", "dev")
    ]
    assert not speakers[0] & speakers[1], "the files of a folder, or with one prefix, stay on one side"


def test_renamed_and_recoded_files_keep_their_sides(corpus):
    add(corpus, *map(str, range(30)))
    before = sides(corpus, "--dev-fraction", "0.3")
    for path in list(corpus.iterdir()):
        write_audio(corpus / f"new{path.stem}.flac", soundfile.read(path, dtype="int16")[0])
        path.unlink()
    assert sides(corpus) == {f"new{name}": side for name, side in before.items()}


def test_a_published_corpus_without_sets_keeps_them_too(tmp_path):
    tts_corpora.ljspeech(tmp_path / "corpus")
    (table,) = tmp_path.glob("corpus/*/metadata.csv")
    lines, seen = table.read_text().splitlines(keepends=True), {}
    for count in range(5, len(lines) + 1):
        table.write_text("".join(lines[:count]))
        now = sides(tmp_path / "corpus", "--recipe", "ljspeech", "--max-reject-rate", "1")
        assert all(seen.setdefault(name, side) == side for name, side in now.items())
    assert set(seen.values()) == {"train", "dev", "test"} and len(seen) == len(lines)


def test_the_dev_fraction_is_seeded_and_another_gives_the_first_back(corpus):
    add(corpus, *map(str, range(50)))
    first = sides(corpus, "--dev-fraction", "0.1")
    assert list(first.values()).count("dev") == 5 and first == sides(
        corpus, "--dev-fraction", "0.1", work=corpus.parent / "b"
    )
    assert first != sides(corpus, "--seed", "1") and first == sides(corpus, "--seed", "0")


def test_the_dev_fraction_keeps_speakers_apart_unless_there_is_only_one(corpus, tmp_path):
    add(corpus, *map(str, range(80)))

    def dev(speakers):
        (corpus / "t.csv").write_text("path,text,speaker\n" + "".join(f"{n},x,s{n % speakers}\n" for n in range(80)))
        found = prepare(corpus, "--dev-fraction", "0.1", work=tmp_path / str(speakers))
        return [each["speaker"] for each in found["dev"].values()]

    assert (len(dev(40)), len(set(dev(40))), len(dev(1))) == (8, 4, 8)


def test_another_division_gets_another_bpe_model(corpus, tmp_path):
    add(corpus, *(f"n{number}" for number in range(40)))
    (corpus / "t.csv").write_text("path,text\n" + "".join(f"n{n},word{n} {chr(0x4E00 + n)}\n" for n in range(40)))
    options = "--token-types", "bpe", "--codec", "mel_vq", "--bandwidth", "1.5", "--precomputed-features", "false"
    prepare(corpus, *options, "--dev-fraction", "0", stop=6)
    first = (model := tmp_path / "work/data/lang_bpe_500/bpe.model").read_bytes()
    dev = prepare(corpus, *options, "--dev-fraction", "0.2", stop=6)["dev"]
    words = (tmp_path / "work/data/lang_bpe_500/words.txt").read_text()
    assert dev and not any(each["text"][-1] in words for each in dev.values()) and model.read_bytes() != first


ALTERATIONS = {
    "same.flac": lambda samples: (samples, 16000),
    "coded.mp3": lambda samples: (samples, 16000),
    "telephone.wav": lambda samples: (0.3 * soxr.resample(samples, 16000, 8000), 8000),
    "padded.wav": lambda samples: (np.pad(samples, (5000, 900)), 16000),
    "slower.wav": lambda samples: (soxr.resample(samples, 0.9, 1), 16000),
    "faster.wav": lambda samples: (soxr.resample(samples, 1.1, 1), 16000),
    "stereo.wav": lambda samples: (samples[:, None] * [1, 0.5], 16000),
}


def with_copies(clips, folder, other):
    """Gives the id of each copy, with its original's."""
    pairs = {}
    for number, samples in enumerate(clips):
        write_audio(folder / f"{number}.wav", samples)
        name, alter = list(ALTERATIONS.items())[number % len(ALTERATIONS)]
        pairs[write_audio(other / f"{number}{name}", *alter(samples)).stem] = str(number)
    return pairs


def test_copies_stay_on_one_side(corpus, clips):
    pairs = with_copies(clips, corpus, corpus)
    found = sides(corpus, "--dev-fraction", "0.5")
    assert len(found) == 2 * len(clips) and all(found[copy] == found[original] for copy, original in pairs.items())
    assert list(found.values()).count("dev") == len(clips)


def test_a_folder_goes_with_the_one_that_it_shares_audio_with(corpus, tmp_path):
    add(corpus, *(f"s{speaker}/{clip}" for speaker in range(8) for clip in range(3)))
    for speaker in range(0, 8, 2):
        shutil.copy(corpus / f"s{speaker}/0.wav", corpus / f"s{speaker + 1}/copy.wav")
    found = sides(corpus, "--dev-fraction", "0.3")
    assert len(found) == 28 and all(found[f"s{n}-0"] == found[f"s{n + 1}-copy"] for n in range(0, 8, 2))
    for speaker in range(8):
        write_audio(corpus / f"s{speaker}/jingle.wav", noise(4000))
    found = sides(corpus, "--dev-fraction", "0.3", work=tmp_path / "fresh")
    assert {side for name, side in found.items() if "jingle" in name} == {"dev"} and "train" in found.values()


def test_a_new_copy_of_training_audio_never_enters_dev(corpus, capsys):
    add(corpus, *(f"s{speaker}/{clip}" for speaker in range(4) for clip in range(3)))
    before = sides(corpus)
    train, dev = (next(name for name in before if before[name] == side).replace("-", "/") for side in ("train", "dev"))
    shutil.copy(corpus / f"{train}.wav", corpus / f"{dev}again.wav")
    shutil.copy(corpus / f"{dev}.wav", corpus / f"{train}again.wav")
    for _ in range(2):
        assert sides(corpus, "--force") == before
    output = capsys.readouterr().out
    assert (
        "new copies of audio that is in training: 1" in output and "copies of audio in a dev or test set: 1" in output
    )


def test_what_the_users_sets_share_is_dropped_from_training(corpus, clips, capsys):
    with_copies(clips[:14], corpus / "test", corpus / "train")
    for number, samples in enumerate(clips[14:]):
        write_audio(corpus / f"train/own{number}.wav", samples)
    found = prepare(corpus)
    assert len(found["test"]) == 14 and sorted(found["train"]) == sorted(
        f"train-own{n}" for n in range(len(clips) - 14)
    )
    assert "dropped: copies of audio in a dev or test set: 14" in capsys.readouterr().out
    assert "train-0same\tis like test-0\n" in (corpus.parent / "work/data/copies/custom.tsv").read_text()
    assert prepare(corpus, "--test-sets", "") == found, "a later run may still score on it"


def test_segments_that_overlap_held_out_ones_are_dropped(corpus):
    write_audio(corpus / "talk.wav", samples := noise(160000))
    write_audio(corpus / "other.flac", samples)
    write_audio(corpus / "clip.wav", samples[32000:64000])
    rows = {
        "held": "talk,2,4,test",
        "same": "talk,2,4,train",
        "across": "talk,2.5,6,train",
        "copied": "other,1.9,4.2,train",
        "exported": "clip,0,2,train",
        "beside": "talk,3.9,7,train",
        "later": "other,8,10,train",
    }
    (corpus / "t.csv").write_text("id,path,start,end,split,text\n" + "".join(f"{n},{r},Hi\n" for n, r in rows.items()))
    assert sides(corpus) == {"held": "test", "beside": "train", "later": "train"}


def test_segments_are_held_against_those_of_a_long_padded_copy(corpus, spoken_corpus, monkeypatch):
    monkeypatch.setattr("khumbu.audio.fingerprint._MOST_FRAMES", 1000)
    write_audio(corpus / "talk.wav", samples := speech(spoken_corpus, 16000, 50))
    write_audio(corpus / "copy.mp3", np.pad(samples, (80000, 0)))
    rows = {"held": "talk,20,24,test", "across": "copy,27,35,train", "before": "copy,20,24,train"}
    (corpus / "t.csv").write_text("id,path,start,end,split,text\n" + "".join(f"{n},{r},Hi\n" for n, r in rows.items()))
    assert sides(corpus) == {"held": "test", "before": "train"}


def test_copies_that_a_toolkit_names_as_such_are_dropped_however_they_sound(corpus):
    utterances = {"test": {"u1": "A"}, "train": {"rev1-sp0.9-u1": "A", "u1-noise": "A", "u2": "A", "u1-music": "B"}}
    for name, own in utterances.items():
        add(corpus, *(f"{name}/{each}" for each in own))
        (corpus / name / "wav.scp").write_text("".join(f"{each} {each}.wav\n" for each in own))
        (corpus / name / "text").write_text("".join(f"{each} {text}\n" for each, text in own.items()))
    assert sides(corpus) == {"u1": "test", "u2": "train", "u1-music": "train"}


def test_real_speech_is_told_from_its_copies(real_corpora, tmp_path):
    paths = sorted(real_corpora.glob("LibriSpeech/*/*/*/*.flac"))[::2]
    kinds = [each for each in ALTERATIONS.items() if each[0] != "stereo.wav"]
    altered = [
        write_audio(tmp_path / f"{n}{name}", *alter(soundfile.read(paths[n])[0]))
        for n, (name, alter) in enumerate(kinds * 5)
    ]
    rows = b"".join(copies.as_row(fingerprints_of(str(path), [])[0].whole) for path in (*paths, *altered))
    prints = np.frombuffer(rows, copies.PRINT)
    found = copies.classes(len(prints), [copies.alike(DiskTable(copies.PRINT, [prints]))]).tolist()
    assert len(set(found[: len(paths)])) == len(paths) and found[len(paths) :] == found[: len(altered)]


def test_tones_are_not_taken_for_copies(corpus):
    for number in range(12):
        time = np.arange(16000) / 16000
        write_audio(
            corpus / f"{('train', 'test')[number % 2]}/{number}.wav",
            0.3 * np.sin(2 * np.pi * (300 + 5 * number + 50 * time) * time),
        )
    assert len(sides(corpus)) == 12


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("anna|Dev Patel|blood test", {"train"}),
        ("anna|Val_Kilmer", {"train"}),
        ("Training Data|Test Set", {"Training_Data", "Test_Set"}),
        ("trainset|testset", {"trainset", "testset"}),
        ("train_si284|test_eval92|anna", {"train_si284", "test_eval92", "train"}),
        ("train/blood test|dev-other", {"train", "dev-other"}),
        ("noisy train|noisy test", {"noisy_train", "noisy_test"}),
    ],
)
def test_which_folders_are_sets(corpus, folders, expected):
    add(corpus, *(f"{folder}/1" for folder in folders.split("|")))
    assert prepare(corpus, "--dev-fraction", "0").keys() == expected


@pytest.mark.parametrize("folders", ["anna|my_test", "train|final test", "anna/test_drive|ben"])
def test_a_name_that_may_be_a_sets_stops_the_run(corpus, tmp_path, folders):
    add(corpus, *(f"{folder}/1" for folder in folders.split("|")))
    with pytest.raises(UserError, match="--sets-by-name"):
        prepare(corpus)
    assert len(prepare(corpus, "--sets-by-name", "true")) == 2
    assert list(prepare(corpus, "--sets-by-name", "false", "--dev-fraction", "0")) == ["train"]


def test_tables_are_sets_by_the_same_rule(corpus):
    add(corpus, "a", "b")
    for name, table in (("a", "Dev Patel"), ("b", "anna")):
        (corpus / f"{table}.jsonl").write_text(json.dumps({"path": name, "text": "Hi"}))
    assert sides(corpus, "--dev-fraction", "0") == {"a": "train", "b": "train"}


def test_a_set_that_is_gone_leaves_no_manifest(corpus, tmp_path):
    add(corpus, *map(str, range(10)))
    assert len(prepare(corpus, "--dev-fraction", "0.2", stop=4)["dev"]) == 2
    archives = set(tmp_path.glob("work/**/*.lca"))
    assert len(prepare(corpus, "--dev-sets", "")["train"]) == 10
    assert not list(tmp_path.glob("work/data/*/*dev.jsonl.gz")) and set(tmp_path.glob("work/**/*.lca")) == archives

    add(corpus, "test/1")
    assert prepare(corpus, stop=3).keys() == {"train", "test"}
    (corpus / "test").rename(corpus / "more")
    assert list(prepare(corpus)) == ["train"] and not list(tmp_path.glob("work/data/*/*test.jsonl.gz"))


def test_one_recording_gives_no_dev_set_until_there_is_more(corpus):
    write_audio(corpus / "a.wav", noise(160000)).with_suffix(".txt").write_text(
        "".join(f"{n}.0\t{n}.5\tHi\n" for n in range(10))
    )
    assert list(prepare(corpus, "--dev-fraction", "0.2", stop=3)) == ["train"]
    (corpus / "a.txt").touch()
    assert list(prepare(corpus, stop=3)) == ["train"]
    write_audio(corpus / "b.wav", noise(16000, 1)).with_suffix(".txt").write_text("Hi")
    assert list(prepare(corpus, stop=3)["dev"]) == ["b"]


def test_a_set_that_is_only_not_chosen_keeps_its_results(corpus):
    add(corpus, *map(str, range(10)))
    before = prepare(corpus, "--dev-fraction", "0.2")
    (corpus / "0.wav").touch()
    assert prepare(corpus, "--train-sets", "") == before


def test_a_corpus_that_begins_or_ceases_to_name_sets_moves_nothing_unasked(corpus, tmp_path):
    add(corpus, *map(str, range(10)))
    before = sides(corpus, "--dev-fraction", "0.2")
    add(corpus, "test/1")
    with pytest.raises(UserError, match=r"2 utterances that were held out would go to train.*--dev-fraction 0"):
        prepare(corpus)
    named = sides(corpus, "--dev-fraction", "0.2", work=tmp_path / "named")
    shutil.rmtree(corpus / "test")
    assert sides(corpus) == before
    assert sides(corpus, work=tmp_path / "named") | {"test-1": "test"} == named
