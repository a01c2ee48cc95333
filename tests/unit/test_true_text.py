"""The text is the one that the user meant, at its times, or the run stops and names the option that settles it."""

import csv
import io
import json
import random

import pytest

from khumbu.corpora.custom import transcript_files
from khumbu.errors import UserError
from support.corpora import noise, write_audio
from support.in_process import prepare, rejects


@pytest.fixture
def read(tmp_path):
    """(file, start, duration, text) of each utterance, of a corpus with three files of 3 s."""
    for number, name in enumerate("abc"):
        write_audio(tmp_path / f"corpus/{name}.wav", noise(48000, number))

    def read(name, content, *options):
        (tmp_path / "corpus" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        read.sets = prepare(tmp_path / "corpus", "--dev-fraction", "0", "--max-reject-rate", "1", *options)
        found = (each for own in read.sets.values() for each in own.values())
        return sorted((each["recording_id"], each["start"], each["duration"], each["text"]) for each in found)

    return read


def texts(rows):
    return [row[-1] for row in rows]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("a.wav|narrator_one|ZH|今天天气很好。\nb.wav|narrator_one|ZH|你好。", ["今天天气很好。", "你好。"]),
        ("a.wav|Maria del Carmen Ruiz|Sí.\nb.wav|Maria del Carmen Ruiz|No, gracias.", ["Sí.", "No, gracias."]),
        ("a.wav|the_second_reader|yes\nb.wav|the_second_reader|no", ["yes", "no"]),
        ("utt_1|a.wav|Hello there|train\nutt_2|b.wav|Hi|train", ["Hello there", "Hi"]),
        (
            'a|Fine.|Fine.\nb|"Go, he said|"Go, he said\nc|In 1455.|In fourteen fifty-five.',
            ["Fine.", '"Go, he said', "In 1455."],
        ),
        ('a|Fine.|Fine.\nb|"Go.|Go."', ["Fine.", '"Go.']),
        ("a|Fine.|Fine.\nb|Well.", ["Fine.", "Well."]),
        ("a|Fine.|Fine.\nb|Well.\nc|Good.|", ["Fine.", "Well.", "Good."]),
        ("a.wav,Hello, world\nb.wav,Yes, sir", ["Hello, world", "Yes, sir"]),
        ("a.wav|ずんだもん|JP|はい", ["はい"]),
        ("a|anna|Please call.\nb|ben|Please call.", ["Please call."] * 2),
        ("a|old man|go on\nb|old man|come in", ["go on", "come in"]),
        ("path,text\na,1.5-2.5 million came.", ["1.5-2.5 million came."]),
        ("a|file\nb|audio", ["file", "audio"]),
        ("text,path\n# 1 is the best,a.wav\n# a remark", ["# 1 is the best"]),
        ("path|text\na|this|that\nb|Hi.|Hi.\nc|plain", ["this|that", "Hi.", "plain"]),
    ],
    ids=range(16),
)
def test_the_column_that_holds_the_text(read, table, expected):
    assert texts(read("list.txt", table)) == expected


def test_a_list_with_speakers_and_languages_keeps_them(read):
    read("list.txt", "a.wav|narrator_one|ZH|今天天气很好。")
    assert (read.sets["train"]["a"]["speaker"], read.sets["train"]["a"]["language"]) == ("narrator_one", "ZH")


