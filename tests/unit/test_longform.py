"""Finding a text in made-up posteriors, of which the truth is known."""

import itertools
import random
import string

import msgspec
import numpy as np
import pytest
import torch

from khumbu.corpora.corpus import Segment
from khumbu.kernels.trellis import GAP, OUTSIDE, cheapest_path
from khumbu.longform.ctc_recognizer import windows_of
from khumbu.longform.cutting import choose
from khumbu.longform.matching import Matcher
from khumbu.longform.pauses import Border, settle_borders
from khumbu.longform.recognition import CHOICES, MOST_COST, Recognition, RecognizedWord, packed_costs
from khumbu.longform.script import Alphabet, Script
from khumbu.longform.segmenting import Segmenter
from khumbu.longform.tokens import Sound, words_of
from khumbu.longform.whisper_recognizer import _within_speech
from khumbu.text.languages import language_named
from khumbu.timed_text.cues import Cue

LOUD, QUIET = 200, 80


def sentences(seed, count):
    draw = random.Random(seed)

    def word():
        return "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 8)))

    return [" ".join(word() for _ in range(draw.randint(7, 14))).capitalize() + "." for _ in range(count)]


def spoken(lines, by_whisper=False):
    """What a flawless model hears, and each word's text, start and end in seconds."""
    best, levels, words = [0] * 25, [QUIET] * 50, []
    for line in lines:
        for word in line.split():
            start = len(levels)
            for letter in filter(str.isalpha, word.lower()):
                best, levels = [*best, 0, ord(letter), 0], levels + [LOUD] * 6
            words.append(RecognizedWord(f" {word}", start, len(levels), language="en"))
        best, levels = best + [0] * 25, levels + [QUIET] * 50
    letters, costs = np.zeros((len(best), CHOICES), np.uint32), np.full((len(best), CHOICES), MOST_COST)
    letters[:, 1], costs[np.arange(len(best)), np.sign(best)] = best, 0
    early = [msgspec.structs.replace(word) for word in words]  # as Whisper is, between words
    for before, word in itertools.pairwise(early):
        if before.end == word.start:
            before.end = word.start = word.start - 9
    heard = (
        Recognition(bytes(levels), words=early)
        if by_whisper
        else Recognition(bytes(levels), letters.tobytes(), packed_costs(costs))
    )
    return heard, [(word.text.strip(), word.start / 100, word.end / 100) for word in words]


def found(heard, text, least=2, most=20, language="en", letters=string.ascii_lowercase):
    cues = [Cue(0, None, text)] if isinstance(text, str) else text
    matcher = Matcher(Script(cues, language_named(language), Alphabet(letters)))
    return Segmenter(Segment("talk"), len(heard.levels) / 100, least, most).with_text(heard, matcher, "talk.txt")


def said(outcome):
    return " ".join(segment.text for segment in outcome.segments)


def assert_covered(outcome, seconds):
    spans = sorted(
        (each.start, each.end) for each in (*outcome.segments, *outcome.left_out) if getattr(each, "kind", "") != "text"
    )
    assert [0, *(end for _, end in spans)] == [*(start for start, _ in spans), seconds]


