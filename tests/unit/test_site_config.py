"""queue.conf and slurm.conf, and what a request comes to under them."""

import pytest

from khumbu.engine.launchers.job_script import QueueFiles
from khumbu.engine.launchers.scheduler import task_numbers
from khumbu.engine.launchers.site_config import read_site_config
from khumbu.errors import UserError

SITE = """\
# Our cluster, café floor
command qsub -v PATH -cwd -l arch=*64* -M $SITE_USER  # mail
option mem=* -l mem_free=$0,ram_free=$0
option mem=0          # nothing
default gpu=0
option gpu=0 -q all.q
option gpu=* -l gpu=$0 -q '*.q'
option max_jobs_run=* -tc $0
"""
AS_SAVED = {
    "plain": SITE.encode(),
    "bom and crlf": SITE.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": SITE.replace("\n", "\r").encode(),
    "utf-16": SITE.encode("utf-16"),
    "latin-1": SITE.encode("latin-1"),
    "tabs and spaces": "".join(f" \t{line.replace(' ', chr(9))} \t\n\n" for line in SITE.splitlines()).encode(),
    "no last newline": SITE.rstrip().encode(),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(data):
        (tmp_path / "queue.conf").write_bytes(data)
        return read_site_config(tmp_path / "queue.conf")

    monkeypatch.setenv("SITE_USER", "ada")
    return read


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_sites_file_as_people_save_it(read, form):
    config = read(AS_SAVED[form])
    assert config.command == ["qsub", "-v", "PATH", "-cwd", "-l", "arch=*64*", "-M", "ada"]
    assert config.words_for({"mem": "4G"}) == ["-q", "all.q", "-l", "mem_free=4G,ram_free=4G"]
    assert config.words_for({"mem": "0", "gpu": "2"}) == ["-l", "gpu=2", "-q", "*.q"]


def test_a_value_stays_one_word_of_text(read):
    assert read(SITE.encode()).words_for({"max_jobs_run": "1; $(rm x) $HOME"})[-2:] == ["-tc", "1; $(rm x) $HOME"]


def test_an_option_or_value_that_the_site_has_not_declared(read):
    config = read(b"command qsub\noption num_threads=* -pe smp $0\noption queue=long -q long.q\n")
    with pytest.raises(UserError, match=r"--num-thread is not in .*queue.conf. Did you mean --num-threads"):
        config.words_for({"num_thread": "2"})
    with pytest.raises(UserError, match="allows only long for --queue, not 'short'"):
        config.words_for({"queue": "short"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no `command` line"),
        ("command qsub\noptoin mem=* -l m=$0", "queue.conf:2: cannot read 'optoin"),
        ("command qsub\noption mem = * -l m=$0", "queue.conf:2: cannot read"),
        ("command qsub\noption mem=* -l m=4G", r"queue.conf:2: `option mem=\*` needs \$0"),
        ("command qsub -q 'all.q", "queue.conf:1: no closing quotation"),
        ("command qsub -M $(whoami)", "needs a shell"),
        ("command qsub –cwd", "typographic quote or dash"),
        ("command qsub\n" + "#" * (1 << 20), "limit of 1 MiB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_file_gets_its_line_and_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text.encode())


@pytest.mark.parametrize(
    ("log", "script"),
    [
        ("/exp/tri1/log/align.JOB.log", "/exp/tri1/q/align.sh"),
        ("/exp/log/fbank/a.JOB.log", "/exp/log/fbank/q/a.sh"),
        ("/exp/splitJOB/log/a.log", "/exp/q/a.sh"),
        ("/exp/JOB.log", "/exp/q/log.sh"),
    ],
)
def test_the_queue_folder_is_where_kaldi_keeps_it(log, script):
    assert str(QueueFiles.beside(log, "JOB").script) == script


def test_task_lists_of_both_schedulers():
    lists = ("3", "3-7:2", "1,4-5%2", "N/A", "")
    assert [task_numbers(text) for text in lists] == [[3], [3, 5, 7], [1, 4, 5], [1], [1]]
