"""Every file, sheet and row of a corpus is used or listed, by the same rules in each form of table."""

import csv
import datetime
import json
import random
import shutil
import subprocess
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.options import Earlier, ReadingOptions
from khumbu.corpora.withdrawn import Withdrawn
from khumbu.errors import UserError
from khumbu.storage import workbooks
from support.corpora import custom_recipe, noise, write_audio
from support.in_process import prepare, samples_of

FORMS = ("csv", "xlsx", "ods", "parquet", "jsonl")


def write_xlsx(path, sheets, hidden=(), merged=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        (sheet := book.create_sheet(title)).sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for top, count, column in merged:
            sheet.merge_cells(start_row=top + 1, end_row=top + count, start_column=column + 1, end_column=column + 1)
    book.save(path)


def write_ods(path, sheets, hidden=(), merged=()):
    def cell(text, top, column):
        count = next((n for first, n, at in merged if (first, at) == (top, column)), 1)
        span = f'table:number-rows-spanned="{count}"'
        return f"<table:table-cell {span}><text:p>{escape(text)}</text:p></table:table-cell>"

    body = "".join(
        f'<table:table table:name="{title}" table:style-name="{title in hidden}">'
        + "".join(
            f"<table:table-row>{''.join(cell(text, top, n) for n, text in enumerate(row))}</table:table-row>"
            for top, row in enumerate(rows)
        )
        + '<table:table-row table:number-rows-repeated="1048000">'
        '<table:table-cell table:number-columns-repeated="1024"/></table:table-row></table:table>'
        for title, rows in sheets.items()
    )
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("style", "table", "text"))
    style = '<style:style style:name="True"><style:table-properties table:display="false"/></style:style>'
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("content.xml", f"<document {spaces}>{style}{body}</document>")


WORKBOOKS = {"xlsx": write_xlsx, "ods": write_ods}


def write_table(path, rows):
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    if (form := path.suffix[1:]) in WORKBOOKS:
        WORKBOOKS[form](path, {"Sheet1": rows})
    elif form == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif form == "jsonl":
        path.write_text("\n".join(map(json.dumps, records)))
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)


class Read:
    def __init__(self, folder, **options):
        corpus = CustomCorpus(
            ReadingOptions(corpus_dir=folder, **options), Earlier(*[folder / ".no"] * 3, lambda: None, Withdrawn())
        )
        sets = corpus.parts(tuple(corpus.sets_on_disk()))
        rows = [(name, entry.path, each) for name in sets for entry in corpus.entries(name) for each in entry.segments]
        self.segments = [each for *_, each in rows if not each.fault]
        self.kept = sorted((name, path, each.text) for name, path, each in rows if not each.fault)
        self.faults = [each.fault for *_, each in rows if each.fault]
        self.listed = {source: why for source, why, _ in corpus.not_used()}


@pytest.fixture
def folder(tmp_path):
    for number, name in enumerate("abc"):
        write_audio(tmp_path / f"corpus/{name}.wav", noise(48000, number))
    return tmp_path / "corpus"


HEADER = ["path", "text"]


@pytest.mark.parametrize("form", WORKBOOKS)
def test_every_sheet_is_read_or_listed(folder, form):
    sheets = {"train": [HEADER, ["a.wav", "A"]], "test_noisy": [["Text", "Recording"], ["B", "b.wav"]]}
    sheets |= {"old": [HEADER, ["c.wav", "C"]], "Notes": [["Made in", "March"]], "Empty": []}
    WORKBOOKS[form](folder / f"list.{form}", sheets, hidden=["old"])
    found = Read(folder)
    assert found.kept == [("test_noisy", "b.wav", "B"), ("train", "a.wav", "A")]
    assert found.listed.keys() == {f"list.{form}, old", f"list.{form}, Notes", "c.wav"}


