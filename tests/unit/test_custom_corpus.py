"""How each form of a user's corpus is read. recipe/test_custom.py takes them through the stages."""

import json

import pytest

from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.options import Earlier, ReadingOptions
from khumbu.corpora.withdrawn import Withdrawn
from khumbu.errors import UserError

AUDIO = {"wavs/a.wav": "", "wavs/b.wav": ""}
TEXTS = {"wavs/a.wav": 'Hello, "big" world', "wavs/b.wav": "Café; au lait"}


@pytest.fixture
def corpus_of(tmp_path):
    def make(files, given=".", **settings):
        for name, content in files.items():
            path = tmp_path / "corpus" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        chosen = ReadingOptions(corpus_dir=tmp_path / "corpus" / given, **{"dev_fraction": 0} | settings)
        return CustomCorpus(chosen, Earlier(*(tmp_path / "work" / name for name in "abc"), lambda: None, Withdrawn()))

    return make


def segments(corpus, set_name="train"):
    (part,) = corpus.parts((set_name,))
    return [(entry, segment) for entry in corpus.entries(part) for segment in entry.segments]


def texts(corpus):
    assert not faults(corpus)
    return {entry.path: segment.text for entry, segment in segments(corpus)}


def faults(corpus):
    return {segment.id: segment.fault for _, segment in segments(corpus) if segment.fault}


def sets(corpus):
    return {name: sorted(segment.id for _, segment in segments(corpus, name)) for name in corpus.sets_on_disk()}


