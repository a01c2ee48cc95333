"""Our reading of Ogg Opus beside libsndfile's, and what damage to any Ogg file does."""

import shutil
import struct
import subprocess

import numpy as np
import pytest
import soundfile

from khumbu.audio import ogg, skipping
from khumbu.audio.files import BadAudio
from khumbu.audio.layout import layout_of
from khumbu.audio.probe import probe
from khumbu.audio.skipping import SkippingFile
from support.corpora import speech, write_audio

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


@pytest.fixture(scope="module")
def encode(spoken_corpus, tmp_path_factory):
    source = write_audio(tmp_path_factory.mktemp("opus") / "a.wav", 0.5 * speech(spoken_corpus, 16000, 7))

    def encoded(*options):
        command = "ffmpeg", "-v", "error", "-i", source, "-c:a", "libopus", *options, "-f", "ogg", "-"
        return subprocess.run(command, check=True, capture_output=True).stdout

    return encoded


def pages_of(data):
    return [b"OggS" + page for page in data.split(b"OggS")[1:]]


def patched(page, place, new):
    """With its checksum worked out bit by bit, as RFC 3533 defines it."""
    page, checksum = bytearray(page), 0
    page[place : place + len(new)], page[22:26] = new, bytes(4)
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = checksum.to_bytes(4, "little")
    return bytes(page)


def with_header(data, place, new):
    first, *others = pages_of(data)
    return b"".join([patched(first, 28 + place, new), *others])


def with_false_mark(data):
    first, comment, *others = pages_of(data)
    return b"".join([first, patched(comment, comment.index(b"xxxxx"), b"OggS\0"), *others])


def joined_late(data):
    pages = pages_of(data)
    return b"".join(pages[:2] + pages[4:])


FORMS = {
    "speech": lambda encode: encode("-b:a", "12k"),
    "8 kHz": lambda encode: encode("-ar", "8000"),
    "12 kHz": lambda encode: encode("-ar", "12000"),
    "48 kHz": lambda encode: encode("-ar", "48000", "-b:a", "32k"),
    "short packets": lambda encode: encode("-frame_duration", "2.5"),
    "short pages": lambda encode: encode("-page_duration", "20000"),
    "one page": lambda encode: encode("-t", "0.3"),
    "packets across pages": lambda encode: encode(
        "-b:a", "256k", "-frame_duration", "120", "-page_duration", "9000000"
    ),
    "a long comment": lambda encode: encode("-metadata", "comment=" + "x" * 100_000),
    "a second stream": lambda encode: encode("-map", "0", "-map", "0"),
    "a gain": lambda encode: with_header(encode(), 16, struct.pack("<h", -1500)),
    "an odd pre-skip": lambda encode: with_header(encode(), 10, struct.pack("<H", 3841)),
    "a broadcast": lambda encode: joined_late(encode()),
    "a page's mark in a packet": lambda encode: with_false_mark(encode("-metadata", "comment=" + "x" * 50)),
    "a tag at the end": lambda encode: encode() + b"TAG".ljust(128),
}


@pytest.mark.parametrize("form", FORMS)
def test_opus_is_read_as_libsndfile_reads_it(form, encode, tmp_path, monkeypatch):
    (path := tmp_path / "a.opus").write_bytes(FORMS[form](encode))
    expected, layout = soundfile.read(path, dtype="float32")[0], layout_of(str(path))
    assert layout.starts == [0] and not layout.is_uneven

    def read_from(first):
        with SkippingFile(str(path)) as file:
            file.jump(first)
            return np.concatenate(list(file.mono_blocks()))

    np.testing.assert_allclose(read_from(0), expected, atol=1e-5)
    monkeypatch.setattr(skipping, "STRETCH_SECONDS", 2)
    np.testing.assert_allclose(whole := read_from(0), expected, atol=0.005)
    for first in (len(whole) - 1, *np.random.default_rng(0).integers(len(whole), size=4).tolist()):
        np.testing.assert_array_equal(read_from(first), whole[first:])


@pytest.mark.parametrize("options", [(), ("-ac", "2"), ("-c:a", "libvorbis")])
def test_a_damaged_byte_in_an_ogg_file_is_found(options, encode, tmp_path, monkeypatch):
    monkeypatch.setattr(ogg, "_PAGES_A_CALL", 3)
    data = encode(*options)
    (sound := tmp_path / "sound.ogg").write_bytes(data)
    assert layout_of(str(sound)).starts == [0]
    starts = np.cumsum(list(map(len, pages_of(data))))[:-1]
    in_headers = (start + place for start in starts for place in (0, 5, 6, 14, 18, 22, 26, 27))
    for place in (*in_headers, *np.random.default_rng(0).integers(30, len(data), 50)):
        (path := tmp_path / f"{place}.ogg").write_bytes(data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :])
        with pytest.raises(BadAudio, match=r"damaged|truncated"):
            layout_of(str(path)), probe(str(path))


@pytest.mark.parametrize("page", [2, 5])
def test_damage_after_stage_1_never_shifts_the_audio(page, encode, tmp_path):
    pages = pages_of(encode())
    pages[page] = pages[page][:-1] + bytes([pages[page][-1] ^ 1])
    (path := tmp_path / "a.opus").write_bytes(b"".join(pages))
    with SkippingFile(str(path)) as file, pytest.raises(BadAudio, match="checksum"):
        list(file.mono_blocks())


def test_a_page_that_holds_less_than_it_states_never_shifts_the_audio(encode, tmp_path):
    pages = pages_of(encode())
    first_packet = 27 + pages[4][26]
    pages[4] = patched(pages[4], first_packet, bytes([pages[4][first_packet] - 8]))  # 10 ms in place of 20
    (path := tmp_path / "a.opus").write_bytes(b"".join(pages))
    with SkippingFile(str(path)) as file, pytest.raises(BadAudio, match="uneven"):
        list(file.mono_blocks())
