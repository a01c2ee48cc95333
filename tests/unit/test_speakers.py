"""Clustering, naming and given turns, none of which needs a model."""

import copy

import numpy as np
import pytest

from khumbu.corpora.corpus import Segment, Voiced
from khumbu.errors import UserError
from khumbu.longform.cutting import choose
from khumbu.longform.pauses import Border
from khumbu.longform.recognition import Recognition, RecognizedWord
from khumbu.longform.segmenting import Segmenter
from khumbu.longform.tokens import Sound
from khumbu.longform.turn_taking import Timeline
from khumbu.speakers import clustering
from khumbu.speakers.clustering import Clusters, cluster
from khumbu.speakers.embedding import unit
from khumbu.speakers.grouping import Found
from khumbu.speakers.linking import linked_recordings
from khumbu.speakers.naming import _numbers
from khumbu.speakers.record import Record
from khumbu.speakers.scale import Pairs, Scale
from khumbu.speakers.turns import OVERLAP, Turn
from khumbu.speakers.voices import voices_of
from support import corpora
from support.in_process import prepare


def embeddings(voices, rng, noise=0.6, shared=0.0):
    """`shared` is a direction that all have, as with a model whose cosines are all high."""
    centres = np.random.default_rng(1).normal(size=(max(voices) + 2, 64))
    return unit((centres[voices] + shared * centres[-1] + rng.normal(0, noise, (len(voices), 64))).astype(np.float32))


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


@pytest.mark.parametrize("seed", range(12))
def test_the_voices_of_a_recording_are_found_on_any_models_scale(seed):
    rng, count = np.random.default_rng(seed), 1 + seed % 4
    tracks = np.repeat(np.arange(24), rng.integers(2, 6, 24))
    voices = tracks % count
    pieces = [Turn(200 * at, 200 * at + 150, int(track)) for at, track in enumerate(tracks)]
    vectors = embeddings(voices, rng, rng.uniform(0.3, 0.7), shared=3 * (seed % 3))
    assert same_partition([each.voice for each in voices_of(pieces, vectors).turns], voices)
    assert {each.voice for each in voices_of(pieces, vectors, 2).turns if each.voice >= 0} == {0, 1}


def test_many_voices_are_clustered_without_comparing_all_pairs(monkeypatch):
    rng, compared, distances = np.random.default_rng(0), [], Clusters.distances
    voices = rng.permutation(np.repeat(np.arange(300), 10))
    vectors = embeddings(voices, rng, 0.4)
    monkeypatch.setattr(clustering, "_BLOCK", 400)
    monkeypatch.setattr(Clusters, "distances", lambda *given: compared.append(len(given[0].sums)) or distances(*given))
    assert same_partition(cluster(Clusters.each_of(vectors), Scale(0.14, 0.86)), voices) and max(compared) <= 400


@pytest.mark.parametrize("seed", range(5))
def test_no_voice_is_renamed_as_recordings_come_and_go(seed):
    rng, record, named = np.random.default_rng(seed), Record(), {}
    voices = np.array([rng.choice(8, 2, replace=False) for _ in range(30)])
    sums = embeddings(np.repeat(voices.ravel(), 5), rng).reshape(30, 2, 5, -1).sum(2)
    for _ in range(6):
        chosen = rng.choice(30, 12, replace=False)
        items = [Found(str(at), str(at), Voiced([], []), None, counts=[5, 5]) for at in chosen]
        local = Clusters(sums[chosen].reshape(24, -1), np.full(24, 5, np.float32))
        numbers = _numbers(local, Scale(0.26, 0.74), items, record, are_apart=False).reshape(12, 2).tolist()
        assert same_partition(np.ravel(numbers), voices[chosen].ravel()) or named
        for item, own in zip(items, numbers, strict=True):
            assert named.setdefault(item.key, own) == own
        record.numbers |= named
    pairs = {pair for key, own in named.items() for pair in zip(own, voices[int(key)], strict=True)}
    assert len(pairs) == len(dict(pairs)), "no number is two voices'"


@pytest.mark.parametrize(("brief", "voices"), [(range(45, 60), 1), (range(0), 2)], ids=["single words", "sentences"])
def test_single_words_that_sound_a_little_different_are_no_voice(brief, voices):
    """Most of the last twenty clips are brief, or none is."""
    rng = np.random.default_rng(0)
    centre, shift = rng.normal(size=(2, 256))
    vectors = unit((centre + 0.55 * shift * (np.arange(60) >= 40)[:, None] + rng.normal(0, 0.5, (60, 256))).astype("f"))
    items = [Found(str(n), str(n), Voiced([], []), None, counts=[1], is_brief=n in brief) for n in range(60)]
    assert len(set(_numbers(Clusters.each_of(vectors), Scale(0.2, 0.2), items, Record(), are_apart=False))) == voices