CSV = 'path,text\nwavs/a.wav,"Hello, ""big"" world"\nwavs/b.wav,Café; au lait\n'
TABLES = {
    "plain.csv": CSV,
    "windows.csv": CSV.replace("\n", "\r\n").replace("/", "\\").encode("utf-8-sig"),
    "unicode.txt": 'Path\tText\r\nwavs/a.wav\t"Hello, ""big"" world"\r\nwavs/b.wav\tCafé; au lait'.encode("utf-16"),
    "excel.csv": "\ufeffsep=;\nMy corpus;;\n\n FILE NAME ; Transcript ;\n"
    'a.wav;"Hello, ""big"" world";\n;;\nb.wav; "Café; au lait" ;\n',
    "unquoted.csv": 'file,sentence\nWAVS/A.WAV,Hello, "big" world\n# note\nfile,sentence\n./wavs/b.wav,Café; au lait',
    "elsewhere.tsv": 'text\tpath\nHello, "big" world\tC:\\Data\\wavs\\a.wav\nCafé; au lait\t/old/place/wavs/b.wav\n',
    "metadata.csv": 'a|Hello, "big" world|hello\nb|Café; au lait|cafe\n',
    "vits.txt": 'wavs/a.wav|0|Hello, "big" world\nwavs/b.wav|1|Café; au lait\n',
    "text": 'a Hello, "big" world\nb  Café; au lait\n',
    "speakers.psv": 'a.wav|José Smith|Hello, "big" world\nb.wav|Anna Smith|Café; au lait\n',
    "pandas.csv": ',0,1\n0,a.wav,"Hello, ""big"" world"\n1,b.wav,Café; au lait\n',
    "ids.csv": CSV.replace("path", "id").replace("wavs/", "").replace(".wav", ""),
    "nemo.json": "".join(
        json.dumps({"audio_filepath": path, "duration": 1, "text": text}) + "\n" for path, text in TEXTS.items()
    ),
    "list.json": json.dumps([{"audio": {"path": path}, "Sentence": text} for path, text in TEXTS.items()], indent=2),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("named_directly", [False, True])
def test_tables_as_people_save_them(corpus_of, name, named_directly):
    corpus = corpus_of(AUDIO | {name: TABLES[name]}, name if named_directly else ".")
    assert texts(corpus) == TEXTS and corpus.notices()[0].startswith("found ")


def test_stray_quotes_are_text_with_pipes_and_an_error_with_commas(corpus_of):
    assert texts(corpus_of(AUDIO | {"m.csv": 'a|"He said\nb|so"\n'})) == {"wavs/a.wav": '"He said', "wavs/b.wav": 'so"'}
    with pytest.raises(UserError, match=r"m.csv:2: faulty quoting"):
        texts(corpus_of({"m.csv": 'path,text\na.wav,"He said\nb.wav,so"\n'}))


def test_columns_can_be_named_and_are_asked_for(corpus_of):
    table = AUDIO | {"t.csv": "datei,wer,inhalt,notiz\nx,anna,Eins zwei,?\n"}
    with pytest.raises(UserError, match=r"no column that names audio files.*--path-column"):
        texts(corpus_of(table))
    table["t.csv"] = table["t.csv"].replace("x,", "a.wav,")
    corpus = corpus_of(table, path_column="Datei", text_column="3", speaker_column="wer")
    assert texts(corpus) == {"wavs/a.wav": "Eins zwei"} and segments(corpus)[0][1].speaker == "anna"
    assert "not used, audio files that no usable row names: wavs/b.wav" in corpus.notices()
    with pytest.raises(UserError, match="Did you mean inhalt"):
        texts(corpus_of(table, path_column="datei", text_column="inhal"))


def test_a_header_without_a_known_text_column_is_not_taken_for_untranscribed_audio(corpus_of):
    table = AUDIO | {"t.csv": "path,inhalt\na.wav,Eins zwei drei\n"}
    with pytest.raises(UserError, match=r"inhalt.*--text-column"):
        texts(corpus_of(table))
    assert texts(corpus_of(table, text_column="none")) == {"wavs/a.wav": None}


def test_faulty_rows_are_each_reported(corpus_of):
    rows = [
        "u1,a.wav,One,0,1",
        "u1,a.wav,Two,1,2",
        "u3,a.wav,,2,3",
        "u4,a.wav,x,soon,4",
        'u5,a.wav,x,"1,234",2',
        "u6,,x,0,1",
    ]
    found = faults(corpus_of(AUDIO | {"t.csv": "\n".join(["id,path,text,start,end", *rows, "u7,a.wav,x, y,0,1"])}))
    assert found.pop("u1") == "duplicate id: t.csv:3 repeats t.csv:2"
    expected = {
        "u3": "no text",
        "u4": "not a time",
        "u5": "decimal comma or thousands",
        "u6": "no audio",
        "a.wav": "6 cells",
    }
    assert found.keys() == expected.keys() and all(expected[name] in found[name] for name in expected)


def test_times(corpus_of):
    table = "file;begin;end_ms;text\na;61,5;62000;x\na;0:00:01.25;2500;y\na;3 s;;z\n"
    found = [(segment.id, segment.start, segment.end) for _, segment in segments(corpus_of(AUDIO | {"t.csv": table}))]
    assert [times for _, *times in found] == [[1.25, 2.5], [3, None], [61.5, 62]]
    assert found[0][0] == "wavs-a-00001250-00002500"


def test_a_file_of_the_same_name_elsewhere_is_never_taken(corpus_of):
    corpus = corpus_of(
        {"anna/1.wav": "", "ben/2.wav": "", "carl/2.wav": "", "t.csv": "path,text\nben/1.wav,x y\n2.wav,y\n"}
    )
    assert {entry.path for entry, _ in segments(corpus)} == {"ben/1.wav", None}
    assert "could be ben/2.wav or carl/2.wav" in faults(corpus)["2.wav"]


def test_common_voice(corpus_of):
    def table(*numbers):
        return "client_id\tpath\tsentence\tup_votes\n" + "".join(f'c{n}\t{n}.mp3\t"So," I said\t2\n' for n in numbers)

    tables = {
        "train": table(0, 1),
        "dev": table(2),
        "test": table(3),
        "validated": table(0, 1, 2, 3),
        "other": table(4),
    }
    corpus = corpus_of(
        {f"en/clips/{n}.mp3": "" for n in range(5)} | {f"en/{name}.tsv": text for name, text in tables.items()}
    )
    assert {name: len(ids) for name, ids in sets(corpus).items()} == {"train": 2, "dev": 1, "test": 1}
    assert [(segment.speaker, segment.text) for _, segment in segments(corpus, "dev")] == [("c2", '"So," I said')]
    assert (
        "not used, Common Voice's lists besides train, dev and test: en/other.tsv, en/validated.tsv" in corpus.notices()
    )


def test_sets_come_from_folders_files_or_a_column(corpus_of, tmp_path):
    files = {"train/x/1.wav": "", "valid/1.wav": "", "test-other/1.wav": "", "latest/test_1.wav": ""}
    corpus = corpus_of(files)
    assert sets(corpus) == {
        "train": ["latest-test_1", "train-x-1"],
        "valid": ["valid-1"],
        "test-other": ["test-other-1"],
    }
    assert corpus.found_sets() == {"train_sets": ("train",), "dev_sets": ("valid",), "test_sets": ("test-other",)}
    rows = "".join(f'{{"file_name": "{name}", "text": "x"}}\n' for name in files)
    assert sets(corpus_of({"metadata.jsonl": rows})) == sets(corpus)
    table = "path,text,split\nvalid/1.wav,x,train\ntrain/x/1.wav,x,test\n"
    assert sets(corpus_of({"m.csv": table}, "m.csv")) == {"train": ["valid-1"], "test": ["train-x-1"]}


def test_transcripts_beside_or_parallel_to_their_audio(corpus_of):
    files = {"x/a.wav": "", "x/A.TXT": "one\r\ntwo\r\n", "x/a.mp3": "", "wav/p1/b.flac": "", "txt/p1/b.lab": "three"}
    files |= {
        "x/c.wav": "",
        "x/d.txt": "four",
        "README.txt": "hello",
        "y/c.txt": "another's",
        "x/e.wav": "",
        "x/e.wav.txt": "five",
    }
    corpus = corpus_of(files)
    assert set(faults(corpus)) == {"x-c", "x-d", "y-c"}
    good = {entry.path: segment for entry, segment in segments(corpus) if not segment.fault}
    assert {path: segment.text for path, segment in good.items()} == {
        "x/a.wav": "one two",
        "x/a.mp3": "one two",
        "wav/p1/b.flac": "three",
        "x/e.wav": "five",
    }
    assert len({segment.id for segment in good.values()}) == 4
    assert set(texts(corpus_of({}, corpus_format="audio")).values()) == {None}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("list.numbers", "Export it as CSV"),
        ("list.xlsx", "not a spreadsheet"),
        ("list.parquet", "not a Parquet file"),
        ("wavs/a.eaf", "does not read"),
        ("wavs/a.srt", "no times"),
        ("all.txt", "neither a table nor"),
    ],
)
def test_text_that_cannot_be_read_is_not_passed_over(corpus_of, name, message):
    with pytest.raises(UserError, match=message):
        texts(corpus_of(AUDIO | {name: "something"}))