@pytest.mark.parametrize("form", WORKBOOKS)
def test_a_merged_cell_holds_for_its_rows(folder, form):
    rows = [[*HEADER, "split"], ["a.wav", "A", "test"], ["b.wav", "B", ""], ["c.wav", "C", "train"]]
    WORKBOOKS[form](folder / f"list.{form}", {"S": rows}, merged=[(1, 2, 2)])
    assert [name for name, *_ in Read(folder).kept] == ["test", "test", "train"]


@pytest.mark.parametrize("form", FORMS[1:])
def test_tables_of_two_forms_are_both_read_and_must_agree(folder, form):
    write_table(folder / "train.csv", [HEADER, ["a.wav", "A"], ["b.wav", "B"]])
    write_table(folder / f"test.{form}", [HEADER, ["c.wav", "C"]])
    write_table(folder / f"train.{form}", [HEADER, ["a.wav", "A"]])
    found = Read(folder)
    assert found.kept == [("test", "c.wav", "C"), ("train", "a.wav", "A"), ("train", "b.wav", "B")]
    assert list(found.listed.values()) == ["repeats of an utterance"] and not found.faults
    for corrected in ([HEADER, ["a.wav", "Ah"]], [[*HEADER, "start", "end"], ["a.wav", "A", "1", "2"]]):
        write_table(folder / f"train.{form}", corrected)
        with pytest.raises(UserError, match=rf"two sources give a.wav different texts.*train.{form}"):
            Read(folder)


def test_a_table_must_agree_with_transcripts_and_with_kaldis_files(folder):
    write_table(folder / "list.csv", [HEADER, ["a.wav", "Good day."]])
    (folder / "a.lab").write_text("GOOD DAY")
    assert Read(folder).kept == [("", "a.wav", "Good day.")] and "a.lab" in Read(folder).listed
    (folder / "a.lab").write_text("GOOD NIGHT")
    with pytest.raises(UserError, match=r"list.csv:2 and a.lab .*--corpus-format"):
        Read(folder)
    (folder / "a.lab").unlink()
    (folder / "wav.scp").write_text("a a.wav")
    (folder / "text").write_text("a Good night.")
    with pytest.raises(UserError, match=r"wav.scp:1 has 'Good night.', and list.csv:2"):
        Read(folder)
    assert Read(folder, corpus_format="kaldi").kept == [("", "a.wav", "Good night.")]


@pytest.mark.parametrize("form", FORMS)
def test_blank_sets_and_errors_are_rejected(folder, form):
    rows = [["a.wav", "A", "test"], ["b.wav", "B", ""], ["c.wav", "#NAME?", "train"], ["c.wav", "#N/A", "train"]]
    write_table(folder / f"list.{form}", [[*HEADER, "split"], *rows])
    found = Read(folder)
    assert found.kept == [("test", "a.wav", "A")]
    assert [sum(words in fault for fault in found.faults) for words in ("names no set", "spreadsheet's error")] == [
        1,
        2,
    ]


SHOWN = [
    (0.5, "0%", "50%"),
    (datetime.date(2024, 3, 4), "mmmm d", "March 4"),
    (datetime.time(3, 30), "h:mm", "3:30"),
    (1, "000", "001"),
    (1234.5, "#,##0.00", "1,234.50"),
    (5, '"$"#,##0.00', "$5.00"),
    (2.5, "0", "3"),
    (0.1 + 0.2, "General", "0.3"),
    (1.5, "# ?/?", "1 1/2"),
    (5551234, "000\\-0000", "555-1234"),
    (-3, "0_);\\(0\\)", "(3)"),
    (12345, "0.00E+00", "1.23E+04"),
    (7, '0" days"', "7 days"),
    (True, "General", "TRUE"),
    (datetime.time(15, 30), "h:mm AM/PM", "3:30 PM"),
    (datetime.time(0, 0, 3, 500_000), "mm:ss.0", "00:03.5"),
    (datetime.timedelta(hours=25, seconds=5.25), "[h]:mm:ss.00", "25:00:05.25"),
    (datetime.date(2024, 3, 4), "[$-409]dddd\\,\\ d\\ mmm\\ yyyy;@", "Monday, 4 Mar 2024"),
    (datetime.datetime(2024, 3, 4, 5, 6, 7), "yyyy-mm-dd hh:mm:ss", "2024-03-04 05:06:07"),
]


