"""No stretch of dev or test lies in a training cut, and a set follows its audio whatever that is called."""

import csv
import io
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
import soxr

from khumbu.audio.sketch import RATE, Sketcher
from khumbu.corpora.sets.stretches import Index, write_index
from support.corpora import noise, write_audio
from support.in_process import _records, prepare, samples_of
from support.long_recordings import at_16k, joined


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    return tmp_path / "corpus"


@pytest.fixture(scope="module")
def clips(real_corpora):
    """Real speech, of 4 to 13 s each."""
    paths = sorted(real_corpora.glob("LibriSpeech/test-clean/*/*/*.flac"))
    return [clip for clip in map(at_16k, paths[::2]) if 4 < len(clip) / 16000 < 13]


def sides(corpus, *options, **keywords):
    return {name: own for own, found in prepare(corpus, *options, **keywords).items() for name in found}


def shared(work, set_name="train"):
    (path,) = work.glob(f"data/copies/*_{set_name}.tsv")
    return {row["id"]: row for row in csv.DictReader(path.read_text().splitlines(), delimiter="\t")}


def sketch(samples, block=100_000):
    sketcher, samples = Sketcher(), soxr.resample(samples.astype(np.float32), 16000, RATE)
    for first in range(0, len(samples), block):
        sketcher.add(samples[first : first + block])
    return sketcher.finish()


def test_a_stretch_is_found_at_its_times_however_the_audio_comes_in_blocks(tmp_path):
    rng, held = np.random.default_rng(0), [noise(16000 * 80, seed) for seed in range(3)]
    write_index(tmp_path, [(sketch(each), [(0, 80)]) for each in held])
    for _ in range(10):
        number, first, at = rng.integers(3), rng.integers(16000 * 70), rng.integers(16000 * 60)
        speed, length = rng.choice([1, 0.9, 1.1]), rng.integers(24000, 160000)
        piece = soxr.resample(held[number][first : first + length], speed, 1) * rng.choice([-0.1, 2])
        audio = np.r_[noise(at, 7), piece, noise(30000, 8)]
        (match,) = Index(tmp_path).search(sketch(audio, rng.integers(1000, 10**6)))
        expected = np.array([at, at + len(piece), 16000 * number, first, first + length]) / 16000
        assert match == pytest.approx(expected, abs=0.15)


def test_only_the_held_out_spans_are_looked_for_and_silence_matches_nothing(tmp_path):
    held = np.r_[noise(80000), np.zeros(80000), noise(80000, 1)]
    write_index(tmp_path, [(sketch(held), [(0, 10)])])
    assert not list(Index(tmp_path).search(sketch(np.r_[noise(80000, 2), held[80000:]])))


def test_a_second_take_of_the_same_words_is_no_copy(tmp_path):
    """One speaker's prompts repeat whole phrases. Only those that were pasted from one take are alike in phase."""
    paths = sorted(Path("/usr/share/asterisk/sounds/en_US_f_Allison").glob("vm-*.wav"))
    sketches = [sketch(at_16k(path)) for path in paths or pytest.skip("needs Asterisk's English prompts")]
    write_index(tmp_path, [(each, [(0, 100)]) for each in sketches])
    found = {(n, match.recording) for n, each in enumerate(sketches) for match in Index(tmp_path).search(each)}
    assert len(found) > 80 and all(first == second for first, second in found)


def test_a_test_clip_inside_a_longer_training_file_drops_that_file(corpus, clips, capsys):
    samples, spans = joined(clips[:5])
    write_audio(corpus / "train/long.mp3", soxr.resample(samples, 16000, 44100), 44100)
    write_audio(corpus / "train/other.wav", clips[5])
    write_audio(corpus / "test/clip.flac", clips[2])
    assert sides(corpus) == {"train-other": "train", "test-clip": "test"}
    assert "share a stretch of audio with a dev or test set: 1" in capsys.readouterr().out
    row = shared(corpus.parent / "work")["train-long"]
    assert row["shares_with"] == "test-clip"
    assert (float(row["start"]), float(row["end"])) == pytest.approx(spans[2], abs=0.6)
    assert "train-long" in sides(corpus, "--max-shared-seconds", "600"), "as for a jingle"
    assert not list((corpus.parent / "work/data/copies").glob("*_train.tsv"))


