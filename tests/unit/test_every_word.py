"""Each word of timed text ends in a segment over its own audio, or in the list of what is not used."""

import json
import random
import re
import shutil
import subprocess
from collections import Counter

import numpy as np
import pysubs2
import pytest
import webvtt

from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.longform import LongformCorpus
from khumbu.corpora.options import Earlier, ReadingOptions
from khumbu.corpora.withdrawn import Withdrawn
from khumbu.errors import UserError
from support.corpora import noise, write_audio
from support.in_process import prepare, rejects, samples_of
from support.timed_text import ass, ctm, srt, stm, textgrid, vtt, whisper_json, words_of


@pytest.fixture
def read(tmp_path):
    """(start, end, text) of what is kept. `read.speakers` and `read.listed` tell the rest."""
    write_audio(tmp_path / "talk.wav", noise(8000))

    def read(files, kind=CustomCorpus, **options):
        for path in set(tmp_path.iterdir()) - {tmp_path / "talk.wav"}:
            path.unlink()
        for name, text in files.items():
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        corpus = kind(
            ReadingOptions(corpus_dir=tmp_path, **options),
            Earlier(*[tmp_path / ".none"] * 3, lambda: None, Withdrawn()),
        )
        read.segments = [s for entry in corpus.entries("") for s in entry.segments if not s.dropped and not s.fault]
        read.speakers, read.listed = [each.speaker for each in read.segments], list(corpus.not_used())
        read.left_out = " ".join(text for *_, text in read.listed)
        return [(each.start, each.end, each.text) for each in read.segments]

    return read


def test_a_rolling_line_with_two_inline_times(read):
    first, second = "good<00:00:01.000><c> morning</c>", "thank<00:00:04.000><c> you</c><00:00:05.000><c> all</c>"
    cues = [(0.5, 2.99, f" \n{first}"), (2.99, 3, "good morning\n "), (3, 5.99, f"good morning\n{second}")]
    found = read({"talk.en.vtt": vtt([*cues, (5.99, 6, "thank you all\n ")])})
    assert found == [(0.5, 2.99, "good morning"), (3, 5.99, "thank you all")]


def test_captions_that_roll_through_three_lines_or_grow(read):
    lines = ["ONE FINE DAY", "WE WENT OUT", "INTO THE SUN", "AND CAME BACK"]
    rolling = [(2 * n, 2 * n + 2, "\n".join(lines[max(0, n - 2) : n + 1])) for n in range(4)]
    assert read({"talk.srt": srt(rolling)}) == [(2 * n, 2 * n + 2, line) for n, line in enumerate(lines)]
    growing = [(n, n + 1, text) for n, text in enumerate(["One", "One fine", "One fine day", "We", "We went"])]
    assert read({"talk.srt": srt(growing)}) == [(0, 3, "One fine day"), (3, 5, "We went")]


LINES = ["so this is where", "we left off last", "week and now we"]


@pytest.mark.parametrize(
    "files",
    [
        {"talk.srt": srt([(2 * n, min(6, 2 * n + 4), line) for n, line in enumerate(LINES)])},
        {
            "talk.json": json.dumps(
                [{"text": t, "start": 2 * n, "duration": min(4, 6 - 2 * n)} for n, t in enumerate(LINES)]
            )
        },
        {
            "talk.json": json.dumps(
                {
                    "fragments": [
                        {"begin": f"{2 * n}.000", "end": f"{2 * n + 2}.000", "id": f"f{n}", "lines": [t]}
                        for n, t in enumerate(LINES)
                    ]
                }
            )
        },
        {
            "talk.vtt": "WEBVTT\n\n"
            + "".join(f"0:0:{2 * n}.0 --> 0:0:{2 * n + 2}.0\n{t}\n\n" for n, t in enumerate(LINES))
        },
        {
            "talk.srt": "".join(
                f"{n + 1}\n\n00:00:0{2 * n} --> 00:00:0{2 * n + 2},000\n\n{t}\n\n\n" for n, t in enumerate(LINES)
            )
        },
        {"talk.srt": srt([(2 * n, 2 * n + 2, part) for n, t in enumerate(LINES) for part in t.split(" ", 1)])},
        {
            "talk.ssa": "[V4 Styles]\nFormat: Name, Bold\nStyle: A,0\n[Events]\nFormat: End, Start, Text\n"
            + "".join(f"Dialogue: 0:00:0{2 * n + 2}.00,0:00:0{2 * n}.00,{t}\n" for n, t in enumerate(LINES))
        },
    ],
    ids=["lingering", "durations", "aeneas", "Teams", "no fraction, doubled line ends", "same times", "own columns"],
)
def test_ordinary_files(read, files):
    assert read(files) == [(2 * n, 2 * n + 2, line) for n, line in enumerate(LINES)]