def test_kaldi_faults_and_commands(corpus_of):
    files = {
        "data/train/wav.scp": "a wavs/a.wav\nb wavs/b.wav\n",
        "data/train/segments": "u1 a 0 1.5\nu2 a 2 -1\nu3 gone 0 1\nu4 a 3 4\nu1 a 5 6\n",
        "data/train/text": "u1 ONE\nu2 TWO\nu3 THREE\nu5 FIVE\n",
        "data/train/split2/1/wav.scp": "a wavs/a.wav\n",
    }
    corpus = corpus_of(AUDIO | files, "data")
    good = [(s.id, s.start, s.end, s.text) for _, s in segments(corpus) if not s.fault and not s.dropped]
    assert good == [("u1", 0, 1.5, "ONE"), ("u2", 2, None, "TWO")] and set(faults(corpus)) == {"u1", "u3", "u4", "u5"}
    assert "segments:5: duplicate id: it repeats train/segments:1" in faults(corpus)["u1"]
    with pytest.raises(UserError, match=r"wav.scp:1 is a command.*--allow-commands"):
        texts(corpus_of({"data/train/wav.scp": "a cat wavs/a.wav |\n"}, "data"))


def test_json_lines_past_the_limits_are_refused(corpus_of):
    first = '{"path": "a.wav", "text": "x"}\n'
    assert "not a JSON object" in faults(corpus_of(AUDIO | {"m.jsonl": first + '{"path": "b'}))["m.jsonl:2"]
    with pytest.raises(UserError, match=r"m.jsonl:2: .*limit of 64 levels"):
        texts(corpus_of({"m.jsonl": first + '{"x":' * 5000}))
    with pytest.raises(UserError, match=r"m.jsonl:2: the line is over the limit"):
        texts(corpus_of({"m.jsonl": first + "x" * (17 << 20)}))