def test_a_training_clip_from_a_longer_test_file_is_dropped(corpus, clips):
    write_audio(corpus / "test/long.flac", joined(clips[:4])[0])
    write_audio(corpus / "train/part.wav", soxr.resample(clips[1][8000:40000], 1.1, 1))
    write_audio(corpus / "train/other.wav", clips[5])
    assert sides(corpus) == {"train-other": "train", "test-long": "test"}


def test_a_talk_behind_an_introduction_loses_just_the_segments_of_the_talk(corpus, clips):
    talk, introduction = joined(clips[:6], pause=1)[0], joined(clips[6:9], pause=1)[0]
    write_audio(corpus / "test/talk.wav", talk)
    write_audio(corpus / "train/show.wav", np.r_[introduction, talk])
    found = prepare(
        corpus, "--recipe", "longform", "--transcriber", "none", "--speakers", "given", "--max-segment", "10"
    )
    kept = sum(each["duration"] for each in found["train"].values())
    assert kept > 0.6 * len(introduction) / 16000 and len(found["test"]) > 2
    assert max(each["start"] + each["duration"] for each in found["train"].values()) < len(introduction) / 16000 + 1.5


@pytest.mark.parametrize("effect", ["reverb 60", "reverb 90 highpass 300", "gain -3 speed 0.9 reverb 50"])
def test_reverberant_copies_are_dropped(corpus, clips, effect):
    for number, samples in enumerate(clips[:12]):
        path = write_audio(corpus / f"test/{number}.wav", samples / 2)
        (corpus / "train").mkdir(exist_ok=True)
        sox = shutil.which("sox") or pytest.skip("needs sox")
        subprocess.run([sox, "-R", path, corpus / f"train/{number}.wav", *effect.split()], check=True)
    write_audio(corpus / "train/own.wav", clips[12])
    assert list(prepare(corpus)["train"]) == ["train-own"]


def test_new_dev_audio_that_training_has_had_is_dropped_from_dev(corpus):
    for speaker in range(4):
        for number in range(3):
            write_audio(corpus / f"s{speaker}/{number}.wav", noise(80000, [speaker, number]))
    before = sides(corpus)
    train, dev = (next(name for name in before if before[name] == side).replace("-", "/") for side in ("train", "dev"))
    excerpt = soundfile.read(corpus / f"{train}.wav")[0][20000:60000]
    write_audio(corpus / f"{dev}new.wav", np.r_[noise(50000, 9), excerpt])
    for _ in range(2):
        assert sides(corpus, "--force") == before
    assert list(shared(corpus.parent / "work", "dev")) == [f"{dev}new".replace("/", "-")]


def test_context_stops_at_the_other_sides_audio(corpus):
    write_audio(corpus / "talk.wav", samples := noise(16000 * 60))
    write_audio(corpus / "excerpt.wav", samples[16000 * 44 : 16000 * 47])
    rows = ["a,talk,10,12,train", "b,talk,14,16,test", "c,talk,40,42,train", "d,excerpt,0,3,test"]
    (corpus / "t.csv").write_text("id,path,start,end,split,text\n" + "".join(f"{row},Hi\n" for row in rows))
    prepare(corpus, "--context-window", "20", "--perturb-speed", stop=3)
    cuts = {n: _records(corpus.parent / f"work/data/cuts/custom_cuts_{n}.jsonl.gz") for n in ("train", "test")}
    for name, speed in (("", 1), ("_sp0.9", 0.9), ("_sp1.1", 1.1)):
        ends = [speed * (cuts["train"][each + name]["start"] + cuts["train"][each + name]["duration"]) for each in "ac"]
        assert ends == pytest.approx([14, 44], abs=0.1)
    assert (cuts["test"]["b"]["start"], cuts["test"]["b"]["duration"]) == (12, 13)