@pytest.mark.parametrize("mark", ['<font color="#00ff00">{}</font>', "<u>{}</u>", "{}"])
def test_a_sentence_that_is_shown_again_for_each_word(read, mark):
    words = ["Good", "morning", "everyone."]
    texts = [" ".join(mark.format(word) if word is own else word for word in words) for own in words]
    found = read({"talk.srt": srt([(n / 2, n / 2 + 0.5, text) for n, text in enumerate([*texts, "Bye."])])})
    assert found == [(0, 1.5, "Good morning everyone."), (1.5, 2, "Bye.")]


def test_what_is_really_said_twice_stays_twice(read):
    marked = [(n / 2, n / 2 + 0.5, text) for n, text in enumerate(["<u>Thank</u> you.", "Thank <u>you.</u>"] * 2)]
    twice = [(0, 1, "Thank you."), (1, 2, "Thank you.")]
    assert read({"talk.srt": srt(marked)}) == twice == read({"talk.srt": srt(twice)})


@pytest.mark.parametrize("form", [srt, vtt, ass])
@pytest.mark.parametrize(
    "text",
    [
        "THE WHOLE\nREGION LAST NIGHT.",
        "NOTE THAT IT RAINED.",
        "And it closed in\n1999",
        "Count to\n3",
        "I did *not* say that.",
        "We went (all three of us) home.",
        "(I think) it was Tuesday.",
        "The World Health Organization (WHO) agreed.",
        "He said: go home.",
        "If a < b and b > c, go --> there.",
    ],
)
def test_words_that_look_like_syntax_stay(read, form, text):
    found = read({f"talk.{form.__name__}": form([(0, 2, "Hello."), (2, 5, text)]).rstrip()})
    assert found == [(0, 2, "Hello."), (2, 5, " ".join(text.split()))]


def test_sounds_are_listed_and_doubtful_segments_left_out(read):
    texts = ["(laughs) Yes.", "[door creaks]", "It was [inaudible] today.", "We [all of us] went.", "♪ la la ♪ Hi."]
    assert read({"talk.srt": srt([(2 * n, 2 * n + 2, text) for n, text in enumerate(texts)])}) == [(0, 2, "Yes.")]
    assert all(
        words in read.left_out for words in ("laughs", "door creaks", "It was today", "all of us", "la la", "Hi.")
    )
    assert ("talk.srt:6", "descriptions of sounds", "[door creaks]") in read.listed


def test_zooms_names(read):
    cues = [(0, 2, "Mira Holt: Good morning."), (2, 4, "ben's iPhone: Note: hi."), (4, 6, "Mira Holt: Thanks")]
    assert [text for *_, text in read({"talk.vtt": vtt(cues)})] == ["Good morning.", "Note: hi.", "Thanks"]
    assert read.speakers == ["Mira Holt", "ben's iPhone", "Mira Holt"]
    steps = [(0, 2, "Step one: mix."), (2, 4, "Step two: bake.")]
    assert read({"talk.vtt": vtt(steps)}) == steps


def test_text_that_cannot_fit_its_time(read):
    cues = [(0, 2, "One."), (2, 4, "Two."), (4, 4.01, "A whole sentence."), (5, 6, "Four."), (6, 7, "Five.")]
    with pytest.raises(
        UserError, match=r"talk.srt:10: 'A whole sentence.' cannot be said in 0.01 s.*--drop-unfit-cues"
    ):
        read({"talk.srt": srt(cues)})
    assert read({"talk.srt": srt(cues)}, drop_unfit_cues=True) == [cues[0], cues[-1]] and "Two." in read.left_out
    read({"talk.srt": srt(cues)}, LongformCorpus)
    assert len(read.segments[0].cues) == 5
    both = [(2 * n, 2 * n + 2, text) for n in range(3) for text in (f"Good day {n}", f"你好{n}")]
    with pytest.raises(UserError, match=r"talk.srt:6: .*as a translation"):
        read({"talk.srt": srt(both)})


