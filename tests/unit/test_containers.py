"""Corpora in spreadsheets, Parquet and tar files, as other tools write them."""

import datetime
import io
import tarfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from khumbu.corpora.custom.corpus import CustomCorpus
from khumbu.corpora.members import bytes_of
from khumbu.corpora.options import Earlier, ReadingOptions
from khumbu.corpora.withdrawn import Withdrawn
from khumbu.errors import UserError
from khumbu.exports.utterance import fields_of


def read(folder, **options):
    corpus = CustomCorpus(
        ReadingOptions(corpus_dir=folder, **options), Earlier(*[Path("/nowhere")] * 3, lambda: None, Withdrawn())
    )
    sets = corpus.parts(tuple(corpus.sets_on_disk()))
    return [(name, entry, segment) for name in sets for entry in corpus.entries(name) for segment in entry.segments]


def test_a_workbook_with_a_title_sheets_for_sets_and_cells_of_every_type(tmp_path):
    (tmp_path / "19.wav").touch()
    book = openpyxl.Workbook()
    book.active.append(["Notes", "on the corpus"])
    for title, text in (("Train", 'One, "two"\nthree'), ("test", 42)):
        sheet = book.create_sheet(title)
        for row in (["My corpus"], [], ["file", "Text", "speaker", "start", "end", "score", "room"]):
            sheet.append(row)
        sheet.append([19, text, 7, datetime.time(0, 0, 3, 500_000), 4.25, 3.5, "007"])
        sheet["D4"].number_format = "mm:ss.0"
    book.save(tmp_path / "list.xlsx")
    (tmp_path / "~$list.xlsx").write_text("a lock")
    expected = [
        (name, "19.wav", text, "7", 3.5, 4.25, {"score": 3.5, "room": "007"})
        for name, text in (("test", "42"), ("train", 'One, "two" three'))
    ]
    for given in (tmp_path, tmp_path / "list.xlsx"):
        assert [(n, e.path, s.text, s.speaker, s.start, s.end, s.custom) for n, e, s in read(given)] == expected


def test_parquet_as_the_hub_has_it(tmp_path):
    rows = [
        {
            "audio": {"bytes": b"%d" % n, "path": f"{n}.mp3"},
            "sentence": f"t{n}",
            "gender": n % 2,
            "begin_time": 90.0 + n,
        }
        | {"id": f"u{9 - n}", "embedding": [0.5], "when": datetime.date(2020, 1, 2), "wer": float("nan")}
        for n in range(5)
    ]
    labels = '{"info": {"features": {"gender": {"_type": "ClassLabel", "names": ["male", "female"]}}}}'
    table = pa.Table.from_pylist(rows).replace_schema_metadata({"huggingface": labels})
    (tmp_path / "data").mkdir()
    pq.write_table(
        table, path := tmp_path / "data/validation-00000-of-00001-0123456789abcdef.parquet", row_group_size=2
    )
    found = read(tmp_path)
    assert [(bytes_of(path, e.member), e.member.ending, s.id, s.text) for _, e, s in found] == [
        (b"%d" % n, ".mp3", f"u{9 - n}", f"t{n}") for n in range(5)
    ]
    name, _, segment = found[1]
    assert (name, segment.gender, segment.start, segment.custom) == (
        "validation",
        "female",
        0,
        {"begin_time": 91, "when": "2020-01-02"},
    )
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match="cut short"):
        read(tmp_path)


def test_parquet_with_samples_or_with_paths(tmp_path):
    pq.write_table(
        pa.table({"audio": [{"array": [0.25, -0.5], "sampling_rate": 8000}], "text": ["a"]}),
        path := tmp_path / "a.parquet",
    )
    ((_, entry, _),) = read(path)
    np.testing.assert_equal(soundfile.read(io.BytesIO(bytes_of(path, entry.member))), ([0.25, -0.5], 8000))
    (tmp_path / "x.wav").touch()
    pq.write_table(
        pa.table(
            {"audio": [{"bytes": None, "path": "x.wav"}], "text": ["a"]},
            pa.schema({"audio": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "text": pa.string()}),
        ),
        path,
    )
    assert [(entry.path, entry.member) for _, entry, _ in read(tmp_path)] == [("x.wav", None)]


def test_a_webdataset_with_faults(tmp_path):
    files = {
        "../a.mp3": b"A",
        "../a.json": b'{"text": "one", "dnsmos": 3.2}',
        "b.flac": b"B",
        "b.txt": b"\xef\xbb\xbftwo\r\n",
    }
    files |= {"c.txt": b"no audio", "d.wav": b"D", "d.json": b"{"}
    with tarfile.open(path := tmp_path / "train-000000.tar", "w") as tar:
        for name, data in files.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(info, io.BytesIO(data))
    found = read(tmp_path)
    assert [(bytes_of(path, e.member), s.text, s.custom) for _, e, s in found if e.member] == [
        (b"A", "one", {"dnsmos": 3.2}),
        (b"B", "two", None),
    ]
    assert sorted(segment.id for *_, segment in found if segment.fault) == ["c", "d"]
    for length in (2048, 2100, 1600):
        path.write_bytes(path.read_bytes()[:length].ljust(length, b"x"))
        with pytest.raises(UserError, match="cut short"):
            read(tmp_path)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"target": ["Good morning"] * 2}, "--text-column"),
        ({"text": ["a", "b"], "partition": ["tr", "tt"]}, "--set-column"),
    ],
)
def test_text_or_sets_under_an_unknown_name_stop_the_run_though_the_first_row_has_no_audio(tmp_path, more, message):
    pq.write_table(pa.table({"audio": [None, {"bytes": b"A", "path": "a.wav"}]} | more), tmp_path / "a.parquet")
    with pytest.raises(UserError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    ("value", "exported"),
    [
        ("/home/anna/My Files/a b.wav", "a b.wav"),
        (r"\\nas\anna\a.wav", "a.wav"),
        ("sox /home/anna/a.wav ~/x/b.wav", "sox a.wav b.wav"),
        ('{"path": "C:\\\\Users\\\\anna\\\\a.wav"}', '{"path": "a.wav"}'),
        *((same, same) for same in ("/ab/ /cd/", "https://example.org/a/b", "openai/whisper-small", "1/2/2020")),
    ],
)
def test_paths_in_fields_are_not_exported(value, exported):
    assert fields_of({"field": [value]}) == {"field": [exported]}


def test_parquet_rows_keep_their_names_without_ids_of_their_own_or_a_text(tmp_path):
    audio = [{"bytes": b"A", "path": name} for name in ("4507-16021-0002.flac", "0.wav")]
    pq.write_table(
        pa.table({"audio": audio, "id": [5, 5], "text": [None, None], "speaker": [19.0, None]}), tmp_path / "a.parquet"
    )
    assert [(s.id, s.text, s.fault, s.speaker, s.custom) for *_, s in read(tmp_path)] == [
        ("4507-16021-0002", None, None, "19", {"source_id": 5}),
        ("a-0", None, None, None, {"source_id": 5}),
    ]


def test_a_tar_of_clips_and_their_table_is_no_webdataset(tmp_path):
    with tarfile.open(tmp_path / "corpus.tar", "w") as tar:
        for name in ("a.flac", "b.flac", "metadata.csv"):
            tar.addfile(tarfile.TarInfo(name))
    with pytest.raises(UserError, match=r"metadata\.csv belongs to no clip"):
        read(tmp_path)
