"""Downloads, against a server of the tests' own on the loopback address."""

import bz2
import gzip
import hashlib
import io
import lzma
import random
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from khumbu.cli.one_stage import run_one_stage
from khumbu.corpora import aishell, baker, download, librispeech, libritts, ljspeech, musan
from khumbu.errors import Unavailable, UserError
from khumbu.recipe.configuring import read_command_line
from support import tts_corpora

DATA = bytes(range(256)) * 4000


def md5(data):
    return hashlib.md5(data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers.get("Range")
        server.requests.append(wanted)
        data = server.files.get(self.path)
        start = int(wanted[6:].partition("-")[0]) if wanted and server.resumes else 0
        if data is None or start >= len(data):
            self.send_error(404 if data is None else 416)
            return
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(data) - start))
        self.end_headers()
        self.wfile.write(data[start : server.breaks.pop(0) if server.breaks else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.breaks, server.requests, server.resumes = {"/a": DATA}, [], [], True
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_download_that_breaks_off_resumes(server, tmp_path):
    server.breaks = [1000, 500_000]
    download.download(f"{server.url}/a", tmp_path / "a", md5(DATA))
    assert server.requests == [None, "bytes=1000-", "bytes=500000-"]
    assert (tmp_path / "a").read_bytes() == DATA


def test_a_later_run_resumes_too(server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "ATTEMPTS", 1)
    server.breaks = [1000, 0]
    with pytest.raises(Unavailable, match="broke off"):
        download.download(f"{server.url}/a", tmp_path / "a", md5(DATA))
    assert not (tmp_path / "a").exists()
    download.download(f"{server.url}/a", tmp_path / "a", md5(DATA))
    assert server.requests[-1] == "bytes=1000-"


@pytest.mark.parametrize(("have", "resumes"), [(777, False), (len(DATA), True)])
def test_a_server_that_starts_again_or_has_no_more(server, tmp_path, have, resumes):
    server.resumes = resumes
    (tmp_path / "a.partial").write_bytes(DATA[:have])
    download.download(f"{server.url}/a", tmp_path / "a", md5(DATA))
    assert (tmp_path / "a").read_bytes() == DATA


@pytest.mark.parametrize(
    ("name", "kind"),
    [("../x", tarfile.REGTYPE), ("a/../../x", tarfile.REGTYPE), ("{}/x", tarfile.REGTYPE), ("x", tarfile.SYMTYPE)],
)
def test_members_that_could_leave_the_folder_are_refused(tmp_path, name, kind):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as tar:
        member = tarfile.TarInfo(name.format(tmp_path))
        member.type, member.linkname = kind, ".."
        tar.addfile(member, io.BytesIO())
    with pytest.raises(UserError, match="is refused"):
        download.unpack(tmp_path / "a.tar.gz", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["a.tar.gz"]


@pytest.fixture
def stage_0(server, spoken_corpus, tmp_path):
    """In this process, so that a test can put its own archive's checksum in the table."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        tar.add(spoken_corpus / "dev-clean-2", "LibriSpeech/dev-clean-2")
    server.files["/31/dev-clean-2.tar.gz"] = data.getvalue()
    words = ["--recipe", "mini_librispeech", "--work-dir", str(tmp_path), "--train-sets", "", "--mirror", server.url]
    return lambda *more: run_one_stage("download", read_command_line([*words, *more]), under_run_sh=False)


@pytest.mark.parametrize("compress", [bz2.compress, gzip.compress, lzma.compress])
def test_an_archive_of_several_streams_unpacks_whole_or_is_refused(tmp_path, compress):
    data, whole = random.Random(0).randbytes(50_000), io.BytesIO()
    with tarfile.open(fileobj=whole, mode="w") as tar:
        for name in "abc":
            (member := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(member, io.BytesIO(data))
    streams = [compress(whole.getvalue()[first : first + 30_000]) for first in range(0, whole.tell(), 30_000)]
    (archive := tmp_path / "archive").write_bytes(b"".join(streams))
    download.unpack(archive, tmp_path / "out")
    assert [(tmp_path / "out" / name).read_bytes() for name in "abc"] == [data] * 3
    for damaged in (streams[:3], [*streams[:2], streams[2][:-5000], *streams[3:]]):
        archive.write_bytes(b"".join(damaged))
        with pytest.raises(UserError, match="cannot be unpacked"):
            download.unpack(archive, tmp_path / "other")


def test_a_wrong_checksum_is_not_marked_done(stage_0, tmp_path, capsys):
    with pytest.raises(UserError, match="not 6d7ab67ac6a1d2c993d050e16d61080d"):
        stage_0()
    assert not list((tmp_path / "download").iterdir())
    stage_0("--status")
    assert "not run yet" in capsys.readouterr().out


def test_stage_0_downloads_once(stage_0, server, tmp_path, monkeypatch, capsys):
    archive = librispeech.ARCHIVES["dev-clean-2"]._replace(checksum=md5(server.files["/31/dev-clean-2.tar.gz"]))
    monkeypatch.setitem(librispeech.ARCHIVES, "dev-clean-2", archive)
    stage_0()
    unpacked = tmp_path / "download/LibriSpeech/dev-clean-2"
    times = {path: path.stat().st_mtime for path in unpacked.rglob("*.flac")}
    assert len(times) == 8 and "utterances in 8 " in capsys.readouterr().out

    server.requests.clear()
    unpacked.rename(tmp_path / "elsewhere")
    stage_0()
    assert {path: path.stat().st_mtime for path in unpacked.rglob("*.flac")} == times
    (tmp_path / "download/dev-clean-2.tar.gz").unlink()
    stage_0()
    assert capsys.readouterr().out.splitlines()[-2].endswith("up to date") and not server.requests


def test_a_missing_archive_stops_the_run_before_it_starts(stage_0, tmp_path):
    with pytest.raises(UserError, match=r"(?s)nothing was run.*train-clean-5.tar.gz: HTTP Error 404.*--corpus-dir"):
        stage_0("--train-sets", "train-clean-5")
    assert not list(tmp_path.iterdir())


def test_a_corpus_linked_into_download_is_used_and_left_alone(stage_0, server, corpus, tmp_path):
    (tmp_path / "download").mkdir()
    (tmp_path / "download/LibriSpeech").symlink_to(corpus)
    before = {path: path.stat().st_ino for path in corpus.rglob("*")}
    stage_0("--force")
    assert not server.requests and {path: path.stat().st_ino for path in corpus.rglob("*")} == before


def test_musan_is_downloaded_when_asked_for(stage_0, server, spoken_corpus, tmp_path, monkeypatch):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for part in musan.PARTS:
            tar.add(next(spoken_corpus.rglob("*.flac")), f"musan/{part}/{part}-0.flac")
    server.files["/17/musan.tar.gz"] = data.getvalue()
    monkeypatch.setattr(musan, "ARCHIVE", musan.ARCHIVE._replace(checksum=md5(data.getvalue())))
    stage_0("--corpus-dir", str(spoken_corpus))
    assert not server.requests
    stage_0("--musan")
    assert len(list((tmp_path / "download/musan").glob("*/*.flac"))) == 3


def packed(folder, mode):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as tar:
        tar.add(folder, folder.name)
    return data.getvalue()


@pytest.mark.parametrize("name", ["ljspeech", "baker_zh", "aishell", "libritts_r"])
def test_the_tts_corpora_come_from_a_mirror(name, server, tmp_path, monkeypatch, capsys):
    sets = []
    if name == "libritts_r":
        server.files["/141/dev_clean.tar.gz"] = data = packed(tts_corpora.libritts(tmp_path, "LibriTTS_R"), "w:gz")
        archives, sets = libritts.LibriTtsR.all_archives, ["--train-sets=", "--test-sets=", "--dev-sets=dev-clean"]
        monkeypatch.setitem(archives, "dev-clean", archives["dev-clean"]._replace(checksum=md5(data)))
    elif name == "aishell":
        top = tts_corpora.aishell(tmp_path)
        for part in list(top.glob("wav/*")):
            part.with_suffix(".tar.gz").write_bytes(packed(part, "w:gz"))
            shutil.rmtree(part)
        server.files["/33/data_aishell.tgz"] = data = packed(top, "w:gz")
        monkeypatch.setattr(aishell, "ARCHIVE", aishell.ARCHIVE._replace(checksum=md5(data)))
    else:
        reader, make = (
            (ljspeech.LjSpeech, tts_corpora.ljspeech) if name == "ljspeech" else (baker.Baker, tts_corpora.baker)
        )
        server.files[f"/{reader.archive.file}"] = data = packed(make(tmp_path), "w:bz2")
        monkeypatch.setattr(reader, "archive", reader.archive._replace(checksum=hashlib.sha256(data).hexdigest()))
    words = ["--recipe", name, "--work-dir", str(tmp_path / "work"), "--mirror", server.url, *sets]
    run_one_stage("download", read_command_line(words), under_run_sh=False)
    assert f"utterances in { {'libritts_r': 2, 'aishell': 8}.get(name, 5) } " in capsys.readouterr().out