def test_segments_that_hold_anothers_speech_are_left_out(read):
    lines = (
        "talk 1 a 0 3 one two\ntalk 1 b 2 5 three four\ntalk 1 a 4.9 7 five\ntalk 1 a 8 12 six\ntalk 1 b 9 9.25 hm\n"
    )
    assert read({"talk.stm": lines}) == [(4.9, 7, "five")] and read.left_out == "one two three four six hm"


TURNS = {"Jon": [(0, 2, "Good morning.")], "Sylvia": [(2, 4, "Hello there.")], "Mr Stone": [(4, 6, "Sit down.")]}


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"tonicVowel": [(0.5, 0.7, "T"), (2.5, 2.7, "T")]},
        {"breaths": [(6.5, 6.7, "B")]},
        {"misc": [(6.5, 6.7, "breath"), (7, 7.5, "lip smack")]},
        {"mood": [(0, 2, "happy"), (2, 4, "sad")]},
        {"translation": [(0, 2, "Guten Morgen.")]},
        {"Jon - phones": [(0, 1, "G"), (1, 2, "UH1")]},
    ],
    ids=lambda more: "".join(more),
)
def test_tiers_of_speakers_and_of_labels(read, more):
    assert read({"talk.TextGrid": textgrid(more | TURNS)}) == [cue for cues in TURNS.values() for cue in cues]
    assert read.speakers == list(TURNS) and all(name in read.left_out for name in more)


def test_single_words_in_pauses_are_a_speakers_only_under_a_name(read):
    words = [(6.5, 7, "short"), (8, 9, "long")]
    with pytest.raises(UserError, match=r"talk.TextGrid:\d+: the tier 'gaps' has single words"):
        read({"talk.TextGrid": textgrid(TURNS | {"gaps": words})})
    for name in ("Ann", "speaker 2", "child text"):
        assert read({"talk.TextGrid": textgrid(TURNS | {name: words})})[-2:] == words
    assert read({"talk.TextGrid": textgrid(TURNS | {"gap notes": words})})[-1] not in words


def test_whisper_cpps_tokens_become_words_and_utterances(read):
    def file(*segments):
        items = [{"offsets": {"from": a, "to": b}, "text": text} for a, b, text in segments]
        return {"talk.json": json.dumps({"transcription": items})}

    tokens = [
        (0, 0, ""),
        (0, 300, " Un"),
        (300, 700, "believ"),
        (700, 900, "able"),
        (900, 900, ","),
        (900, 1400, " Jon"),
    ]
    assert read(file(*tokens, (3000, 3400, " Yes"), (3400, 3500, "."))) == [
        (0, 1.4, "Unbelievable, Jon"),
        (3, 3.5, "Yes."),
    ]
    assert [word for word, *_ in read.segments[0].alignment["word"]] == ["Unbelievable,", "Jon"]
    lines = [(0, 2000, " It was quite unbeliev"), (2000, 4000, "able to us all."), (4000, 6000, " And so it was.")]
    assert read(file(*lines)) == [(0, 4, "It was quite unbelievable to us all."), (4, 6, "And so it was.")]


def test_tiers_of_words(read):
    words = [(6.25e-05, 0.5, "we"), (0.5, 1, "met"), (1, 1.5, "<unk>"), (1.5, 2, "today"), (2, 3, "<p:>")]
    tiers = {"ORT-MAU": words, "KAN-MAU": [(a, b, "w i:") for a, b, _ in words], "MAU": [(0, 0.2, "w")]}
    assert read({"talk.TextGrid": textgrid(tiers)}) == [(6.25e-05, 1, "we met"), (1.5, 2, "today")]
    assert read.speakers == [None, None] and "<unk>" in read.left_out
    read({"talk.TextGrid": textgrid({"w": words_of(TURNS["Jon"]), "Jon": TURNS["Jon"]})})
    assert [word for word, *_ in read.segments[0].alignment["word"]] == ["Good", "morning."]
    with pytest.raises(UserError, match=r"talk.TextGrid:\d+: the tiers .* on the same audio"):
        read({"talk.TextGrid": textgrid({"English": TURNS["Jon"], "German": [(0, 2, "Guten Morgen.")]})})