def write_formats(path):
    sheet = (book := openpyxl.Workbook()).active
    for number, (value, code, _) in enumerate(SHOWN, 1):
        sheet.cell(number, 1, value).number_format = code
    book.save(path)


def test_a_cell_counts_as_it_is_shown(tmp_path, monkeypatch):
    write_formats(tmp_path / "a.xlsx")
    assert workbooks.read_workbook(tmp_path / "a.xlsx")[0].rows == [[text] for *_, text in SHOWN]
    monkeypatch.setattr(workbooks, "MAX_CELLS", 9)
    with pytest.raises(UserError, match="limit of 9 cells"):
        workbooks.read_workbook(tmp_path / "a.xlsx")


needs_libreoffice = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")


def convert(folder, form, *files):
    command = ["soffice", f"-env:UserInstallation=file://{folder}/.own", "--headless", "--convert-to", form]
    subprocess.run([*command, *files], cwd=folder, check=True)


@needs_libreoffice
@pytest.mark.parametrize("form", ["ods", "xls"])
def test_libreoffice_shows_the_same(tmp_path, form):
    write_formats(tmp_path / "a.xlsx")
    write_xlsx(tmp_path / "b.xlsx", {"S": [["x", "y"], ["z"]], "H": [["h"]]}, ["H"], [(0, 2, 1)])
    convert(tmp_path, form, "a.xlsx", "b.xlsx")
    assert workbooks.read_workbook(tmp_path / f"a.{form}")[0].rows == [[text] for *_, text in SHOWN]
    sheets = workbooks.read_workbook(tmp_path / f"b.{form}")
    assert [each.is_hidden for each in sheets] == [False, True] and sheets[0].rows == [["x", "y"], ["z", "y"]]


@pytest.mark.parametrize("form", ["xlsx", *(pytest.param(each, marks=needs_libreoffice) for each in ("ods", "xls"))])
def test_ids_are_as_shown_and_times_are_not_rounded(folder, form):
    (folder / "a.wav").rename(folder / "001.wav")
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["id", "text", "start", "end"])
    sheet.append([1, 0.5, datetime.time(3, 30), datetime.time(1, 5, 3)])
    sheet.append(["b", "One_x000D_two", 0.54, datetime.time(0, 0, 2, 400_000)])
    for cell, code in zip((*sheet[2], *sheet[3][2:]), ("000", "0%", "h:mm", "mm:ss.0", "0", "h:mm:ss"), strict=True):
        cell.number_format = code
    book.save(path := folder / "list.xlsx")
    if form != "xlsx":
        convert(folder, form, path)
        path.unlink()
    assert [(each.text, each.start, each.end) for each in Read(folder).segments] == [
        ("50%", 210, 3903),
        ("One two", 0.54, 2.4),
    ]


def test_parquet_rows_that_hold_one_recording(folder, tmp_path):
    (corpus := tmp_path / "own").mkdir()
    audio = {"bytes": (folder / "a.wav").read_bytes(), "path": "a.wav"}
    pq.write_table(
        pa.table({"audio": [audio] * 2, "text": ["A", "B"], "start": [0, 1.5], "end": [1, 3.0]}), corpus / "a.parquet"
    )
    found = prepare(corpus, "--dev-fraction", "0")["train"].values()
    assert [(each["text"], each["start"], len(samples_of(each))) for each in found] == [
        ("A", 0, 16000),
        ("B", 1.5, 24000),
    ]
    assert len(list((tmp_path / "work/data/audio").rglob("*.wav"))) == 1
    pq.write_table(
        pa.table({"audio": [audio] * 2, "text": ["A", "B"], "from": [0, 1.5], "to": [1, 3.0]}), corpus / "a.parquet"
    )
    with pytest.raises(UserError, match="may hold a segment's times"):
        Read(corpus)
    pq.write_table(pa.table({"audio": [audio], "text": ["A"], "start": [0.25], "end": [3.25]}), corpus / "a.parquet")
    assert [(each.start, each.end, each.custom) for each in Read(corpus).segments] == [
        (0, None, {"start": 0.25, "end": 3.25})
    ]