def test_a_guest_links_recordings_and_a_host_does_not():
    guests = ["anna", "ben", "anna", "cara", "dan", "ben"]
    items = [Found(str(n), str(n), Voiced(["host", name], [9, 9]), None) for n, name in enumerate(guests)]
    assert same_partition(linked_recordings(items), guests)


def test_a_recording_that_is_all_overlap_has_no_voice():
    found = voices_of([Turn(0, 100, OVERLAP)], np.zeros((0, 0), np.float32))
    assert not len(found.clusters.counts) and found.turns[0].voice < 0 and found.pairs == Pairs([], [])


RTTM = "".join(
    f"SPEAKER talk 1 {start} {length} <NA> <NA> {name} <NA> <NA>\n"
    for start, length, name in ((0, 8, "anna"), (8, 9, "ben"), (15, 9, "anna"))
)
TABLE = "path,speaker,start,end\ntalk.wav,anna,0,8\ntalk.wav,ben,8,17\ntalk.wav,anna,15,24\n"
GIVEN = "--recipe", "longform", "--transcriber", "none", "--speakers", "given", "--min-segment", "1"


@pytest.mark.parametrize(
    "name, text",
    [("talk.rttm", RTTM), ("all.rttm", RTTM), ("talk.rttm", RTTM.replace("\n", " <NA>\n")), ("turns.csv", TABLE)],
)
def test_given_turns_part_and_name_the_segments(spoken_corpus, tmp_path, name, text):
    corpora.write_audio(tmp_path / "corpus/talk.wav", corpora.speech(spoken_corpus, 16000, 24))
    (tmp_path / "corpus" / name).write_text(text)
    found, seconds = prepare(tmp_path / "corpus", *GIVEN)["train"].values(), 0
    for each in found:
        start, end, spans = (
            each["start"],
            each["start"] + each["duration"],
            {"anna": [(0, 8), (17, 24)], "ben": [(8, 15)]},
        )
        assert any(low - 0.011 <= start and end <= high + 0.011 for low, high in spans[each["speaker"]]), each
        seconds += each["duration"]
    assert seconds > 18 and "overlapped speech" in next(tmp_path.glob("work/data/manifests/*left_out*")).read_text()


@pytest.mark.parametrize(
    "files, message",
    [
        ({"talk.rttm": RTTM.replace(" 9 ", " nine ", 1)}, "talk.rttm:2: "),
        ({"talk.rttm": RTTM.replace("ben", "<NA>")}, "names no speaker"),
        ({"talk.rttm": RTTM, "all.rttm": RTTM.replace("ben", "cara")}, "different turns"),
    ],
)
def test_faulty_turns_are_named(tmp_path, files, message):
    corpora.write_audio(tmp_path / "corpus/talk.wav", corpora.noise(16000 * 24))
    for name, text in files.items():
        (tmp_path / "corpus" / name).write_text(text)
    with pytest.raises(UserError, match=message):
        prepare(tmp_path / "corpus", *GIVEN)


@pytest.mark.parametrize(
    ("text", "changes", "pieces"),
    [("Yes,” said he", [], [(0, 3)]), ("Yes, said he", [], [(1, 3)]), ("Yes,” said he", None, [(1, 3)])],
    ids=["acted", "no quotation", "checked by a speaker model"],
)
def test_a_short_turn_is_lost_unless_it_may_be_acted(text, changes, pieces):
    times = (20, 120), (160, 300), (300, 440)
    sounds = [Sound(*span, word, place=at) for at, (span, word) in enumerate(zip(times, text.split(), strict=True))]
    borders = [Border(20, 0, 0), Border(40, 140, 140), Border(0, 300, 300), Border(20, 460, 460)]
    Timeline([Turn(20, 120, 0), Turn(160, 440, 1)], [None, None], changes, 460).apply(sounds, borders)
    assert [each[:2] for each in choose(sounds, borders, 2, 20)] == pieces


def test_withdrawing_a_segment_leaves_its_neighbours_as_they_were():
    """Fluent speech, in which Whisper's times are shifted and the marks decide where segments end."""
    rng, at, words = np.random.default_rng(0), 30, []
    for length, gap, mark in zip(
        *(rng.choice(each, 300) for each in ([20, 45], [0, 0, 0, 12, 30], ["", "", ",", "."])), strict=True
    ):
        words.append(RecognizedWord(f" word{mark}", int(at), int(at + length)))
        at += length + gap
    levels = np.full(at + 30, 40, np.uint8)
    for word in words:
        levels[word.start : word.end] = 200

    def segments(withdrawn):
        recognition = Recognition(levels.tobytes(), words=copy.deepcopy(words)).without(withdrawn)
        segmenter = Segmenter(Segment("talk", withdrawn=withdrawn), len(levels) / 100, 1, 2.5)
        return [(each.start, each.end, each.text) for each in segmenter.transcribed(recognition, "model").segments]

    before = segments([])
    assert len(before) > 30
    for gone in before:
        assert segments([gone[:2]]) == [each for each in before if each != gone]