@pytest.mark.parametrize(
    ("table", "message", "option", "expected"),
    [
        (
            "a|Good morning.|Buenos días.\nb|Thank you.|Gracias.",
            "column 2 or 3",
            ("--text-column", "3"),
            "Buenos días.",
        ),
        ("a|speaker one|yes\nb|speaker one|no", "column 2 or 3", ("--text-column", "3"), "yes"),
        ("a|Smith, John|yes\nb|Doe, Jane|no", "column 2 or 3", ("--text-column", "3"), "yes"),
        ("a,7\nb,42", "column 2", ("--text-column", "2"), "7"),
        ("a|anna|yes\nb|ben|no", "column 2 or 3", ("--text-column", "3"), "yes"),
        ('a|"Hello, you."\nb|Hi', "may be part of it", ("--table-quotes", "text"), '"Hello, you."'),
        ('a|"Hello, you."\nb|Hi', "may be part of it", ("--table-quotes", "csv"), "Hello, you."),
        ('path,text\na,"Is it?" he asked', "faulty quoting", ("--table-quotes", "text"), '"Is it?" he asked'),
        ("path,inhalt\na,Ja.", "holds words", ("--text-column", "inhalt"), "Ja."),
    ],
    ids=range(9),
)
def test_a_doubt_stops_the_run_and_its_option_settles_it(read, table, message, option, expected):
    with pytest.raises(UserError, match=f"{message}.*{option[0]}"):
        read("t.csv", table)
    assert texts(read("t.csv", table, *option))[0] == expected


def test_columns_that_the_header_lacks_do_not_become_text(read):
    with pytest.raises(UserError, match="rows have 3 cells, and its header names 2"):
        read("t.csv", "path,text\na,Hello,anna\nb,Bye,ben")


def test_common_voice_escapes_some_sentences_and_not_others(read):
    table = 'path\tsentence\tup_votes\na\t"""Come in,"" she said."\t2\nb\t"Is it hot?" he asked.\t2\nc\t"Yes."\t2\n'
    assert texts(read("validated.tsv", table)) == ['"Come in," she said.', '"Is it hot?" he asked.', '"Yes."']


def test_json_texts_stay_as_written(read, tmp_path):
    lines = [
        '{"path": "a", "text": 1.10}',
        '{"path": "b", "text": "\\ud83d\\ude00"}',
        '{"path": "c", "text": "x\\ud83d"}',
    ]
    assert texts(read("m.jsonl", "\n".join(lines))) == ["1.10", "😀"] and list(rejects(tmp_path / "work")) == [
        "m.jsonl:3"
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("오늘 날씨가 좋네요", "euc-kr"),
        ("dışarı", "cp1254"),
        ("Dziękuję", "cp1250"),
        ("привет, как дела", "cp1251"),
        ("今日はいい天気ですね", "shift_jis"),
    ],
)
@pytest.mark.parametrize("form", ["a.txt", "t.tsv", "list.json"])
def test_other_encodings_must_be_named(read, text, encoding, form):
    content = {
        "a.txt": text,
        "t.tsv": f"path\ttext\na.wav\t{text}",
        "list.json": f'[{{"path": "a", "text": "{text}"}}]',
    }
    with pytest.raises(UserError, match=rf"{form}:{1 + (form == 't.tsv')}: .*not valid UTF-8.*--text-encoding"):
        read(form, content[form].encode(encoding))
    assert texts(read(form, content[form].encode(encoding), "--text-encoding", encoding)) == [text]


@pytest.mark.parametrize(
    "transcript",
    [
        "0.000000\t1.500000\tHi\n\\\t100.0\t200.0\n1.500000\t3.000000\tthere you\n",
        "0,0\t1,5\tHi\r\n1,5\t3,0\tthere you\r\n",
        "[00:00.000 --> 00:01.500] Hi\n[00:01.500 --> 00:03.000]  there you",
        "[0.00s -> 1.50s] Hi\n[1.50s -> 3.00s] there you",
        "1\n00:00:00,000 --> 00:00:01,500\nHi\n\n2\n00:00:01,500 --> 00:00:03,000\nthere\nyou\n",
        "WEBVTT\n\n00:00.000 --> 00:01.500 align:start\nHi\n\n00:01.500 --> 00:03.000\nthere you\n",
        "(0.0, 1.5) Hi\n(1.5, 3.0) there you",
        "0.0 1.5 Hi\n1.5 3.0 there you",
        "0:00.0 - 0:01.5 Hi\n0:01.5 - 0:03.0 there you",
        "[00:00.00] Hi\n[00:01.50] there you",
        "0:00\nHi\n0:01.5\nthere you",
        "start\tend\ttext\n0\t1500\tHi\n1500\t3000\tthere you",
        "0 24000 Hi\n24000 48000 there you",
        "0 15000000 Hi\n15000000 30000000 there you",
    ],
    ids=range(14),
)
def test_times_in_a_transcript_give_segments(read, transcript):
    assert read("a.txt", transcript) == [("a", 0, 1.5, "Hi"), ("a", 1.5, 1.5, "there you")]


