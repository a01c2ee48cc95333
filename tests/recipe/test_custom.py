"""A user's own corpus, through the stages."""

import json
import shutil
import subprocess

import lhotse
import numpy as np
import pytest
import soundfile

from support.corpora import custom_recipe, noise, write_audio
from support.driving import Recipe, assert_same_arrays
from support.references import assert_fbank_equals_lhotses, validate_with_data

VQ = "vq_fbank_layer2_cb2"


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    return tmp_path / "corpus"


def test_segments_are_clipped_or_rejected(corpus):
    write_audio(corpus / "a.wav", noise(32000))
    (corpus / "t.csv").write_text("id,path,start,end,text\nu1,a.wav,1,2.001,x\nu2,a.wav,5,6,y\nu3,a.wav,1,1,z\n")
    recipe = custom_recipe(corpus, "--max-reject-rate", "0.7")
    assert "segments clipped to the end of their audio: 1" in recipe.run()
    assert [(cut.id, cut.start, cut.duration, cut.num_frames) for cut in recipe.cuts("fbank", "train")] == [
        ("u1", 1, 1, 100)
    ]
    assert sorted(name for name, _, _ in recipe.rejects()) == ["u2", "u3"]


def test_stated_lengths_are_repaired_or_rejected(corpus):
    recordings = []
    for name, extra in (("right", 0), ("nine", 9), ("five", 5 * 16000)):
        recording = lhotse.Recording.from_file(write_audio(corpus / f"{name}.wav", noise(16000)))
        recording.num_samples += extra
        recording.duration = recording.num_samples / 16000
        recordings.append(recording)
    lhotse.RecordingSet.from_recordings(recordings).to_file(corpus / "recordings.jsonl.gz")
    recipe = custom_recipe(corpus, "--max-reject-rate", "0.5")
    assert "stated lengths repaired from the audio: 1" in recipe.run()
    assert {cut.id: cut.num_samples for cut in recipe.cuts("fbank", "train")} == {"right": 16000, "nine": 16000}
    assert recipe.rejects() == [("five", "manifests", "five.wav is said to last 6 s, but holds 1 s")]


def test_three_segments_of_a_long_recording(corpus, tiny_encodec, tiny_teacher):
    write_audio(corpus / "long.wav", noise(600 * 16000))
    spans = {"ONE": (20, 5), "TWO": (300.5, 5), "THREE": (595, 5), "LATE": (5, 3)}
    rows = [
        {"audio_filepath": "long.wav", "offset": start, "duration": length, "text": text}
        for text, (start, length) in spans.items()
    ]
    (corpus / "manifest.json").write_text("\n".join(map(json.dumps, rows)))
    recipe = custom_recipe(corpus, "--codec-model", tiny_encodec, "--teacher", tiny_teacher, "--embedding-layer", "2")
    recipe.run("--stop-stage", "9", "--num-codebooks", "2", "--perturb-speed")
    codes = {
        cut.supervisions[0].text: (cut.start, cut.load_features().shape) for cut in recipe.cuts("tokenized", "train")
    }
    assert codes == {text: (start, (75 * length, 8)) for text, (start, length) in spans.items()}
    assert recipe.arrays(VQ, "train")["long-00005000-00008000"].shape == (149, 2)
    validate_with_data(recipe.cuts(VQ, "train"))


def test_untranscribed_audio_goes_through_every_stage(corpus, tiny_teacher):
    for number in range(10):
        write_audio(corpus / f"deep/er/{number}.flac", noise(16000, number))
    recipe = Recipe(corpus.parent / "work", "--recipe", "custom", "--corpus-dir", corpus, "--teacher", tiny_teacher)
    output = recipe.run(
        "--stop-stage",
        "9",
        "--codec",
        "mel_vq",
        "--embedding-layer",
        "2",
        "--num-codebooks",
        "2",
        "--dev-fraction",
        "0.2",
    )
    assert "audio files without any text" in output and "phonemes left out" in output and "bpe left out" in output
    assert (len(recipe.arrays(VQ, "train")), len(recipe.arrays("codec", "dev"))) == (8, 2)
    recipe.run("--dev-sets", "", "--stop-stage", "1")
    assert len(recipe.records("manifests", "train", "supervisions")) == 10


def test_commands_run_only_when_allowed_and_follow_their_files(tmp_path):
    write_audio(tmp_path / "audio/a.wav", noise(16000))
    (data := tmp_path / "data/train").mkdir(parents=True)
    (data / "wav.scp").write_text("a touch ran; cat audio/a.wav |\nb false |\n")
    recipe = Recipe(
        tmp_path / "work", "--recipe", "custom", "--corpus-dir", tmp_path / "data", "--max-reject-rate", "0.5"
    )
    assert "--allow-commands" in recipe.fail() and not (tmp_path / "ran").exists()
    recipe.run("--allow-commands")
    (data / "wav.scp").write_text((scp := (data / "wav.scp").read_text()).replace("false", "no-such-decoder"))
    assert "no-such-decoder: command not found" in recipe.fail()
    (data / "wav.scp").write_text(scp)
    assert_fbank_equals_lhotses(recipe.cuts("fbank", "train"))
    assert recipe.rejects() == [("b", "manifests", "false: it failed: exit code 1")]
    write_audio(tmp_path / "audio/a.wav", noise(24000))
    recipe.run()
    assert recipe.arrays("fbank", "train")["a"].shape == (150, 80)


