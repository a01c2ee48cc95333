"""What a GPU's worker does besides arithmetic: bounded batches, running out of memory, and decoding ahead."""

import math
import threading

import numpy as np
import pytest
import torch

from khumbu.audio import read_ahead
from khumbu.audio.clips import clips
from khumbu.cuts.lines import CutLines
from khumbu.errors import UserError
from khumbu.manifests import Cut, Supervision, mono_recording
from khumbu.models.device import Device
from khumbu.storage import jsonl
from khumbu.table.columns import Row
from khumbu.table.extractor import Extractor
from khumbu.table.runner import extract
from support import corpora
from support.driving import wait_for


@pytest.fixture(scope="module")
def cuts(tmp_path_factory):
    """Twelve recordings of three cuts at two speeds. One file is cut short, and one cut has 300 samples."""
    folder, found = tmp_path_factory.mktemp("audio"), []
    for number in range(12):
        path = folder / f"{number}.wav"
        corpora.write_audio(path, corpora.noise(16000 * (3 if number == 4 else 8), seed=number), 16000)
        spans = (0, 1), (0.5, 2 if number != 7 else 300 / 16000), (3, 5)
        supervisions = [Supervision(f"{number}-{start}", str(number), start, length, 0) for start, length in spans]
        table = CutLines([(mono_recording(str(number), str(path), 16000, 8 * 16000), supervisions)])
        found += jsonl.decode(jsonl.as_text(table.at_speed(1).lines + table.at_speed(1.1).lines), Cut, path)
    return found


class Counting(Extractor):
    """Every hundredth sample, on a device with room for `room` seconds."""

    sampling_rate, min_samples, batch_seconds = 16000, 400, math.inf

    def __init__(self, device, room=math.inf):
        self.device, self.room, self.batches = Device(device), room, []

    def stream(self, blocks):
        yield np.concatenate(list(blocks))[::100, None]

    def batch(self, waves):
        self.batches.append(sum(map(len, waves)) / 16000)
        if self.batches[-1] > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super().batch(waves)


def run(cuts, extractor, batch_seconds):
    def store(cut, pieces):
        return Row(cut.id, key=np.concatenate(list(pieces)).tobytes().hex())

    return list(extract(cuts, extractor, store, lambda seconds: None, batch_seconds))


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
@pytest.mark.parametrize("seconds", [3, 20, 1000])
def test_batches_are_bounded_and_leave_no_trace(cuts, device, seconds):
    alone, extractor = run(cuts, Counting("cpu"), 0), Counting(device)
    assert {row.id for row in alone if row.fault} == {"4-3", "4-3_sp1.1", "7-0.5", "7-0.5_sp1.1"}
    assert run(cuts, extractor, seconds) == alone
    assert min(seconds / 2, 50) < max(extractor.batches) <= seconds


def test_running_out_of_memory_halves_the_batch_and_goes_on(cuts, capsys):
    extractor = Counting("cuda:0", room=12)
    assert run(cuts, extractor, 60) == run(cuts, Counting("cpu"), 0)
    assert "out of memory; batches now hold" in capsys.readouterr().out
    extractor.batches.clear()
    run(cuts, extractor, 60)
    assert 5 < max(extractor.batches) <= 12  # the next shard starts with what fitted


def test_a_clip_that_does_not_fit_alone_is_named(cuts):
    with pytest.raises(UserError, match=r"memory ran out on 0-3 \(5.0 s\) alone"):
        run(cuts, Counting("cuda:0", room=4.9), 60)


def test_decoding_runs_ahead_by_a_bounded_amount_and_stops_when_left(cuts, monkeypatch):
    begun = []
    monkeypatch.setattr(read_ahead, "clips", lambda group, rate: begun.append(group) or clips(group, rate))
    threads = threading.active_count()
    ahead = read_ahead.clips_ahead(cuts, 16000, threads=2, seconds=40)
    next(ahead)
    wait_for(lambda: len(begun) == 4)  # the one in use, and three of 15 s
    monkeypatch.setattr(read_ahead, "_ITEMS_A_RECORDING", 1)
    for _ in range(12):
        next(ahead)
    ahead.close()
    assert len(begun) <= 6 and threading.active_count() == threads


def test_a_failing_disk_is_an_error_and_not_a_reject(cuts, monkeypatch):
    def fail(self, count):
        raise OSError("the disk failed")

    monkeypatch.setattr("khumbu.audio.files.AudioFile.mono", fail)
    with pytest.raises(OSError, match="the disk failed"):
        run(cuts, Counting("cuda:0"), 20)
