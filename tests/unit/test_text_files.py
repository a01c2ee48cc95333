import json
import random

import pytest

from khumbu.errors import UserError
from khumbu.storage import json_stream, text_files
from khumbu.storage.text_files import TextFiles


def read(tmp_path, data, encoding=None):
    (tmp_path / "a.txt").write_bytes(data)
    texts = TextFiles(encoding)
    return "".join(texts.lines(tmp_path / "a.txt")), texts.notices()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Le café était déjà fermé\n", "Windows-1252"),
        ("ação\n", "Windows-1252"),
        ("It’s “quoted” – Größe\n", "Windows-1252"),
        ("a.wav,我用iPhone，很好。\n", "GB18030"),
        ("你好", "GB18030"),
        ("one\nпривет, как дела\n", "Windows-1251"),
        ("x\n" * 700_000 + "今天 天气 好\n", "GB18030"),
    ],
    ids=range(7),
)
def test_legacy_encodings_are_worked_out_with_a_notice(tmp_path, text, encoding):
    found, (notice,) = read(tmp_path, text.encode(encoding))
    assert found == text and encoding.lower() in notice and "--text-encoding" in notice
    for unicode in ("utf-8", "utf-8-sig", "utf-16"):
        assert read(tmp_path, text.encode(unicode)) == (text, [])


def test_a_named_encoding_is_for_files_that_are_not_unicode(tmp_path):
    assert read(tmp_path, "да".encode("koi8-r"), "koi8-r") == ("да", [])
    assert read(tmp_path, "да".encode(), "koi8-r") == ("да", [])
    with pytest.raises(UserError, match=r"a\.txt is not valid utf-8.*--text-encoding"):
        read(tmp_path, "café\n".encode() * 2000 + "café\n".encode("cp1252"))


def test_the_limit_on_a_line(tmp_path):
    longest = b"x" * (text_files.MAX_LINE_CHARACTERS - 1) + b"\n"
    assert len(read(tmp_path, longest)[0]) == 16 << 20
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