def test_nists_marks(read):
    assert read({"talk.stm": "talk 1 a 0 2 (uh) { a / an / @ } apple(2) { @ / ok }"}) == [(0, 2, "uh a apple")]
    rows = ["0 .5 !SIL", ".5 .5 we", "* * <ALT_BEGIN>", "1 .5 met", "* * <ALT>", "1 .5 meet", "* * <ALT_END>"]
    assert read({"talk.ctm": "".join(f"talk 1 {row}\n" for row in rows)}) == [(0.5, 1.5, "we met")]
    assert read.listed == [("talk.ctm:6", "alternatives to a word", "meet")]
    read({"all.stm": "talk 1 a 0 2 here\ngone 1 a 0 2 nowhere"})
    assert read.listed == [("all.stm:2", "text of recordings that are missing", "nowhere")]


def test_damaged_bytes_matter_only_in_what_is_used(read):
    def whisper_cpp(text):
        segment = b'{"offsets": {"from": 0, "to": 2000},\n"text": "%b",\n"tokens": [{"text": "\xe4\xbd"}]}' % text
        return {"talk.json": b'{"transcription": [\n%b]}' % segment}

    assert read(whisper_cpp("你好".encode())) == [(0, 2, "你好")]
    with pytest.raises(UserError, match=r"talk.json:3: .*--text-encoding"):
        read(whisper_cpp(b"\xe4\xbd"))


def test_whispers_five_files(read):
    cues = [(0, 35, "Good morning. [Music]"), (35, 70, "Thank you.")]
    files = {"talk.srt": srt(cues), "talk.vtt": vtt(cues), "talk.json": whisper_json(cues)}
    files |= {"talk.txt": "\n".join(text for *_, text in cues), "talk.tsv": "start\tend\ttext\n0\t35000\tGood morning."}
    assert read(files) == [(0, 35, "Good morning."), (35, 70, "Thank you.")]
    assert {source for source, *_ in read.listed} == {*files, "talk.vtt:3"} - {"talk.vtt"}
    files["talk.srt"] = files["talk.srt"].replace("Thank you", "Thanks")
    with pytest.raises(
        UserError, match=r"talk.vtt and talk.srt give one recording different words.*--transcript-ending"
    ):
        read(files)
    assert read(files, transcript_ending="srt")[1] == (35, 70, "Thanks.")


def test_a_clip_stays_whole_beside_its_alignment(read):
    grid = textgrid({"words": [(0.2, 0.5, "in"), (1.0, 1.5, "nineteen"), (1.5, 2, "ten"), (2, 2.5, "already")]})
    assert read({"talk.lab": "In 1910 already.", "talk.TextGrid": grid}) == [(0, None, "In 1910 already.")]


def test_a_translation_is_no_transcript(read):
    with pytest.raises(UserError, match=r"talk.fr.vtt is in another language than --language"):
        read({"talk.fr.vtt": vtt([(0, 2, "Bonjour.")])}, language="en")
    read({"talk.fr.vtt": vtt([(0, 2, "Bonjour.")])}, LongformCorpus, language="en")
    assert not read.segments[0].cues and read.listed[0][0] == "talk.fr.vtt"
    assert read({"talk.new.vtt": vtt([(0, 2, "Hello.")])}, language="en") == [(0, 2, "Hello.")]


@pytest.mark.parametrize("unit", ["{", "<", "(", "[", "<v ", "1:", "-->", '"', " ", "a: ", "&", "{\\"])
def test_reading_is_linear(read, unit):
    """A quadratic pattern would take minutes."""
    for name, form in (("srt", srt), ("ass", ass), ("stm", stm), ("TextGrid", lambda cues: textgrid({"a": cues}))):
        read({f"talk.{name}": form([(0, 99999, "Hi " + unit * (400_000 if unit == "{" else 20_000))])})
        assert "Hi" in read.left_out + "".join(each.text for each in read.segments) + str(read.speakers)


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)


needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
PICTURE = "-f", "lavfi", "-i", "color=s=32x32:d=5:r=5"


@needs_ffmpeg
@pytest.mark.parametrize(("name", "codec"), [("film.mkv", "flac"), ("film.mp4", "alac"), ("film.m2ts", "pcm_bluray")])
def test_a_video_keeps_its_clock(tmp_path, name, codec):
    sound = write_audio(tmp_path / "sound.wav", np.r_[np.zeros(48000), noise(48000), np.zeros(48000)], 48000)
    (corpus := tmp_path / "corpus").mkdir()
    ffmpeg(*PICTURE, "-itsoffset", 2, "-i", sound, "-c:v", "mpeg2video", "-c:a", codec, corpus / name)
    (corpus / "film.srt").write_text(srt([(1, 2.9, "Before."), (3.1, 3.9, "Noise.")]))
    found = prepare(corpus, "--dev-fraction", "0")["train"].values()
    assert {each["text"]: np.mean(samples_of(each) != 0) > 0.5 for each in found} == {"Before.": False, "Noise.": True}


