"""A recording is what a full decoding of its file gives, or it is rejected."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

from khumbu.errors import UserError
from support.corpora import noise, speech, write_audio
from support.in_process import prepare, rejects, samples_of

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
ALL_TRAIN = "--dev-fraction", "0", "--max-reject-rate", "1"


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    return tmp_path / "corpus"


@pytest.fixture(scope="module")
def spoken(spoken_corpus):
    return 0.5 * speech(spoken_corpus, 16000, 10)


def ffmpeg(source, target, *options):
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", source, *options, target], check=True)
    return target


def train(corpus, *options, **keywords):
    return prepare(corpus, *ALL_TRAIN, *options, **keywords)["train"]


def likeness(ours, theirs, most_delay=2000):
    """Their correlation, at the best of the delays that a codec may add."""
    from scipy.signal import correlate

    products = correlate(ours, theirs)[len(theirs) - 1 - most_delay : len(theirs) + most_delay]
    return products.max() / np.sqrt((ours @ ours) * (theirs @ theirs))


@needs_ffmpeg
def test_an_mp3_file_without_a_count_of_its_frames(corpus, tmp_path, spoken):
    ffmpeg(write_audio(tmp_path / "a.wav", spoken), corpus / "a.mp3", "-q:a", "4", "-write_xing", "0")
    assert soundfile.info(corpus / "a.mp3").duration < 9
    (found,) = train(corpus).values()
    assert found["duration"] == pytest.approx(10, abs=0.1) and likeness(samples_of(found), spoken) > 0.98


def test_files_joined_with_cat(corpus, tmp_path, spoken):
    forms = {name: {} for name in ("mp3", "ogg", "wav", "flac", "aiff", "au", "caf", "w64")}
    for ending, writing in (forms | {"opus": {"format": "OGG", "subtype": "OPUS"}}).items():
        parts = (
            write_audio(tmp_path / f"part.{ending}", each, **writing).read_bytes()
            for each in np.split(spoken[:112000], [48000])
        )
        (corpus / f"{ending}.{ending}").write_bytes(b"".join(parts))
    found = train(corpus)
    assert len(found) == 9
    for name, each in found.items():
        assert each["duration"] == 7 and likeness(samples_of(each), spoken[:112000], 1) > 0.95, name


@needs_ffmpeg
def test_joined_files_of_other_kinds_and_rates(corpus, tmp_path, spoken):
    first, second = (
        write_audio(tmp_path / f"{n}.wav", part) for n, part in enumerate(np.split(spoken[:112000], [48000]))
    )
    kinds = {
        "a.webm": ([], []),
        "b.m4a": ([], []),
        "c.mp3": (["-q:a", "4", "-write_xing", "0"],) * 2,
        "d.mp3": ([], ["-ar", "44100", "-ac", "2", "-write_xing", "0", "-id3v2_version", "0"]),
        "e.opus": (["-fflags", "+bitexact"],) * 2,  # both streams have one serial number
    }
    for name, options in kinds.items():
        parts = (
            ffmpeg(part, tmp_path / name, *own).read_bytes() for part, own in zip((first, second), options, strict=True)
        )
        (corpus / name).write_bytes(b"".join(parts))
    assert {name: each["duration"] for name, each in train(corpus).items()} == pytest.approx(
        dict.fromkeys("abcde", 7), abs=0.15
    )


@needs_ffmpeg
def test_files_that_are_cut_off_or_have_a_hole_are_rejected(corpus, tmp_path, spoken):
    source = write_audio(tmp_path / "source.wav", spoken)
    whole = [ffmpeg(source, tmp_path / f"{ending}.{ending}") for ending in ("webm", "mka", "opus", "w64", "au")]
    for path in (*whole, write_audio(tmp_path / "sph.sph", spoken, format="NIST")):
        (corpus / path.name).write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    pages = ffmpeg(source, tmp_path / "hole.ogg").read_bytes().split(b"OggS")
    (corpus / "hole.ogg").write_bytes(b"OggS".join(pages[:5] + pages[6:]))
    shutil.copy(source, corpus)
    assert list(train(corpus)) == ["source"]
    reasons = rejects(tmp_path / "work")
    assert "pages are missing" in reasons.pop("hole") and len(reasons) == 6
    assert all("truncated" in reason for reason in reasons.values())


@needs_ffmpeg
@pytest.mark.parametrize(("between", "codec"), [("a.webm", "libvorbis"), ("a.mkv", "aac")])
def test_opus_with_uneven_granule_positions(corpus, tmp_path, spoken, between, codec):
    ffmpeg(write_audio(tmp_path / "a.wav", spoken), tmp_path / between, "-ar", "44100", "-c:a", codec)
    with pytest.raises(soundfile.LibsndfileError):
        soundfile.read(ffmpeg(tmp_path / between, corpus / "a.opus"))
    expected = soundfile.read(ffmpeg(corpus / "a.opus", tmp_path / "decoded.wav", "-c:a", "pcm_f32le"))[0]
    np.testing.assert_allclose(samples_of(train(corpus, stop=4)["a"]), expected, atol=1e-6)


@needs_ffmpeg
def test_even_opus_is_used_where_it_lies(corpus, tmp_path, spoken):
    source = write_audio(tmp_path / "a.wav", spoken)
    for name, options in (("a", ["-b:a", "256k"]), ("b", ["-frame_duration", "60"]), ("c", ["-frame_duration", "2.5"])):
        ffmpeg(source, corpus / f"{name}.opus", *options)
    assert len(train(corpus)) == 3 and not (tmp_path / "work/data/audio").exists()


def test_a_wav_file_whose_header_was_never_brought_up_to_date(corpus, spoken):
    data = bytearray(write_audio(corpus / "a.wav", spoken).read_bytes())
    (corpus / "tagged.wav").write_bytes(data + b"LIST" + (2000).to_bytes(4, "little") + b"x" * 2000)
    data[40:44] = (32000).to_bytes(4, "little")
    (corpus / "a.wav").write_bytes(data)
    assert {name: each["duration"] for name, each in train(corpus).items()} == {"a": 10, "tagged": 10}


def test_an_inverted_channel_is_turned_back(corpus, spoken, capsys):
    other = noise(len(spoken), level=0.05)
    write_audio(corpus / "exact.wav", spoken[:, None] * [1, -1])
    write_audio(corpus / "quieter.wav", spoken[:, None] * [1, -0.5])
    write_audio(corpus / "unrelated.wav", np.stack([spoken, other], 1))
    found = train(corpus)
    for name, expected in (("exact", spoken), ("quieter", 0.75 * spoken), ("unrelated", (spoken + other) / 2)):
        np.testing.assert_allclose(samples_of(found[name]), expected, atol=1e-4)
    assert "an inverted channel, turned back, converted into data/audio: 2" in capsys.readouterr().out


def test_digital_silence_is_rejected_only_if_it_has_a_text(corpus, tmp_path):
    write_audio(corpus / "zeros.wav", np.zeros(16000))
    write_audio(corpus / "offset.wav", np.zeros(16000), subtype="ALAW")
    write_audio(corpus / "faint.wav", noise(16000, level=1e-3))
    write_audio(corpus / "half.wav", np.r_[np.zeros(32000), noise(32000)])
    assert len(train(corpus, "--corpus-format", "audio", work=tmp_path / "without", stop=4)) == 4
    assert not rejects(tmp_path / "without")
    rows = ["zeros,zeros,0,1", "offset,offset,0,1", "faint,faint,0,1", "first,half,0,1", "second,half,2,4"]
    (corpus / "t.csv").write_text("id,path,start,end,text\n" + "".join(f"{row},Hello\n" for row in rows))
    train(corpus, stop=4)
    reasons = rejects(tmp_path / "work")
    assert reasons.keys() == {"zeros", "offset", "first"} and all("digital silence" in why for why in reasons.values())


def test_float_samples_past_one(corpus, tmp_path, spoken, capsys):
    unit = spoken / np.abs(spoken).max()
    scales = {"within": 1, "little": 1.2, "int16": 20000, "int32": 2**30, "absurd": 1e25}
    for name, scale in scales.items():
        write_audio(corpus / f"{name}.wav", unit * scale, subtype="FLOAT")
    write_audio(corpus / "stereo.wav", unit[:, None] * [1.5, 1.5], subtype="FLOAT")
    write_audio(corpus / "spike.wav", np.r_[spoken, 1e4], subtype="FLOAT")
    found = train(corpus, stop=4)
    for name, gain in {"within": 1, "little": 1, "stereo": 1, "int16": 20000 / 2**15, "int32": 0.5}.items():
        np.testing.assert_allclose(samples_of(found.pop(name)), gain * unit, atol=1e-6)
    assert "samples past ±1, scaled down, converted into data/audio: 4" in capsys.readouterr().out
    assert not found and "reach 1e+25" in rejects(tmp_path / "work")["absurd"]


def _table(header, *labels):
    return {"t.csv": f"path,{header},text\n" + "".join(f"call.wav,{label},T{n}\n" for n, label in enumerate(labels))}


_LHOTSE_RECORDING = {
    "id": "call",
    "duration": 1,
    "sources": [{"type": "file", "channels": [0, 1], "source": "call.wav"}],
}
SIDES = {
    "from 0": _table("channel", 0, 1),
    "from 1": _table("Channel ID", 1, 2),
    "letters": _table("chan", "A", "B"),
    "words": _table("channel", "left", "right"),
    "json": {
        "m.jsonl": "\n".join(json.dumps({"audio_filepath": "call.wav", "channel": n, "text": f"T{n}"}) for n in (0, 1))
    },
    "segments": {"wav.scp": "c call.wav", "segments": "u0 c 0 1 0\nu1 c 0 1 1", "text": "u0 T0\nu1 T1"},
    "reco2file": {
        "wav.scp": "a call.wav\nb call.wav",
        "reco2file_and_channel": "a call A\nb call B",
        "text": "a T0\nb T1",
    },
    "lhotse": {
        "recordings.jsonl": json.dumps(_LHOTSE_RECORDING),
        "supervisions.jsonl": "\n".join(
            json.dumps(
                {"id": f"u{n}", "recording_id": "call", "start": 0, "duration": 1, "channel": n, "text": f"T{n}"}
            )
            for n in (0, 1)
        ),
    },
}


@pytest.mark.parametrize("form", SIDES)
def test_each_side_of_a_call_gets_its_own_channel(corpus, form):
    sides = {f"T{n}": noise(16000, n) for n in (0, 1)}
    write_audio(corpus / "call.wav", np.stack(list(sides.values()), 1))
    for name, text in SIDES[form].items():
        (corpus / name).write_text(text)
    found = {each["text"]: samples_of(each) for each in train(corpus).values()}
    assert found.keys() == sides.keys()
    for text, samples in found.items():
        np.testing.assert_allclose(samples, sides[text], atol=1e-4)


def test_channels_that_cannot_be_told_stop_the_run(corpus, tmp_path):
    write_audio(corpus / "call.wav", np.stack([left := noise(16000, 0), right := noise(16000, 1)], 1))
    (corpus / "t.csv").write_text(_table("channel", 1)["t.csv"])
    with pytest.raises(UserError, match=r"from 0 or from 1\. Give --first-channel"):
        train(corpus)
    for first, expected in (("0", right), ("1", left)):
        np.testing.assert_allclose(samples_of(*train(corpus, "--first-channel", first).values()), expected, atol=1e-4)
    (corpus / "t.csv").write_text(_table("kanal", 0, 1)["t.csv"])
    with pytest.raises(UserError, match="'kanal' may hold each row's channel"):
        train(corpus, work=tmp_path / "other")
    (corpus / "t.csv").write_text(_table("channel", "BBC Radio")["t.csv"])
    np.testing.assert_allclose(samples_of(*train(corpus).values()), (left + right) / 2, atol=1e-4)


@needs_ffmpeg
def test_every_ending_is_taken_or_counted(corpus, tmp_path, capsys):
    source = write_audio(tmp_path / "a.wav", noise(16000))
    forms = {
        "mkv": [],
        "mov": [],
        "m4b": ["-f", "ipod"],
        "3gp": ["-c:a", "aac"],
        "mka": [],
        "wv": [],
        "aifc": ["-f", "aiff"],
    }
    for ending, options in forms.items():
        ffmpeg(source, corpus / f"{ending}.{ending}", *options)
    for name in ("a.xyz", "b.XYZ", "cover.jpg"):
        (corpus / name).write_bytes(b"\0")
    two = [
        "-map",
        "0",
        "-map",
        "0",
        "-filter:a:0",
        "volume=0",
        "-c:a",
        "pcm_s16le",
        "-disposition:a:0",
        "0",
        "-disposition:a:1",
    ]
    ffmpeg(source, corpus / "dubbed.mka", *two, "default")
    ffmpeg(source, corpus / "tracks.mka", *two[:4])
    found = train(corpus)
    np.testing.assert_array_equal(samples_of(found.pop("dubbed")), soundfile.read(source)[0])
    assert {name: each["duration"] for name, each in found.items()} == pytest.approx(dict.fromkeys(forms, 1), abs=0.1)
    assert "not used, files of other kinds: a.xyz, b.XYZ, cover.jpg" in capsys.readouterr().out
    assert "which of its 2 audio tracks" in rejects(tmp_path / "work")["tracks"]


def test_plain_lhotse_loads_a_segment_of_whatever_was_taken(corpus):
    forms = {
        "ulaw.sph": {"format": "NIST", "subtype": "ULAW"},
        "pcm.sph": {"format": "NIST"},
        "gsm.wav": {"subtype": "GSM610"},
        "misnamed.m4a": {"format": "WAV"},
        "x.tar/inside.wav": {},
    }
    for name, writing in forms.items():
        write_audio(corpus / name, noise(16000), 8000, **writing)
    (corpus / "t.csv").write_text("path,start,end,text\n" + "".join(f"{name},0.5,1,Hello\n" for name in forms))
    found = train(corpus)
    assert len(found) == len(forms) and {len(samples_of(each)) for each in found.values()} == {4000}


def test_no_speed_copy_takes_a_files_id(corpus, tmp_path):
    import lhotse

    lengths = {"x": 16000, "x_sp0.9": 24000, "x_sp0.9_orig": 32000}
    for name, length in lengths.items():
        write_audio(corpus / f"{name}.wav", noise(length))
    train(corpus, "--perturb-speed", stop=4)
    cuts = lhotse.load_manifest(tmp_path / "work/data/fbank/custom_cuts_train.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    assert len({cut.id for cut in cuts}) == len({cut.recording_id for cut in cuts}) == 9
    assert len({cut.load_features().shape for cut in cuts}) == 9