@pytest.mark.parametrize("seed", range(5))
def test_without_leaving_the_text_the_trellis_gives_torchs_best_path(seed):
    draw = np.random.default_rng(seed)
    table, target = draw.uniform(0, 5, (40, 6)).astype(np.float32), draw.integers(1, 6, 12)
    is_last, never = np.array([True, *[False] * 11, True]), np.full(13, np.inf, np.float32)
    table[:, 0] += 0.5
    table[20, 0] = 1e4  # so that it cannot stay before or after the text throughout
    letters = np.r_[GAP, target]
    path = cheapest_path(table, np.full(40, 1e4, np.float32), letters, never, is_last, 0.0)
    assert OUTSIDE not in path
    cost = table[np.arange(40), np.where(path % 2, 0, letters[path // 2])].sum()
    sharp = -1e4 * torch.tensor(table, dtype=torch.float64)[:, None]  # the sum over all paths is then the best one's
    assert cost == pytest.approx(
        torch.ctc_loss(sharp, torch.tensor(target)[None], [40], [12], 0, 2).item() / 1e4, abs=0.01
    )


@pytest.mark.parametrize(("seed", "by_whisper"), list(itertools.product(range(3), (False, True))))
def test_neither_surplus_text_nor_surplus_speech_spoils_its_neighbours(seed, by_whisper):
    book, asides, draw = sentences(seed, 400), sentences(seed + 100, 3), random.Random(seed)
    read = [line for line in book[200:240] if draw.random() < 0.8]
    read = [*read[:20], read[19], *book[30:33], *read[20:]]  # a line twice, and a passage from earlier on
    heard, words = spoken([asides[0], *read[:9], *asides[1:], *read[9:]], by_whisper)
    outcome = found(heard, "\n".join(book), most=8)
    assert said(outcome) == " ".join(read)
    assert_covered(outcome, len(heard.levels) / 100)
    for segment in outcome.segments:
        inside = [word for word in words if segment.start < word[1] < segment.end]
        assert 2 <= segment.end - segment.start <= 8 and segment.custom["confidence"] > 0.99
        for (text, start, length, _), word in zip(segment.alignment["word"], inside, strict=True):
            assert (text, start, start + length) == (
                word[0].rstrip("."),
                pytest.approx(word[1], abs=0.045),
                pytest.approx(word[2], abs=0.045),
            )
    unread = sum(each.words for each in outcome.left_out)
    assert unread == sum(len(line.split()) for line in book if line not in read)
    assert sum(each.why == "sound that is not in the text" for each in outcome.left_out) == 2


def test_the_first_word_of_the_next_sentence_is_not_found_in_other_sound():
    lines = sentences(0, 20)
    lines[10] = f"The {lines[10].lower()}"
    heard, _ = spoken([*lines[:10], "The", *sentences(1, 1), *lines[11:]])
    assert said(found(heard, " ".join(lines))) == " ".join(lines[:10] + lines[11:])


def test_another_recordings_text_is_a_fault():
    for text in ("\n".join(sentences(1, 300)), sentences(1, 1)[0], "* * *", "Привет всем"):
        assert "talk.txt is not heard" in found(spoken(sentences(0, 20))[0], text).fault


def test_an_edit_changes_no_other_segment():
    lines = sentences(0, 30)
    before, after = (
        found(spoken(lines)[0], text).segments for text in (" ".join(lines), " ".join(lines).replace(lines[9], "Gone."))
    )
    assert [each for each in before if each.text != lines[9]] == after


def test_digits_abbreviations_labels_and_accents_are_matched_as_spoken():
    written = (
        "Q: In 1974 Mr. Brontë paid $3 million for 21 horses.[12]\nA: Room 402 is _quite_ [laughs] large enough for us."
    )
    heard, _ = spoken(
        [
            "in nineteen seventy four mister bronte paid three million dollars for twenty one horses",
            "room four zero two is quite large enough for us",
        ]
    )
    first, second = found(heard, written).segments
    assert first.text == "In 1974 Mr. Brontë paid $3 million for 21 horses."
    assert first.custom["normalized_text"].startswith(
        "In nineteen seventy four Mister Brontë paid three million dollars for"
    )
    assert [(word[0], round(word[2], 1)) for word in first.alignment["word"][1:3]] == [("1974", 1.1), ("Mr", 0.4)]
    assert second.text == "Room 402 is quite large enough for us."


def test_a_script_without_spaces():
    draw = random.Random(0)
    lines = ["".join(chr(0x4E00 + draw.randrange(900)) for _ in range(40)) + "。" for _ in range(200)]
    assert said(found(spoken(lines[90:95])[0], "".join(lines), language="zh", letters="")).replace(" ", "") == "".join(
        lines[90:95]
    )
    assert words_of("“Well—no,” 5 % « Oui ! » 用iPhone，2个。") == [
        "“Well—",
        "no,”",
        "5 %",
        "« Oui ! »",
        "用",
        "iPhone，",
        "2",
        "个。",
    ]


def test_wrong_times_are_only_hints_and_a_segment_has_one_speaker():
    lines = sentences(0, 200)
    cues = [Cue(900 + 3 * n, 902 + 3 * n, line, n, "ab"[n // 2 % 2]) for n, line in enumerate(lines)]
    outcome = found(spoken(lines[:12])[0], cues, least=5)
    speakers = {cue.text: cue.speaker for cue in cues}
    assert len(outcome.segments) > 4
    assert all({speakers[line] for line in lines if line in each.text} == {each.speaker} for each in outcome.segments)


def test_fluent_speech_is_never_cut_beside_a_word_that_was_hardly_heard():
    sounds = [Sound(50 * n, 50 * n + 50, "word", weight=4, cost=20 * (n == 7), place=n) for n in range(8)]
    borders = [Border(50 * (n in (0, 8)), 50 * n, 50 * n) for n in range(9)]
    assert [(piece.first, piece.end) for piece in choose(sounds, borders, 2, 20)] == [(0, 8)]
    sounds[7].cost = 40  # the whole is now too poor
    assert [(piece.first, piece.end) for piece in choose(sounds, borders, 2, 20)] == [(0, 6)]


def test_what_a_transcriber_doubts_is_left_out():
    heard, _ = spoken(lines := sentences(0, 4), by_whisper=True)
    first, second = len(lines[0].split()), len(" ".join(lines[:2]).split())
    for word in heard.words[first:second]:
        word.probability = 0.05
    heard.words[-len(lines[3].split()) :] = [
        RecognizedWord("", heard.words[-len(lines[3].split())].start, heard.words[-1].end, fault="a loop")
    ]
    outcome = Segmenter(Segment("talk"), seconds := len(heard.levels) / 100, 2, 20).transcribed(heard, "whisper")
    assert said(outcome) == f"{lines[0]} {lines[2]}" and {"low confidence", "a loop"} <= {
        each.why for each in outcome.left_out
    }
    assert_covered(outcome, seconds)


@pytest.mark.parametrize("seed", range(20))
def test_windows_hold_every_sound_once_and_overlap_only_outside_pauses(seed):
    draw = np.random.default_rng(seed)
    near, far, pause = 100, 65, 45  # a distant speaker is far under a near one
    kinds = draw.choice([near, far, pause], count := draw.integers(1, 30))
    levels = np.repeat(kinds, 2 * draw.integers(1, 600, count))
    windows = list(windows_of((levels + draw.uniform(0, 3, len(levels))).astype(np.float32)))
    own = np.concatenate([window.frames[window.own] for window in windows])
    by_frame = levels[::2]
    assert (np.diff(own) > 0).all() and set(np.flatnonzero(by_frame == near)) <= set(own)
    assert max(len(window.frames) for window in windows) < 500
    for window in windows[1:]:
        first = window.frames[window.own.start]
        assert window.own.start or by_frame[first] < near


def test_windows_leave_out_silence_and_keep_a_distant_speaker():
    levels = np.repeat(np.float32([100, 45, 65, 45, 100]), [300, 100, 100, 100, 300])
    own = {frame for window in windows_of(levels) for frame in window.frames[window.own]}
    assert set(range(200, 250)) <= own and not own & {*range(160, 190), *range(260, 290)}
    assert not list(windows_of(np.zeros(1000, np.float32)))


@pytest.mark.parametrize("has_text", [False, True])
def test_speech_that_whisper_skips_is_in_no_segment(has_text):
    heard, truth = spoken(lines := sentences(1, 4), by_whisper=True)
    first = len(lines[0].split())
    heard.words[first : first + 6] = [
        RecognizedWord(" In", heard.words[first].start, heard.words[first + 5].end, 0.9, "", "en")
    ]
    if has_text:
        outcome = found(heard, "".join(word.text for word in heard.words), letters="")
    else:
        outcome = Segmenter(Segment("talk"), len(heard.levels) / 100, 2, 20).transcribed(heard, "whisper")
    assert all(lines[n] in said(outcome) for n in (0, 2, 3))
    assert not any(each.start < truth[first + 4][2] and each.end > truth[first + 1][1] for each in outcome.segments)


@pytest.mark.parametrize("by_whisper", [False, True])
@pytest.mark.parametrize("order", [1, -1], ids=["traditional text", "simplified text"])
def test_chinese_is_heard_in_either_form_of_its_characters(by_whisper, order):
    heard, written = [
        "这个问题我们还没有讨论过请让专家来说说对发展经济的观点。",
        "這個問題我們還沒有討論過請讓專家來說說對發展經濟的觀點。",
    ][::order]
    letters = "" if by_whisper else heard
    outcome = found(spoken([heard], by_whisper)[0], written, least=1, language="zh", letters=letters)
    assert said(outcome) == written and outcome.segments[0].custom["confidence"] > 0.95


def test_a_word_starts_where_the_sound_changes():
    """The marks lie 12 ticks apart, and the level steps somewhere between them."""
    for step in (103, 109):
        decibels = np.r_[np.full(50, 20), np.full(step - 50, 100), np.full(200 - step, 80), np.full(50, 20)].astype("f")
        assert abs(settle_borders([Sound(52, 100), Sound(112, 198)], decibels, True)[1].onset - step) <= 1


@pytest.mark.parametrize("by_whisper", [False, True])
def test_a_word_that_the_reader_changed_is_in_no_segment(by_whisper):
    lines = sentences(2, 5)
    written = " ".join(lines).replace(f" {lines[2].split()[3]} ", " qqqq ")
    outcome = found(spoken(lines, by_whisper)[0], written, letters="" if by_whisper else string.ascii_lowercase)
    assert "qqqq" not in said(outcome) and all(lines[n] in said(outcome) for n in (0, 1, 3, 4))


def test_the_first_word_after_a_pause_is_not_given_to_the_speech_before_it():
    """With the times that large-v3-turbo gives: `The` takes the end of `state.`, and all of the pause."""
    words = [RecognizedWord(" state.", 40, 55), RecognizedWord(" The", 55, 131), RecognizedWord(" child", 131, 170)]
    placed = _within_speech(words, [(30, 100), (125, 180)])
    assert [(word.start, word.end) for word in placed] == [(30, 100), (125, 131), (131, 180)]