@needs_ffmpeg
def test_the_track_in_the_texts_language_is_taken(tmp_path):
    german, english = (write_audio(tmp_path / f"{seconds}.wav", noise(16000 * seconds)) for seconds in (2, 3))
    (corpus := tmp_path / "corpus").mkdir()
    tags = "-metadata:s:a:0", "language=ger", "-metadata:s:a:1", "language=eng", "-disposition:a:0", "default"
    ffmpeg("-i", german, "-i", english, "-map", 0, "-map", 1, *tags, "-c:a", "flac", corpus / "film.mkv")

    def seconds(*options):
        found = prepare(corpus, "--dev-fraction", "0", "--max-reject-rate", "1", *options)["train"]
        return [each["recording"]["duration"] for each in found.values()]

    (corpus / "film.en.srt").write_text(srt([(0, 1, "Hello.")]))
    assert seconds() == [3] == seconds("--language", "en")
    (corpus / "film.en.srt").rename(corpus / "film.srt")
    assert seconds("--language", "de") == [2]
    with pytest.raises(UserError):
        seconds("--language", "fr", "--max-reject-rate", "0")
    assert "its audio is in de and en, and not in fr" in "".join(rejects(tmp_path / "work").values())


PLAIN = ["NOTE", "REGION", "STYLE", "1999", "2", "café", "今天", "it's", "well,", "done.", "word", "R&D", "50%"]
ODD = ["*not*", "(quietly)", "(all of us)", "[music]", "[inaudible]", "<unk>", "ANNA:", "-", '"so"', "♪", "(laughs)"]
FORMS = {"srt": srt, "vtt": vtt, "ass": ass, "stm": stm, "ctm": ctm, "json": whisper_json}
FORMS["TextGrid"] = lambda cues: textgrid({"Anna": cues})


@pytest.mark.parametrize("form", FORMS)
def test_every_word_of_random_timed_text_is_kept_over_its_time_or_listed(read, form):
    def counted(text):
        return Counter(re.findall(r"[^\W_]+", text))

    for seed in range(150):
        draw, cues, at = random.Random(seed), [], 0
        for number in range(draw.randint(1, 6)):
            words = [f"w{number}", *draw.choices(PLAIN + ODD * (seed % 2), k=draw.randint(0, 6))]
            draw.shuffle(words)
            start, at = at + draw.choice([0, 1]) if form != "ctm" else at + 1, at + 5
            cues.append((start, at, "".join(word + draw.choice("   \n") for word in words).strip()))
        found = read({f"talk.{form}": FORMS[form](cues)})
        kept = " ".join(text for *_, text in found)
        names = " ".join(filter(None, read.speakers))
        assert not counted(" ".join(text for *_, text in cues)).keys() - counted(f"{kept} {names} {read.left_out}"), (
            seed
        )
        assert "words that are in no segment" not in [why for _, why, _ in read.listed] or "ANNA" in read.left_out, seed
        for start, end, text in found:
            own = " ".join(said for a, b, said in cues if a - 0.001 <= start and end <= b + 0.001)
            assert counted(text) <= counted(own), seed
        if not seed % 2:
            assert found == [
                (pytest.approx(a), pytest.approx(b, abs=1e-3), " ".join(text.split())) for a, b, text in cues
            ], seed