@pytest.mark.parametrize(
    "text",
    [
        "10:30 is too late",
        "1 2 3 go",
        "We meet at 10:30\nand leave at 11:45",
        "0 1 2 3\n4 5 6",
        "1984 1985 were years",
        "12.5 13.5 percent",
        "[noise] 3 - 2",
    ],
)
def test_numbers_that_are_spoken_stay(read, text):
    assert read("a.txt", text) == [("a", 0, 3, " ".join(text.split()))]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2.5 percent",
        "Hi [00:01] there",
        "<|0.00|> Hi<|1.50|>",
        "[0.0,1.5]\tanna\tHi",
        "Anna 0:00\nHi\nBen 0:02\nHo",
        "0-2.5 percent is the range.",
        "(0.5-1.5) is the interval.",
        "Speaker 1  00:01\nHello.",
        "Speaker 1: 00:00:01 Hello.",
        "[0.5] Hello [1.5] you",
        "a 1 0.50 0.30 hello",
        "anna\t0.5\t1.5\tHi",
        "a 1 0.50 0.25 Hi\na 1 0.75 0.25 you",
        '"0.5","1.5","Hi"\n"1.5","2.5","you"',
    ],
)
def test_times_that_cannot_be_placed_stop_the_run(read, text):
    with pytest.raises(UserError, match=r"a.txt:1: .*--transcript-times"):
        read("a.txt", text)
    assert texts(read("a.txt", text, "--transcript-times", "false")) == [" ".join(text.split())]


def test_times_in_a_tables_text_are_rejected(read, tmp_path):
    assert texts(read("t.csv", "path,text\na,[00:00.000 --> 00:01.500] Hi\nb,0.5 1.5 Hi\nc,Hi")) == ["Hi"]
    assert len(rejects(tmp_path / "work")) == 2


@pytest.mark.parametrize("text", ["utt_01 Hi there", "Hi there (utt_01)", "utt_01.wav|Hi there"])
def test_a_transcripts_own_id_is_no_word(read, tmp_path, text):
    (tmp_path / "corpus/a.wav").rename(tmp_path / "corpus/utt_01.wav")
    assert texts(read("utt_01.txt", text)) == ["Hi there"]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("start_time,stop_time", "0,1", "1.5,2.5"),
        ("Begin (ms),End (ms)", "0,1000", "1500,2500"),
        ("tmin,dur", "0,1", "1.5,1"),
    ],
)
def test_time_columns(read, header, first, second):
    table = f"path,{header},text\na,{first},x\na,{second},y"
    assert read("t.csv", table) == [("a", 0, 1, "x"), ("a", 1.5, 1, "y")]