def test_shards_whose_ids_each_start_at_0(tmp_path):
    for shard in range(2):
        table = pa.table({"audio": [{"bytes": b"A", "path": None}] * 2, "id": [0, 1], "text": ["A", "B"]})
        pq.write_table(table, tmp_path / f"train-0000{shard}-of-00002.parquet")
    assert len({each.id for each in Read(tmp_path).segments}) == 4


@pytest.mark.parametrize("has_a_table", [False, True])
def test_a_link_to_a_folder_gives_no_clip_twice(tmp_path, has_a_table):
    write_audio(tmp_path / "cy/a.wav", noise(800))
    (tmp_path / ("cy/list.csv" if has_a_table else "cy/a.txt")).write_text(
        "id,path,text\nu1,a.wav,Hi" if has_a_table else "Hi"
    )
    for name in ("a_link", "latest"):
        (tmp_path / name).symlink_to("cy")
    found = Read(tmp_path)
    assert found.kept == [("", "cy/a.wav", "Hi")] and not found.faults
    assert sorted(source.partition("/")[0] for source in found.listed) == ["a_link", "latest"]
    (tmp_path / "test").symlink_to("cy")
    assert Read(tmp_path).kept == [("test", "test/a.wav", "Hi")]


@pytest.mark.parametrize("names", [("anna", "ben"), ("0", "1"), ("Anna Smith", "Anna Smith")])
def test_pipers_speakers(folder, names):
    (folder / "metadata.csv").write_text(f"a|{names[0]}|Good morning.\nb|{names[1]}|Thank you.\n")
    assert tuple(each.speaker for each in Read(folder).segments) == names


@pytest.mark.parametrize("duration", [1.0, 3.0], ids=["of the segment", "of the file"])
def test_speechbrains_times_count_samples(folder, duration):
    row = f"u1,{duration},$data_root/a.wav,16000,32000,s,HI"
    (folder / "train.csv").write_text(f"ID,duration,wav,start,stop,spk_id,wrd\n{row}")
    assert [(each.start, each.end, each.speaker) for each in Read(folder).segments] == [(1, 2, "s")]


def test_what_is_not_used_is_printed_and_in_the_table_and_the_report(folder):
    (folder / "list.csv").write_text("My corpus\npath,text\na.wav,Hi\n# later\nb.wav,Ho\n")
    (folder / "=cmd.doc").write_text("")
    output = (recipe := custom_recipe(folder)).run("--stop-stage", "1", "--report", "true")
    table, page = (
        (recipe.work / name).read_text() for name in ("data/manifests/custom_not_used.tsv", "exp/report/index.html")
    )
    assert [line.split("\t")[0] for line in table.splitlines()] == [
        "source",
        "list.csv:1",
        "list.csv:4",
        "c.wav",
        "'=cmd.doc",
    ]
    assert all(name in output and name in page for name in ("list.csv:1", "list.csv:4", "c.wav", "=cmd.doc"))


def test_naming_the_encoding_recomputes_no_audio(folder):
    (folder / "list.csv").write_text("path,text\na.wav,Café\nb.wav,Thé")
    (recipe := custom_recipe(folder)).run("--stop-stage", "4")
    before = {path: path.stat().st_mtime_ns for path in recipe.work.glob("data/fbank/*/*")}
    (folder / "list.csv").write_text("path,text\na.wav,Café\nb.wav,Thé", "cp1252")
    assert "list.csv:2" in recipe.fail("--stop-stage", "4")
    recipe.run("--stop-stage", "4", "--text-encoding", "cp1252")
    assert before and before == {path: path.stat().st_mtime_ns for path in before}


