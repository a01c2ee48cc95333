"""The manual, as it is written."""

import re
import runpy
import shlex
import shutil
import subprocess

from khumbu.cli.help import options_page
from khumbu.recipe.configuring import PER_RUN
from khumbu.recipe.finding import built_in, scripts_with
from khumbu.settings.command_line import parse_command_line
from khumbu.settings.option import Option
from support import corpora, models, tts_corpora
from support.driving import ROOT, warm_environment
from support.own_steps import EXAMPLES

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("egs/*/README.md")),
]
# In the order of a reader, since later ones use the first one's work directory.
WITH_COMMANDS = tuple(
    f"docs/{name}"
    for name in (
        *("tutorial-indexes", "tutorial-dataset", "tutorial-cluster", "student", "running", "audit", "custom"),
        *("longform", "exports", "shaping", "changing-cuts", "tts", "pretraining", "own-steps", "corrections"),
    )
)


def blocks(page, kind):
    return [
        text for own, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S) if kind in (own, None)
    ]


def in_hub_cache(home, name, folder):
    entry = home / "hub" / f"models--{name.replace('/', '--')}"
    shutil.copytree(folder, entry / "snapshots" / ("0" * 40))
    (entry / "refs").mkdir()
    (entry / "refs/main").write_text("0" * 40)


def test_the_commands_run(tmp_path, spoken_corpus, tiny_encodec, monkeypatch, capsys):
    assert {page for page in PAGES if blocks(page, "sh")} == {ROOT / f"{name}.md" for name in WITH_COMMANDS}
    in_hub_cache(tmp_path, "facebook/encodec_24khz", tiny_encodec)
    teacher = models.save_teacher(tmp_path / "teacher", models.make_teacher(num_hidden_layers=9))
    in_hub_cache(tmp_path, "facebook/wav2vec2-base-960h", teacher)
    (tmp_path / "work").mkdir()
    (tmp_path / "work/settings.yaml").write_text("max_teacher_wer: 1000\n")  # that teacher has seeded weights
    (tmp_path / "from_talks").mkdir()
    # Seeded models would hear no words and no turns.
    (tmp_path / "from_talks/settings.yaml").write_text("transcriber: none\nspeakers: given\n")
    (tmp_path / "LibriSpeech").symlink_to(spoken_corpus)
    tts_corpora.ljspeech(tmp_path)
    for number, samples in enumerate(corpora.speech(spoken_corpus, 16000, 9).reshape(3, -1)):
        for name in (f"recordings/anna/{number}.wav", f"music/{number}.flac", "talk.mp3", "talks/a.wav"):
            corpora.write_audio(tmp_path / name, samples)
        (tmp_path / f"recordings/anna/{number}.txt").write_text("Good morning.")
    variables = warm_environment(HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path / "hub"))
    (tmp_path / "my_recipe/local").mkdir(parents=True)
    (tmp_path / "my_recipe/local/peak.py").write_text(EXAMPLES["peak"])
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in WITH_COMMANDS:
        for block in blocks(ROOT / f"{name}.md", "sh"):
            result = subprocess.run(["bash", "-exc", block], cwd=ROOT, env=variables, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
        for place, block in enumerate(blocks(ROOT / f"{name}.md", "python") if "tutorial" in name else ()):
            (program := tmp_path / f"{place}.py").write_text(block)
            runpy.run_path(str(program))
            assert " 80" in capsys.readouterr().out
    assert "Good evening." in (tmp_path / "mine/corrections.tsv").read_text()
    assert "not applied" not in (tmp_path / "mine/exp/log/corrections/stage.log").read_text()
    assert "named in --exclude-ids: 2" in (tmp_path / "work/exp/log/cuts/stage.log").read_text()


def test_the_other_commands_have_real_options():
    lines = [line for page in PAGES for block in blocks(page, None) for line in block.splitlines()]
    commands = [found for line in lines if (found := re.search(r"(?:\./run\.sh|(local/\w+\.py))( .*)", line))]
    assert len(commands) > 30
    own = {
        "floor": Option(0.0, "", float).settle("floor", float, __name__)
    }  # stands for the option of the reader's step
    known = (
        PER_RUN | built_in().options | own | {n: o for tool in scripts_with("tool") for n, o in tool.options.items()}
    )
    for script, words in (found.groups() for found in commands):
        assert not script or (ROOT / script).exists()
        parse_command_line(
            [word for word in shlex.split(words, comments=True) if word[:1] != "$"], known, [] if script else None
        )


def test_links_lead_somewhere_and_the_options_page_is_current():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    assert (ROOT / "docs/options.md").read_text() == options_page()


def test_the_files_that_the_architecture_names_exist():
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(names) > 10
    files = [str(path) for top in ("local", "tests") for path in (ROOT / top).rglob("*.py")]
    assert not [name for name in names if not any(file.endswith(f"/{name}") for file in files)]