@pytest.mark.parametrize(
    ("table", "option"),
    [
        ("path,from,to,text\na,0,1,x", "--start-column"),
        ("path,début,fin,text\na,0.5,1.5,x", "--start-column"),
        ("path,von,bis,text\na,0,1,x\na,1,2,y", "--start-column"),
        ("path,timestamps,text\na,0.5-1.5,x", "--start-column"),
        ("a.wav,500,1500,Hi you\na.wav,1500,2500,Go on", "--start-column"),
        ('{"path": "a", "where": {"start": 1, "end": 2}, "text": "x"}', "--start-column"),
        ("path,start,text\na,0,x\na,1,y", "--end-column"),
        ("path,start,ende,text\na,0,1.5,x", "--end-column"),
        ("path,partition,text\na,tr,x\nb,tt,y", "--set-column"),
        ("path,usage,text\na,fit,x\nb,fit,y\nc,test,z", "--set-column"),
        ("path,start,length,text\na,1.0,1.0,x", "--end-column"),
        ("a.wav\t500\t2000\tOne two three.", "--start-column"),
        ("path,s,e,text\na,8000,16000,x", "--start-column"),
        ("path,anfang,ende,text\na,1,2,x", "--start-column"),
        ("path,usage,text\n" + "a,train,x\n" * 1000 + "b,test,y", "--set-column"),
        ("path,is_test,text\na,0,x\nb,1,y", "--set-column"),
    ],
    ids=range(16),
)
def test_a_column_that_may_hold_times_or_a_set_is_never_just_unused(read, tmp_path, table, option):
    name = "m.jsonl" if table[0] == "{" else "t.csv"
    with pytest.raises(UserError, match=f"may hold.*{option} none"):
        read(name, table)
    assert read(name, table, option, "none") or "different texts" in "".join(rejects(tmp_path / "work").values())


def test_other_columns_are_judged_by_their_cells(read):
    table = "path,text,usage,snr,mos,recorded_at,sentiment\na,x,train,3.5,41.5,2024-01-02 10:00,1\nb,y,Test,2.5,30.5,,0"
    read("t.csv", table)
    assert {name: list(found) for name, found in read.sets.items()} == {"train": ["a"], "test": ["b"]}


def test_columns_that_are_plainly_something_else_stop_nothing(read):
    table = "path,text,status,cer,dnsmos,upload_time,audio_time\na,x,valid,0.02,2.2,1612345678,3.0"
    assert read("t.csv", table) == [("a", 0, 3, "x")] and list(read.sets) == ["train"]


def test_parallel_folders_pair_only_what_can_belong_together():
    audio = "wav/1/2/x.wav wav/2/1/x.wav anna/y.wav ben/y.wav wav/z.wav mp3/z.mp3"
    assert transcript_files.pairs(audio.split(), ["txt/1/2/x.txt", "txt/2/1/x.txt", "txt/y.txt", "txt/z.txt"]) == {
        **{f"wav/{path}/x.wav": f"txt/{path}/x.txt" for path in ("1/2", "2/1")},
        "wav/z.wav": "txt/z.txt",
        "mp3/z.mp3": "txt/z.txt",
    }


WORDS = [
    *("Hello", "world,", "so;", "it's", "done.", "Really?", "naïve", "привет", "今天天气很好。", "오늘", "مرحبا", "😀"),
    *(
        '"',
        '"Yes,"',
        '"No."',
        '6"',
        "a|b",
        "#",
        "=1+1",
        "1455",
        "3.5",
        "10:30",
        "NA",
        "null",
        "\\",
        "<s>",
        "test",
        "x.wav",
    ),
]