def test_lhotse_cuts_keep_their_channel_and_lose_their_speed_copies(corpus):
    stereo = lhotse.Recording.from_file(
        write_audio(corpus / "call.wav", np.stack([noise(48000, 1), noise(48000, 2)], 1))
    )
    sides = [
        lhotse.SupervisionSegment(f"side{c}", "call", 0.25, 1, channel=c, text=f"T{c}", custom={"age": 7})
        for c in (0, 1)
    ]
    cuts = lhotse.CutSet([lhotse.MonoCut(f"c{s.channel}", 1, 2, s.channel, [s], recording=stereo) for s in sides])
    (cuts + cuts.perturb_speed(0.9)).to_file(corpus / "my_cuts_train.jsonl.gz")
    recipe = custom_recipe(corpus)
    assert "dropped: speed copies, which --perturb-speed makes again: 2" in recipe.run()
    for channel, cut in enumerate(recipe.cuts("fbank", "train")):
        assert (cut.id, cut.supervisions[0].text, cut.supervisions[0].age) == (f"side{channel}", f"T{channel}", 7)
        np.testing.assert_array_equal(cut.load_audio(), stereo.load_audio(channel, offset=1.25, duration=1))


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_other_formats_go_through_ffmpeg(corpus, tmp_path):
    source = write_audio(corpus / "plain.wav", noise(16000))
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, "-c:a", "alac", corpus / "-apple.m4a"], check=True)
    recipe = custom_recipe(corpus)
    assert "files that only ffmpeg reads, converted into data/audio: 1" in recipe.run()
    features = recipe.arrays("fbank", "train")
    np.testing.assert_array_equal(features["-apple"], features["plain"])


def _as_transcripts(folder, rows):
    for name, text in rows:
        (folder / f"wavs/{name}.txt").write_text(text)


def _as_table(folder, rows):
    (folder / "metadata.csv").write_text("".join(f"{name}|{text}\n" for name, text in rows))


def _as_json_lines(folder, rows):
    lines = (json.dumps({"file_name": f"wavs/{name}.wav", "transcription": text}) for name, text in rows)
    (folder / "metadata.jsonl").write_text("\n".join(lines))


def _as_lhotse(folder, rows):
    recordings = lhotse.RecordingSet.from_dir(folder / "wavs", "*.wav")
    supervisions = lhotse.SupervisionSet.from_segments(
        lhotse.SupervisionSegment(name, name, 0, recordings[name].duration, text=text, speaker="lj")
        for name, text in rows
    )
    recordings.to_file(folder / "recordings.jsonl.gz")
    supervisions.to_file(folder / "supervisions.jsonl.gz")


def _as_kaldi(folder, rows):
    lengths = {name: soundfile.info(folder / f"wavs/{name}.wav").duration for name, _ in rows}
    (folder / "wav.scp").write_text("".join(f"{name} {folder}/wavs/{name}.wav\n" for name, _ in rows))
    (folder / "segments").write_text("".join(f"{name} {name} 0 {length}\n" for name, length in lengths.items()))
    (folder / "text").write_text("".join(f"{name} {text}\n" for name, text in rows))


def test_every_form_gives_the_same_on_real_speech(real_corpora, tmp_path):
    original = real_corpora / "LJSpeech-1.1"
    rows = [line.split("|")[:2] for line in (original / "metadata.csv").read_text().splitlines()]

    def by_text(corpus, work):
        recipe = Recipe(work, "--recipe", "custom", "--corpus-dir", corpus, "--dev-fraction", "0")
        recipe.run()
        lhotse.validate(recipe.cuts("fbank", "train"), read_data=True)
        return {cut.supervisions[0].text: cut.load_features() for cut in recipe.cuts("fbank", "train")}

    expected = by_text(original, tmp_path / "work")
    assert list(expected) == [text for _, text in rows]
    for write in (_as_transcripts, _as_table, _as_json_lines, _as_lhotse, _as_kaldi):
        folder = tmp_path / write.__name__
        (folder / "wavs").mkdir(parents=True)
        for name, _ in rows:
            shutil.copyfile(original / f"wavs/{name}.wav", folder / f"wavs/{name}.wav")
        write(folder, rows)
        assert_same_arrays(by_text(folder, tmp_path / f"work{write.__name__}"), expected)

    untranscribed = Recipe(tmp_path / "work_without_text", "--recipe", "custom", "--corpus-dir", original / "wavs")
    untranscribed.run("--dev-fraction", "0")
    assert_same_arrays(untranscribed.arrays("fbank", "train"), {name: expected[text] for name, text in rows})


def test_converted_audio_stays_while_any_manifest_names_it(corpus):
    for number in range(4):
        write_audio(corpus / f"{number}.wav", noise(16000, number).reshape(-1, 2))
    recipe = custom_recipe(corpus)
    recipe.run()
    recipe.run("--dev-fraction", "0.5", "--stop-stage", "1")
    assert len([cut.load_audio() for cut in recipe.cuts("fbank", "train")]) == 4
    recipe.run()
    assert len(recipe.snapshot("data/audio/*/*")) == 4


def test_folders_name_speakers_only_when_asked(tmp_path):
    for number, name in enumerate(("anna/monday/1", "anna/friday/2", "ben/monday/3", "loose")):
        write_audio(tmp_path / f"corpus/{name}.wav", noise(8000, number)).with_suffix(".txt").write_text(name)
    recipe = custom_recipe(tmp_path / "corpus", "--max-reject-rate", "0.5")

    def speakers(*options):
        recipe.run("--stop-stage", "4", *options)
        return sorted(cut.supervisions[0].speaker or "" for cut in recipe.cuts("fbank", "train"))

    assert speakers() == [""] * 4
    assert speakers("--speaker-folder", "1") == ["friday", "monday", "monday"]
    archives = recipe.snapshot("data/**/*.lca")
    assert speakers("--speaker-folder", "2") == ["anna", "anna", "ben"] and recipe.snapshot("data/**/*.lca") == archives
    assert [reason for *_, reason in recipe.rejects()] == [
        "loose.wav lies in no folder that --speaker-folder 2 could name"
    ]
