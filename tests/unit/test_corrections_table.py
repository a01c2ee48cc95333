"""corrections.tsv as people and spreadsheets save it, and as the page writes it."""

import random

import pytest

from khumbu.corrections.table import add_row, corrections_in, remove_rows
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import UserError


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "corrections.tsv").write_bytes(text.encode(encoding))
    return corrections_in([path])


@pytest.mark.parametrize(
    ("text", "texts"),
    [
        ('id\ttext\tspeaker\na\t"one\ttwo"\t\nb\t"say ""so""\nnow"\t\n', ["one two", 'say "so" now']),
        ('id\ttext\na\t"It starts here\nb\tand ends here"\n', ['"It starts here', 'and ends here"']),
        ('id\ttext\na\t"Yes," she said\n', ['"Yes," she said']),
        ("ID;Text;my notes\r\na;Grüße;see later\r\n;;\r\nb;'=1\r\n", ["Grüße", "=1"]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_texts_are_read_as_they_were_meant(tmp_path, text, texts, encoding):
    assert [(row.text, row.speaker) for row in read(tmp_path, text, encoding)] == [(each, "") for each in texts]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tHello\n", ":1: the first line must name the columns"),
        ("id\ttxet\na\tHello\n", "Did you mean text"),
        ("id,text\na,Hello, you\n", ":2: the row has more cells"),
        ("id\ttext\na\t#NAME?\n", "a spreadsheet has put its error"),
        ("id\ttext\n<<<<<<< HEAD\na\tHello\n", ":2: git has marked a conflict"),
    ],
)
def test_a_faulty_table_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("separator", "\t,;")
def test_any_text_comes_back_and_undoing_restores_the_file(tmp_path, separator):
    typed, draw = "id\ttext\tnote\n# mine\nu\tby hand\tkeep this\n".replace("\t", separator), random.Random(0)
    read(tmp_path, typed)
    work, path = WorkDir(tmp_path), tmp_path / "corrections.tsv"
    texts = ["".join(draw.choices("\"'=+-@\t\n,; aé<", k=6)) + "z" for _ in range(60)]
    for number, text in enumerate(texts):
        add_row(work, lambda cells={"id": f"u{number}", "text": text}: cells)
    assert [row.text for row in corrections_in([path])] == ["by hand", *(" ".join(each.split()) for each in texts)]
    remove_rows(work, path, lambda row: row.id != "u")
    assert path.read_text() == typed