def _quoted(rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    return text.getvalue()


def _write_corpus(rng, folder, utterances):
    """In a form drawn by chance. Gives the fields that the form states."""
    form = rng.choice(["csv", "csv", "raw", "raw", "json", "kaldi", "lhotse", "transcripts"])
    is_timed = utterances[0]["end"] is not None
    fields = [
        "path",
        "text",
        *rng.sample(["speaker", "score", "note"], rng.randint(0, 3)),
        *["start", "end"] * is_timed,
    ]
    files = {}
    if form in ("csv", "raw"):
        separator = rng.choice(",;\t|" if form == "csv" else "\t|")
        has_header = rng.random() < 0.6
        if has_header:
            rng.shuffle(fields)
        else:
            fields = ["path", *["start", "end"] * is_timed, *(f for f in ("speaker", "text", "score") if f in fields)]
        for each in utterances if form == "raw" else ():
            each["text"] = each["text"].replace(separator, "/")
        rows = [fields] * has_header + [[str(each[field]) for field in fields] for each in utterances]
        raw = "".join(separator.join(row) + "\n" for row in rows)
        files["t.csv"] = (
            _quoted(rows, separator, rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])) if form == "csv" else raw
        )
    elif form == "json":
        records = [{field: each[field] for field in fields} for each in utterances]
        lines = [json.dumps(record, ensure_ascii=rng.random() < 0.5) for record in records]
        files["m.json"] = rng.choice(["\n".join(lines), f"[{','.join(lines)}]"])
    elif form == "kaldi":
        files["wav.scp"] = "".join(sorted({f"{each['path']} {each['path']}\n" for each in utterances}))
        files["segments"] = "".join(
            f"u{n} {u['path']} {u['start']} {u['end'] or -1}\n" for n, u in enumerate(utterances)
        )
        files["text"] = "".join(f"u{n} {each['text']}\n" for n, each in enumerate(utterances))
    elif form == "lhotse":
        lines = []
        for number, each in enumerate(utterances):
            recording = {
                "id": each["path"],
                "duration": 2,
                "sources": [{"type": "file", "channels": [0], "source": each["path"]}],
            }
            span = {"id": f"u{number}", "start": each["start"], "duration": (each["end"] or 2) - each["start"]}
            supervision = span | {"start": 0, "recording_id": each["path"], "text": each["text"]}
            lines.append(json.dumps(span | {"recording": recording, "supervisions": [supervision]}))
        files["cuts.jsonl"] = "\n".join(lines)
    else:
        line = rng.choice(["{start}\t{end}\t{text}\n", "[{start} --> {end}] {text}\n"]) if is_timed else "{text}"
        for each in utterances:
            name = each["path"].replace(".wav", ".txt")
            if is_timed:  # there, a tag is markup and a text must have a word
                each["text"] = "Hi " + each["text"].replace("<s>", "s")
            files[name] = files.get(name, "") + line.format(**each)
    encoding, line_end = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]), rng.choice(["\n", "\r\n"])
    for name, text in files.items():
        (folder / name).write_bytes(text.replace("\r\n", "\n").replace("\n", line_end).encode(encoding))
    return files


@pytest.mark.parametrize(
    "seeds", [range(150), pytest.param(range(150, 3000), marks=pytest.mark.long)], ids=["quick", "long"]
)
def test_a_random_corpus_comes_back_exactly_or_is_refused(tmp_path, seeds):
    audio = [write_audio(tmp_path / f"{number}.wav", noise(16000, number), 8000) for number in range(4)]
    exact = 0
    for seed in seeds:
        rng, folder = random.Random(seed), tmp_path / str(seed) / "corpus"
        folder.mkdir(parents=True)
        spans, utterances = rng.choice([[(0, None)], [(0.25, 0.75), (1.0, 1.5)]]), []
        for source in audio[: rng.randint(1, 4)]:
            (folder / f"clip{source.name}").hardlink_to(source)
            for start, end in spans:
                text = " ".join(rng.choices(WORDS, k=rng.randint(1, 6)))
                others = {
                    "speaker": rng.choice(["anna_1", "Ben Li"]),
                    "score": rng.randint(10, 99),
                    "note": "see, above",
                }
                utterances.append({"path": f"clip{source.name}", "start": start, "end": end, "text": text} | others)
        files = _write_corpus(rng, folder, utterances)
        try:
            found = prepare(folder, "--dev-fraction", "0", "--max-reject-rate", "0")
        except UserError:
            continue
        rows = [each for own in found.values() for each in own.values()]
        ours = [
            (r["recording"]["sources"][0]["source"], r["start"], r["start"] + r["duration"], r.get("text"))
            for r in rows
        ]
        expected = [(str(folder / each["path"]), each["start"], each["end"] or 2, each["text"]) for each in utterances]
        assert (list(found), sorted(ours)) == (["train"], sorted(expected)), (seed, files)
        exact += 1
    assert exact > 0.85 * len(seeds), "refusing is no way to pass"