class Table:
    """Rows without ids, as Parquet with the audio inside, or as files that are named by their places."""

    def __init__(self, folder, form):
        self.folder, self.form = folder, form

    def write(self, numbers, subtype):
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        if self.form == "files":
            for place, number in enumerate(numbers):
                path = write_audio(self.folder / f"{place}.wav", noise(8000, number), subtype=subtype)
                path.with_suffix(".txt").write_text(f"clip {number}")
            return
        audio = []
        for number in numbers:
            soundfile.write(data := io.BytesIO(), noise(8000, number), 16000, subtype, format="WAV")
            audio.append({"bytes": data.getvalue(), "path": None})
        table = pyarrow.table({"audio": audio, "text": [f"clip {number}" for number in numbers]})
        pyarrow.parquet.write_table(table, self.folder / "data.parquet")

    def sides(self, numbers, subtype="PCM_16"):
        self.write(numbers, subtype)
        found = [
            (name, each) for name, own in prepare(self.folder, "--dev-fraction", "0.2").items() for each in own.values()
        ]
        for _, each in found[::7]:
            np.testing.assert_allclose(samples_of(each), noise(8000, int(each["text"][5:])), atol=1e-4)
        assert sorted(int(each["text"][5:]) for _, each in found) == sorted(numbers), "no clip is lost"
        return {each["text"]: name for name, each in found}


def test_deleting_the_first_row_of_a_parquet_file_moves_no_clip(corpus):
    table = Table(corpus, "parquet")
    before = table.sides(range(40))
    assert table.sides(range(1, 40)).items() < before.items() and list(before.values()).count("dev") == 8


@pytest.mark.parametrize("form", ["parquet", "files"])
@pytest.mark.parametrize("seed", range(2))
def test_adding_deleting_reordering_and_recoding_never_move_or_lose_a_clip(corpus, form, seed):
    rng, table, numbers, seen = random.Random(seed), Table(corpus, form), list(range(20)), {}
    for _ in range(8):
        for number, side in table.sides(numbers, rng.choice(["PCM_16", "PCM_16", "PCM_24"])).items():
            assert seen.setdefault(number, side) == side
        for _ in range(rng.randrange(4)):
            numbers.pop(rng.randrange(len(numbers)))
        for number in set(rng.sample(range(40), rng.randrange(6))) - set(numbers):  # some of which were there before
            numbers.insert(rng.randrange(len(numbers)), number)
        if rng.random() < 0.5:
            rng.shuffle(numbers)
    assert 3 <= list(seen.values()).count("dev") <= len(seen) / 2


def test_a_recording_that_is_renamed_and_cut_anew_keeps_its_set(corpus):
    def with_borders(names, step):
        for path in corpus.iterdir():
            path.unlink()
        for number, name in enumerate(names):
            lines = "".join(f"{at:.1f}\t{at + step:.1f}\t{number}x\n" for at in np.arange(0, 3.1 - step, step))
            write_audio(corpus / f"{name}.wav", noise(48000, number)).with_suffix(".txt").write_text(lines)
        return {
            (e["text"], name) for name, own in prepare(corpus, "--dev-fraction", "0.3").items() for e in own.values()
        }

    assert with_borders("abcdefg", 1.0) == with_borders("gabcdef", 1.5)


def test_a_dropped_copy_stays_out_of_training_once_its_dev_original_is_gone(corpus):
    for speaker in range(4):
        for number in range(3):
            write_audio(corpus / f"s{speaker}/{number}.wav", noise(8000, [speaker, number]))
    before = sides(corpus)
    train, dev = (next(name for name in before if before[name] == side).replace("-", "/") for side in ("train", "dev"))
    shutil.copy(corpus / f"{dev}.wav", corpus / f"{train}again.wav")
    assert sides(corpus) == before
    (corpus / f"{dev}.wav").unlink()
    assert sides(corpus).items() < before.items()


@pytest.mark.parametrize(
    "name", ["p{s}_{n:03d}", "{s}-77-{n:04d}", "utt_spk{s}_{n}", "BAC009S0{s}W01{n}", "{n}_p{s}_0"]
)
def test_a_prefix_of_the_names_is_held_out_as_a_folder_is(corpus, capsys, name):
    for speaker in range(211, 221):
        for number in range(6):
            path = write_audio(corpus / f"{name.format(s=speaker, n=number)}.wav", noise(4000, [speaker, number]))
            path.with_suffix(".txt").write_text(f"word {number}")
    found = prepare(corpus, "--dev-fraction", "0.2")
    train, dev = ({s for s in range(211, 221) for each in found[own] if str(s) in each} for own in ("train", "dev"))
    assert (len(train), len(dev)) == (8, 2) and "2 of its 10 name prefixes" in capsys.readouterr().out