def test_a_table_never_gets_another_sets_audio(corpus_of):
    audio = {"train/1.wav": "", "train/2.wav": "", "test/1.wav": ""}
    table = "file_name,text\n1.wav,x\n2.wav,y\n"
    for name in ("test.csv", "test/metadata.csv"):
        corpus = corpus_of(audio | {name: table})
        assert not {entry.path for entry, _ in segments(corpus, "test")} & {"train/1.wav", "train/2.wav"}
        assert "test/1.wav" in {entry.path for entry, _ in segments(corpus, "test")}


def test_side_tables_do_not_displace_transcripts(corpus_of):
    files = {
        "a.wav": "",
        "a.txt": "hi",
        "A.wav": "",
        "A.txt": "ho",
        "l.csv": "file,label\na.wav,sad",
        "d.csv": "a.wav,1.0",
    }
    assert texts(corpus_of(files)) == {"a.wav": "hi", "A.wav": "ho"}


@pytest.mark.parametrize("header", ["file,Start Time (s),End Time (s),text\n", "file,onset,offset,text\n", ""])
def test_time_columns(corpus_of, header):
    ((_, segment),) = segments(corpus_of(AUDIO | {"t.csv": header + "a.wav,0.5,2.0,hello there"}))
    assert (segment.start, segment.end, segment.text) == (0.5, 2, "hello there")


def test_a_table_of_everything_does_not_put_test_into_train(corpus_of):
    corpus = corpus_of(AUDIO | {"all.csv": CSV, "test.csv": "path,text\nb.wav,Café; au lait"})
    assert sets(corpus) == {"train": ["wavs-a"], "test": ["wavs-b"]}


def test_lhotse_supervisions_name_their_sets(corpus_of):
    def recording(name):
        return {"id": name, "sources": [{"type": "file", "channels": [0], "source": f"wavs/{name}.wav"}], "duration": 2}

    files = {"recordings.jsonl": "\n".join(json.dumps(recording(name)) for name in "ab")}
    for name, part in (("a", "train"), ("b", "test")):
        files[f"supervisions_{part}.jsonl"] = json.dumps({"id": name, "recording_id": name, "start": 0, "duration": 1})
    assert sets(corpus_of(AUDIO | files)) == {"train": ["a"], "test": ["b"]}


def test_kaldi_directories_of_any_name_can_be_chosen_and_missing_files_are_awaited(corpus_of, tmp_path):
    (tmp_path / "work").mkdir()
    corpus = corpus_of({"data/train/wav.scp": "a wavs/a.wav", "data/callhome/wav.scp": "b wavs/b.wav"}, "data")
    corpus.remember()
    assert corpus.found_sets()["train_sets"] == ("train",) and "callhome" in corpus.sets_on_disk()
    before = corpus.state("train")
    mended = corpus_of(AUDIO, "data")
    assert mended.state("train") != before and texts(mended) == {str(tmp_path / "corpus/wavs/a.wav"): None}


def test_a_copied_corpus_uses_its_own_files_but_not_namesakes(corpus_of, tmp_path):
    rows = "".join(f"{tmp_path}/corpus/old/{name}.wav,x y\n" for name in "ab")
    corpus = corpus_of(
        {"old/a.wav": "1", "new/a.wav": "1", "old/b.wav": "1", "new/b.wav": "2", "new/t.csv": rows}, "new"
    )
    assert set(texts(corpus)) == {"a.wav", str(tmp_path / "corpus/old/b.wav")}
