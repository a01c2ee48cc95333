import json
import random

import pytest

from khumbu.errors import UserError
from khumbu.storage import json_stream, text_files
from khumbu.storage.text_files import TextFiles


def read(tmp_path, data, encoding=None):
    (tmp_path / "a.txt").write_bytes(data)
    return "".join(TextFiles(encoding, "--text-encoding").lines(tmp_path / "a.txt"))


@pytest.mark.parametrize(
    ("text", "encoding", "line"),
    [
        ("Le café était déjà fermé\n", "cp1252", 1),
        ("one\r\nпривет, как дела\n", "cp1251", 2),
        ("x\n" * 700_000 + "今天 天气 好\n", "gb18030", 700_001),
        ("Hello\n", "utf-16-le", 1),
    ],
    ids=range(4),
)
def test_only_a_mark_or_the_option_gives_another_encoding(tmp_path, text, encoding, line):
    with pytest.raises(UserError, match=rf"a\.txt:{line}: .*--text-encoding"):
        read(tmp_path, text.encode(encoding))
    for written in (encoding, "utf-8", "utf-8-sig", "utf-16", "utf-32"):
        assert read(tmp_path, text.encode(written), encoding) == text.replace("\r", "")


@pytest.mark.parametrize("option", [None, "cp1252"])
def test_a_stray_byte_does_not_garble_the_rest(tmp_path, option):
    with pytest.raises(UserError, match=r"a\.txt:3: the line is not valid UTF-8"):
        read(tmp_path, "café\n".encode() * 2 + "it\u2019s\n".encode("cp1252"), option)


def test_the_limit_on_a_line(tmp_path):
    longest = b"x" * (text_files.MAX_LINE_CHARACTERS - 1) + b"\n"
    assert len(read(tmp_path, longest)) == 16 << 20
    with pytest.raises(UserError, match=r"a.txt:2: the line is over the limit of 16,777,216"):
        read(tmp_path, b"ok\nx" + longest)


def random_json(rng, depth):
    kind = rng.randrange(4 if depth else 2)
    if kind < 2:
        return "".join(rng.choices('{}[]"\\,:é audios', k=rng.randint(0, 6))) if kind else rng.random()
    values = [random_json(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return values if kind == 2 else {rng.choice(["audios", "}", '\\"']): value for value in values}


def test_streamed_items_equal_jsons_whatever_the_block_size(tmp_path, monkeypatch):
    rng, path = random.Random(0), tmp_path / "a.json"
    for _ in range(200):
        items = [{"x": random_json(rng, 3)} for _ in range(rng.randint(0, 5))]
        document = {"before": random_json(rng, 3), "audios": items, "after": random_json(rng, 3)}
        monkeypatch.setattr(json_stream, "_BLOCK_BYTES", rng.choice([4, 7, 64, 4096]))
        for key, value in (("audios", document), (None, items)):
            text = json.dumps(value, indent=rng.choice([None, 1]), ensure_ascii=False)
            path.write_text(text, encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
            assert [json.loads(item) for item in json_stream.array_items(path, key, TextFiles())] == items
            path.write_text(text[: rng.randrange(len(text))], encoding="utf-8")
            with pytest.raises(UserError, match="not valid JSON"):
                list(json_stream.array_items(path, key))


def test_the_limits_on_json(tmp_path, monkeypatch):
    path = tmp_path / "a.json"
    path.write_text('{"audios": [{"x": ' + "[" * 61 + "]" * 61 + "}]}")
    assert len(list(json_stream.array_items(path, "audios"))) == 1
    path.write_text('{"audios": [{"x": ' + "[" * 62 + "]" * 62 + "}]}")
    with pytest.raises(UserError, match="limit of 64 levels"):
        list(json_stream.array_items(path, "audios"))
    json_stream.require_shallow(b'{"text": "' + b"[" * 1000 + b'"}', "here")
    with pytest.raises(UserError, match=r"here: .* limit of 64 levels"):
        json_stream.require_shallow(b"[" * 100_000, "here")
    monkeypatch.setattr(json_stream, "MAX_ITEM_BYTES", 1 << 20)
    path.write_text('{"audios": [{"x": "' + "y" * (9 << 20) + '"}]}')
    with pytest.raises(UserError, match="entry over the limit"):
        list(json_stream.array_items(path, "audios"))
