"""Subtitles and annotations, as their programs write them."""

import json

import pytest
from praatio import textgrid

from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.longform import LongformCorpus
from khumbu.corpora.options import Earlier, ReadingOptions
from khumbu.corpora.withdrawn import Withdrawn
from khumbu.errors import UserError
from support.corpora import noise, write_audio

SAID = [(0.5, 2.0, "Good morning & welcome."), (2.5, 4.0, "Thank you.")]
SEGMENTS = [
    {"start": start, "end": end, "text": f" {text}", "speaker": name}
    for (start, end, text), name in zip(SAID, ("ANNA", "BEN"), strict=True)
]
FILES = {
    "talk.srt": "1\n00:00:00,500 --> 00:00:02,000\nANNA: <i>Good morning</i>\n& welcome.\n\n2\n"
    "00:00:02,000 --> 00:00:02,400\n"
    "[door slams] ♪ la la ♪\n\n3\n00:00:02,500 --> 00:00:04,000\n{\\an8}- BEN: (laughs) Thank you.\n",
    "talk.en-US.vtt": "WEBVTT\n\nSTYLE\n::cue { color: red }\n\nfirst\n00:00.500 --> 00:02.000 align:start\n"
    "<v ANNA>Good <c.loud>morning</c> &amp; welcome.</v>\n\nNOTE not spoken\n\nsecond\n"
    "00:02.500 --> 00:04.000\n<v.x BEN>Thank you.\n",
    "subs/talk.ass": "[Script Info]\nScriptType: v4.00+\n\n[Events]\n"
    "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
    "Dialogue: 0,0:00:02.50,0:00:04.00,Default,BEN,0,0,0,,Thank you.\n"
    "Comment: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,No\n"
    "Dialogue: 0,0:00:00.50,0:00:02.00,Default,ANNA,0,0,0,,{\\b1}Good morning{\\b0}\\N& welcome.\n",
    "all.stm": ";; a remark\ntalk 1 ANNA 0.5 2.0 <o,f0,female> Good morning & welcome.\n"
    "talk 1 gap 2.0 2.5 <o,,unknown> ignore_time_segment_in_scoring\ntalk 1 BEN 2.5 4.0 Thank you. {COUGH}\n"
    "other 1 C 0 1 No\n",
    "talk.json": json.dumps({"text": "", "segments": SEGMENTS, "language": "en"}, indent=1),
}


def read(folder, files, kind=CustomCorpus, audio=("talk.wav",), **options):
    for name in audio:
        write_audio(folder / name, noise(80000))
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    reader = kind(
        ReadingOptions(corpus_dir=folder, **options), Earlier(*[folder / ".none"] * 3, lambda: None, Withdrawn())
    )
    return [segment for entry in reader.entries("") for segment in entry.segments]


def stated(segments):
    return [(each.start, each.end, each.text) for each in segments]


@pytest.mark.parametrize("name", FILES)
def test_each_form_gives_the_same_utterances_and_speakers(tmp_path, name):
    segments = read(tmp_path, {name: FILES[name]})
    assert stated(segments) == SAID and [each.speaker for each in segments] == ["ANNA", "BEN"]
    (whole,) = read(tmp_path, {}, LongformCorpus)
    assert stated(whole.cues) == SAID and (whole.id, whole.end, whole.speaker) == ("talk", None, None)


@pytest.mark.parametrize("form", ["short_textgrid", "long_textgrid"])
def test_textgrids(tmp_path, form):
    grid, words = textgrid.Textgrid(), [(2.5, 3.0, "Thank"), (3.0, 3.1, "sp"), (3.1, 4.0, "you.")]
    for name, entries in (("ANNA", SAID[:1]), ("BEN - words", words), ("BEN - phones", [(2.5, 4.0, "TH")])):
        grid.addTier(textgrid.IntervalTier(name, entries, 0, 5))
    grid.save(str(tmp_path / "talk.TextGrid"), form, includeBlankSpaces=True)
    assert stated(segments := read(tmp_path, {})) == SAID and [each.speaker for each in segments] == ["ANNA", "BEN"]


def test_a_ctms_words_are_joined_between_pauses(tmp_path):
    ctm = "talk A 0.5 0.5 Good 0.9\ntalk A 1.0 1.0 morning(2)\ntalk A 2.0 0.5 <sil>\ntalk A 2.5 1.5 Thanks\n"
    assert stated(read(tmp_path, {"talk.ctm": ctm})) == [(0.5, 2.0, "Good morning"), (2.5, 4.0, "Thanks")]


def test_youtubes_rolling_captions_are_read_once(tmp_path):
    cues = (
        ("00.500", "01.990", " \nno<00:00:01.000><c> no</c>"),
        ("01.990", "02.000", "no no\n "),
        ("02.000", "02.990", "no no\nno<00:00:02.500><c> no</c>"),
        ("02.990", "03.000", "no no\n "),
        ("03.000", "04.000", "no no\nthank<00:00:03.500><c> you</c>"),
    )
    text = "".join(f"00:00:{start} --> 00:00:{end} align:start position:0%\n{lines}\n\n" for start, end, lines in cues)
    segments = read(tmp_path, {"talk.en.vtt": f"WEBVTT\nKind: captions\nLanguage: en\n\n{text}"})
    assert stated(segments) == [(0.5, 1.99, "no no"), (2.0, 2.99, "no no"), (3.0, 4.0, "thank you")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"talk.srt": "Good morning."}, "has text, but no times"),
        (
            {"talk.srt": FILES["talk.srt"].replace("00:00:02,500", "soon")},
            "talk.srt:10: the cue has no valid times",
        ),
        ({"talk.TextGrid": "ooBinaryFile"}, "not a TextGrid"),
        ({"talk.stm": "talk 1 ANNA nan 2 Hi"}, "talk.stm:1: 'nan' is not a time"),
        ({"talk.json": '{"segments": [{"text": "Hi"}]}'}, "segment 1: it has no start"),
        (dict.fromkeys(("talk.en.srt", "talk.fr.srt"), FILES["talk.srt"]), "subtitles in en, fr. Give --language"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, files)


def test_all_forms_in_one_folder(tmp_path):
    files = {
        "list.csv": "path,text_path,speaker\na.wav,books/one.txt,anna\nb.wav,,ben\nf.wav,gone.txt,\n",
        "books/one.txt": "The whole book, at 10:30:00 sharp.",
        "b.txt": "Its script.",
        "talk.fr.srt": FILES["talk.srt"],
        "talk.de.srt": "1\n00:00:01,000 --> 00:00:02,000\nNein\n",
        "k/wav.scp": "d d.wav\n",
        "k/text": "d Hello there\n",
        "e.json": '{"title": "no transcript"}',
    }
    audio = [f"{name}.wav" for name in ("a", "b", "d", "e", "f", "talk")]
    segments = {each.id: each for each in read(tmp_path, files, LongformCorpus, audio, language="French")}
    texts = {
        name: each.text_path or (each.cues and each.cues[-1].text) for name, each in segments.items() if not each.fault
    }
    assert texts == {"a": "books/one.txt", "b": "b.txt", "d": "Hello there", "e": None, "talk": "Thank you."}
    assert segments["b"].speaker == "ben" and "gone.txt, is missing" in segments["f"].fault