def test_every_file_and_row_of_random_tables_is_kept_or_listed(tmp_path):
    for seed in range(120):
        draw, expected, faulty, files = random.Random(seed), [], 0, set()
        (folder := tmp_path / str(seed)).mkdir()
        clips = [f"clip{number}.wav" for number in range(12)]
        for name in (*clips, *(others := draw.sample(["cover.jpg", "README.md", "stray.srt", "info.json"], 2))):
            (folder / name).write_text("")
        for own_set in draw.sample(["train", "dev", "test"], draw.randint(1, 3)):
            header, rows = draw.sample([*HEADER, "speaker"], 3), []
            for _ in range(draw.randint(1, 4)):
                text = draw.choice(["Good day.", 'He said, "go"', "007", "1,5", "今天", "a;b|c", "#1", "", "#REF!"])
                record = {"path": clips.pop(), "text": text, "speaker": draw.choice(["anna", "7", ""])}
                rows.append([record[name] for name in header])
                faulty += text in ("", "#REF!")
                expected += [(own_set, record["path"], text)] * (text not in ("", "#REF!"))
            for form in (forms := draw.sample(FORMS, draw.randint(1, 2))):
                write_table(folder / f"{own_set}.{form}", [header, *rows])
            files |= {(own_set, number) for number in range(len(rows) * (len(forms) - 1))}
        found = Read(folder)
        assert (found.kept, len(found.faults)) == (sorted(expected), faulty), seed
        repeats = [source for source, why in found.listed.items() if why == "repeats of an utterance"]
        assert len(repeats) == len(files) and found.listed.keys() - set(repeats) == {*clips, *others}, seed


def test_a_recording_in_two_formats_is_taken_once(folder):
    write_audio(folder / "a.ogg", noise(48000))
    write_audio(folder / "b.ogg", noise(16000))
    found = Read(folder)
    assert [path for _, path, _ in found.kept] == ["a.wav", "b.ogg", "b.wav", "c.wav"] and list(found.listed) == [
        "a.ogg"
    ]


def test_two_rows_with_different_texts_for_the_same_audio_are_rejected(folder):
    write_table(folder / "a.csv", [["id", *HEADER], ["u1", "a.wav", "A"], ["u2", "a.wav", "B"], ["u3", "b.wav", "C"]])
    found = Read(folder)
    assert found.kept == [("", "b.wav", "C")] and all("different texts" in fault for fault in found.faults)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("blank", ["", "NaN"])
def test_only_a_recordings_last_row_may_lack_its_end(folder, form, blank):
    times = {"A": ("0", blank), "B": ("0.5", "1"), "C": ("1", blank)}
    write_table(folder / f"a.{form}", [[*HEADER, "start", "end"], *(["a.wav", t, *own] for t, own in times.items())])
    found = Read(folder)
    assert [text for *_, text in found.kept] == ["B", "C"]
    assert len(found.faults) == 1 and "has no end, though" in found.faults[0]


def test_timed_files_in_parallel_folders(tmp_path):
    for speaker in ("anna", "ben"):
        write_audio(tmp_path / f"wav/{speaker}/1.wav", noise(800))
        (tmp_path / "out" / speaker).mkdir(parents=True)
        (tmp_path / f"out/{speaker}/1.srt").write_text(f"00:00:00 --> 00:00:01\n{speaker}")
    assert Read(tmp_path).kept == [("", f"wav/{speaker}/1.wav", speaker) for speaker in ("anna", "ben")]


def test_common_voices_other_shards(tmp_path):
    for name in ("train", "invalidated"):
        table = pa.table({"audio": [{"bytes": b"A", "path": None}], "sentence": [name]})
        pq.write_table(table, tmp_path / f"{name}-00000-of-00001.parquet")
    assert [text for *_, text in Read(tmp_path).kept] == ["train"]
