import random
import statistics

import pytest

from khumbu.engine.sharding import into_shards
from khumbu.manifests import Cut, Supervision, mono_recording
from khumbu.storage import shuffle
from khumbu.table.sample import spread_over_speakers

LIMIT = 100


def shards_of(weights):
    return {name: tuple(keys) for name, keys in into_shards(sorted(weights), str, weights.get, LIMIT)}


@pytest.mark.parametrize("seed", range(20))
def test_shards_are_bounded_and_a_change_stays_local(seed):
    rng = random.Random(seed)
    weights = {f"r{rng.randrange(10**9):09d}": rng.choice([1, 4, 7, 12, 12, 12, 150]) for _ in range(1500)}
    before = shards_of(weights)
    assert [key for keys in before.values() for key in keys] == sorted(weights)
    assert all(len(keys) == 1 or sum(map(weights.get, keys)) <= LIMIT for keys in before.values())

    added = shards_of(weights | {f"r{rng.randrange(10**9):09d}x": 9})
    del weights[rng.choice(sorted(weights))]
    for after in (added, shards_of(weights)):
        assert len(set(after.values()) - set(before.values())) <= 4
    assert len(before) > 200


def test_shards_are_not_needlessly_small():
    assert len(shards_of({f"r{number}": 1 for number in range(20000)})) < 2 * 20000 / LIMIT


def test_shuffling_is_the_same_in_memory_and_on_disk(tmp_path, monkeypatch):
    def shuffled(lines, seed, batch=70):
        batches = [tuple(map(list, zip(*lines[at : at + batch], strict=True))) for at in range(0, len(lines), batch)]
        return [line for block in shuffle.shuffled(batches, len(lines), seed, tmp_path) for line in block or ()]

    lines = [(f"id{number}", b"%d" % number) for number in range(5000)]
    in_memory = shuffled(lines, 1)
    assert sorted(in_memory) == sorted(line for _, line in lines)
    places = list(map(int, in_memory))
    for other in (range(5000), places[1:] + places[:1], list(map(int, shuffled(lines, 2)))):
        assert abs(statistics.correlation(places, other)) < 0.05
    monkeypatch.setattr(shuffle, "_HELD_BYTES", 3000)
    monkeypatch.setattr(shuffle, "_LINES_A_BUCKET", 300)
    assert shuffled(lines[::-1], 1, batch=33) == in_memory
    assert not list(tmp_path.iterdir())


def test_the_sample_is_seeded_and_spread_over_speakers():
    def cut(speaker, number):
        name = f"{speaker}-{number}"
        supervision = Supervision(id=name, recording_id=name, start=0, duration=1, channel=0, speaker=speaker)
        recording = mono_recording(name, name, 16000, 16000)
        return Cut(id=name, start=0, duration=1, channel=0, supervisions=[supervision], recording=recording)

    cuts = [cut("talkative", number) for number in range(4000)] + [cut(f"s{n // 3}", n) for n in range(27)]
    sample = spread_over_speakers(cuts, 20, seed=0)
    speakers = [cut.supervisions[0].speaker for cut in sample]
    assert {speakers.count(speaker) for speaker in speakers} == {2}
    assert spread_over_speakers(random.Random(0).sample(cuts, len(cuts)), 20, seed=0) == sample
    assert spread_over_speakers(cuts, 20, seed=1) != sample