def test_subtitles_that_libraries_write(read):
    cues = [(0.5, 2.0, "Good morning,\nall."), (2.5, 3661.25, "Thank you.")]
    expected, file = [(a, b, " ".join(text.split())) for a, b, text in cues], pysubs2.SSAFile()
    file.events = [
        pysubs2.SSAEvent(int(1000 * a), int(1000 * b), r"{\i1}" + t.replace("\n", r"\N")) for a, b, t in cues
    ]
    for form in ("srt", "vtt", "ass", "ssa"):
        assert read({f"talk.{form}": file.to_string(form)}) == expected
    assert read({"talk.vtt": webvtt.from_string(vtt(cues)).content}) == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["(speaker 0) Hello.", "(speaker 1) Hi."], [("speaker 0", "Hello."), ("speaker 1", "Hi.")]),
        (["Dana Smith, she/her: Hello.", "Bo Li: Hi."], [("Dana Smith, she/her", "Hello."), ("Bo Li", "Hi.")]),
        (
            ["Bo Li: One.", "Two.", "Bo Li: Three.", "Al Ng: Four."],
            [("Bo Li", "One."), (None, "Two."), ("Bo Li", "Three."), ("Al Ng", "Four.")],
        ),
        (["JOHN (on TV): Hello.", "Yes.", "McCOY: Hi."], [("JOHN", "Hello."), (None, "Yes."), ("McCOY", "Hi.")]),
        (
            ["JOHN: HELLO.", "HE SAID: GO. >> NO.", "YES.", ">> Reporter: HI."],
            [("JOHN", "HELLO."), (None, "HE SAID: GO. NO."), (None, "YES."), ("Reporter", "HI.")],
        ),
        (["Hello. MARY: Hi."], [(None, "Hello. Hi.")]),
        (["张三：你好。", "李四：再见。"], [("张三", "你好。"), ("李四", "再见。")]),
        (
            ["He works for the\nFBI: an agency.", "WARNING: hot."],
            [(None, "He works for the FBI: an agency."), (None, "WARNING: hot.")],
        ),
        (["I love you."] * 3, [(None, "I love you.")] * 3),
        (["<i>Come here.</i>", "Come here."], [(None, "Come here.")] * 2),
        (["<u>今天</u>天气", "今天<u>天气</u>"], [(None, "今天天气")]),
        (
            ["Do (phone rings) wait.", "(in French) oui.", "(the old man walks slowly up the stairs)"],
            [(None, "Do wait.")],
        ),
        (["10:30:15"], [(None, "10:30:15")]),
    ],
    ids=range(13),
)
def test_names_repetitions_and_descriptions(read, texts, expected):
    found = read({"talk.transcript.vtt": vtt([(2 * n, 2 * n + 2, text) for n, text in enumerate(texts)])})
    assert list(zip(read.speakers, (text for *_, text in found), strict=True)) == expected


def test_a_translation_on_the_same_times_is_never_the_text(read):
    said, meant = [(0, 2, "ngaya yan")], [(0, 2, "I am going over there right now")]
    for spoken, other in (("tx@A", "ft@A"), ("transcription@A", "English")):
        assert read({"talk.TextGrid": textgrid({other: meant, spoken: said})}) == said and read.speakers == ["A"]
    with pytest.raises(UserError, match="on the same audio"):
        read({"talk.TextGrid": textgrid({"English": meant, "Mandarin": [(0, 2, "我走了")]})})
    with pytest.raises(UserError, match="as a translation has"):
        read({"talk.srt": srt([(n, n + 1, f"你好{n}\nHello {n}") for n in range(3)])})


def test_times_in_a_transcript_get_the_same_rules(read):
    lines = "[00:00.000 --> 00:02.000] [BLANK_AUDIO]\n[00:02.000 --> 00:04.000] Hi (laughs)"
    assert read({"talk.txt": lines}) == [(2, 4, "Hi")]
    with pytest.raises(UserError, match=r"talk.txt:2: .*cannot be said"):
        read({"talk.txt": "0.0\t1.0\tHi\n1.0\t1.01\tA whole sentence"})


def test_a_gap_in_one_text_excuses_only_that_gap(read):
    grid = textgrid({"words": [(0, 0.5, "hello"), (0.5, 1, "<unk>"), (1, 1.5, "there")]})
    assert read({"talk.lab": "Hello zorp there", "talk.TextGrid": grid}) == [(0, None, "Hello zorp there")]
    with pytest.raises(UserError, match="different words"):
        read({"talk.lab": "Something else", "talk.TextGrid": grid})
    assert read({"talk.original.txt": "Mr. 5", "talk.normalized.txt": "Mister five"}) == [(0, None, "Mr. 5")]
    assert [source for source, *_ in read.listed] == ["talk.normalized.txt"]


def test_the_numbers_that_praat_reads(read):
    assert read({"talk.TextGrid": textgrid({"a": [("1/2", "150%", "One two"), ("0x2", "3.5s", "Go on")]})}) == [
        (0.5, 1.5, "One two"),
        (2, 3.5, "Go on"),
    ]
