import os
import pty
import re
import shutil
import subprocess
import sys

import pytest

from khumbu import extras
from khumbu.cli import main
from khumbu.errors import UserError
from khumbu.recipe.configuring import PER_RUN
from khumbu.recipe.finding import built_in
from support import corpora
from support.driving import ROOT, Recipe, assert_same_arrays, environment, warm_environment


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dev-sets", "dev-claen"], "Did you mean dev-clean-2?"),
        (["--corpus-dir", "", "--dev-sets", "dev-claen"], "Did you mean dev-clean?"),
        (["--stage", "4"], "needs stage 0 (download), which has not been run. Run --stage 0 --stop-stage 3 first"),
        (["--stage", "5", "--stop-stage", "3"], "empty range"),
        (["--recipe", "librispeach"], "Did you mean librispeech?"),
        (["--corpus-dir", "/no/such/folder"], "is not a folder"),
        (["--only-sets", "dev-clean"], "Did you mean dev-clean-2?"),
        (["--test-sets", "dev-clean-2"], "more than one of"),
        (["--codec", "mel_vq", "--only-sets", "dev-clean-2"], "is not done for train-clean-5. Add that to --only-sets"),
        (["--cmd", "no-such.pl"], "launcher no-such.pl is not in local/bin"),
        (["--stop-stage", "5"], "--codec-model FOLDER, or --codec mel_vq, or --skip-stages 5"),
        (
            ["--codec", "mel_vq", "--teacher", "nobody/nothing"],
            "stages 7 (teacher), 8 (quantizer), 9 (codebooks): --teacher",
        ),
        (["--stop-stage", "6", "--skip-stages", "5", "--language", "frnch"], "--language: 'frnch' is not a language"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(recipe, options, message):
    assert message in recipe.fail(*options)
    assert not recipe.snapshot()


def test_librispeech_at_stage_4_in_an_empty_directory(tmp_path):
    assert "Run --stage 0 --stop-stage 3 first" in Recipe(tmp_path).fail("--recipe", "librispeech", "--stage", "4")


def test_a_layer_that_the_teacher_lacks_is_refused_before_any_work(recipe, tiny_teacher):
    assert "has layers 1 to 3" in recipe.fail("--teacher", tiny_teacher, "--codec", "mel_vq")
    assert not (recipe.work / "data").exists()


def test_without_a_network_the_demo_says_what_it_leaves_out(tmp_path):
    demo, offline = Recipe(tmp_path / "work"), warm_environment(HF_HOME=str(tmp_path / "empty"))
    output = demo.run("--demo-utterances", "8", "--num-epochs", "2", "--pretrain-epochs", "1", env=offline)
    assert "taking mel_vq" in output and "leaving out stages 7 (teacher), 8 (quantizer), 9 (codebooks)" in output
    assert "stage 14 (pretrain): utterances in 16 " in output
    assert "synthetic" in output and "codec: mel_vq" in (demo.work / "settings.yaml").read_text()
    assert all(
        cut.features.type == "mel_vq" and cut.supervisions[0].synthetic for cut in demo.cuts("tokenized", "test")
    )


def test_the_demo_runs_missing_stages_and_is_seeded(tmp_path):
    first, second = Recipe(tmp_path / "first"), Recipe(tmp_path / "second")
    assert "missing: 0 1 2" in first.run("--stage", "3", "--stop-stage", "4")
    second.run("--stage", "4", "--stop-stage", "4", "--only-sets", "test")
    assert_same_arrays(first.arrays("fbank", "test"), second.arrays("fbank", "test"))

    train, dev, test = (first.records("manifests", name, "supervisions").values() for name in ("train", "dev", "test"))
    words = [{word for record in part for word in record["text"].split()} for part in (train, test)]
    assert words[0] == words[1] and 30 <= len(words[0]) <= 60
    for field in ("speaker", "text"):
        assert not {record[field] for record in train} & {record[field] for record in (*dev, *test)}


def test_help_lists_every_stage_and_option_without_installing(tmp_path):
    clone = shutil.copytree(ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".*", "data", "exp", "download"))
    variables = {name: value for name, value in os.environ.items() if name != "KHUMBU_PYTHON"}
    (bare := tmp_path / "bare").mkdir()
    (bare / "python3").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')  # which then has no packages
    (bare / "python3").chmod(0o755)

    def help_of(script, *words):
        command = [clone / script, "--help", *words]
        return subprocess.check_output(command, text=True, env=variables | {"PATH": f"{bare}:/usr/bin:/bin"})

    short, whole, (stages, options, *_) = help_of("run.sh"), help_of("run.sh", "all"), built_in()
    assert len(short.splitlines()) <= 48 and all(f" {name} " in short for name in stages if name != "audit")
    assert all(f"{option.flag} " in whole for option in (PER_RUN | options).values())
    own = help_of("local/compute_fbank.py")
    assert "--num-mel-bins " in own and "data/fbank/" in own and "--num-epochs" not in own and "--codec" not in own
    assert all("Usage: " in help_of(script) for script in clone.glob("local/*.py"))
    assert not (clone / ".venv").exists()


def test_scripts_work_alone_from_anywhere(corpus, tmp_path):
    def script(name, *options):
        command = [sys.executable, ROOT / "local" / name, "--work-dir", "work", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    before = sorted((path, path.stat().st_mtime_ns) for path in corpus.rglob("*"))
    assert script("download_corpus.py", "--recipe", "mini_librispeech", "--corpus-dir", corpus.name).returncode == 0
    assert "needs stage 1 (manifests)" in script("make_cuts.py").stderr
    for name in ("prepare_manifests.py", "normalize_text.py", "make_cuts.py"):
        assert script(name).returncode == 0
    assert script("compute_fbank.py", "--num-mel-bins=23").returncode == 0
    assert "num_mel_bins=23" in script("compute_fbank.py").stdout and "up to date" in script("compute_fbank.py").stdout
    assert "--num-mel-bins" in script("compute_fbank.py", "--help").stdout
    assert sorted((path, path.stat().st_mtime_ns) for path in corpus.rglob("*")) == before


def test_a_recipes_own_run_sh(tmp_path):
    command = ["./run.sh", "--work-dir", tmp_path, "--status"]
    output = subprocess.check_output(command, cwd=ROOT / "egs/librispeech", text=True, env=environment())
    assert "recipe librispeech" in output and "hubert-xlarge-ls960-ft" in output and "embedding_layer=36" in output
    assert not list(tmp_path.iterdir())


def test_many_shards_and_many_workers_give_the_same_output(tmp_path):
    for number in range(200):
        corpora.add_utterance(tmp_path / "corpus", f"1-1-{number:03d}", corpora.noise(1600, number))
    recipe = corpora.recipe_for(tmp_path / "corpus")
    recipe.run("--stop-stage", "4", "--shard-seconds", "15", "--nj", "8")
    few, expected = len(recipe.snapshot("**/*.lca")), recipe.arrays("fbank")
    recipe.run("--stop-stage", "4", "--shard-seconds", "0.1")
    recipe.clean()
    assert few <= 4 and len(recipe.snapshot("**/*.lca")) == 200
    assert_same_arrays(recipe.arrays("fbank"), expected)
    assert list(recipe.records("fbank")) == list(expected)


def test_three_utterances_on_eight_workers(tmp_path):
    for number in range(3):
        corpora.add_utterance(tmp_path / "corpus", f"1-1-{number}", corpora.noise(16000, number))
    recipe = corpora.recipe_for(tmp_path / "corpus", "--shard-seconds", "1")
    recipe.run("--stop-stage", "4", "--nj", "8", "--cmd", "run.pl")
    assert len(recipe.arrays("fbank")) == 3


def test_paths_and_text_stay_text_in_jobs_and_tables(tmp_path):
    odd = tmp_path / "a b $(touch ran) JOB `touch ran` 'é\" %41"
    corpora.add_utterance(odd / "corpus", "1-1-$(touch${IFS}ran)", corpora.noise(16000), "<script>=1+1 $(touch ran)")
    corpora.add_utterance(odd / "corpus", "=1+1-1-0", None)
    recipe = corpora.recipe_for(odd / "corpus", "--max-reject-rate", "0.5")
    recipe.run("--stop-stage", "6", "--skip-stages", "5", "--cmd", "run.pl", cwd=tmp_path)
    (cut,) = recipe.cuts("fbank")
    assert cut.supervisions[0].text == "<script>=1+1 $(touch ran)" and cut.load_features().shape == (100, 80)
    assert recipe.rejects()[0][0] == "'=1+1-1-0"
    assert not list(tmp_path.rglob("ran")) and not (ROOT / "ran").exists()


def test_a_terminal_gets_a_bar_of_the_audio_and_a_log_does_not(recipe):
    assert "\r" not in recipe.run("--stop-stage", "4")
    main, terminal = pty.openpty()
    command = recipe.command("--stage", "4", "--stop-stage", "4", "--force")
    process = subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment())
    os.close(terminal)
    shown = b""
    with open(main, "rb", buffering=0) as screen:
        try:
            while chunk := screen.read(4096):
                shown += chunk
        except OSError:  # how Linux says that the other end closed
            pass
    assert process.wait() == 0 and b"%|" in shown and b" of 63 s of audio, " in shown and b" shards, " in shown


def stages_in(output):
    return re.findall(r"^stage (\d+) ", output, re.MULTILINE)


def test_make_runs_just_what_its_results_need_and_is_remembered(recipe):
    assert "Did you mean parquet?" in recipe.fail("--make", "parqet")
    output = recipe.run("--make", "nemo", "--seed", "3")
    assert stages_in(output) == ["0", "1", "2", "3", "10"] and (recipe.work / "data/nemo").is_dir()
    settings = next(line for line in output.splitlines() if line.startswith("settings: "))
    assert "seed=3" in settings and "max_reject_rate" not in output and "teacher" not in output
    before = recipe.snapshot()
    assert stages_in(recipe.run()) == ["0", "1", "2", "3", "10"] and recipe.snapshot() == before
    assert stages_in(recipe.run("--make", "fbank")) == ["0", "1", "2", "3", "4"]


def test_a_student_is_made_with_the_teacher_that_is_named(recipe, tiny_teacher):
    wanted, teacher = ("--make", "student", "--dry-run"), ("--teacher", tiny_teacher, "--embedding-layer", "2")
    assert "9" not in stages_in(recipe.run(*wanted)) and "9" in stages_in(recipe.run(*wanted, *teacher))


def test_a_dry_run_estimates_what_is_left_and_changes_nothing(recipe, tiny_teacher):
    wanted = "--make", "indexes", "--teacher", tiny_teacher, "--embedding-layer", "2", "--num-codebooks", "2"
    assert "need the cuts: run --stop-stage 3" in recipe.run(*wanted, "--dry-run")
    recipe.run("--stop-stage", "3")
    before, output = recipe.snapshot(), recipe.run(*wanted, "--dry-run")
    assert recipe.snapshot() == before and re.search(r"stage 9 \(codebooks\): about .* for 46 s of audio", output)
    kilobytes = re.search(r"stage 4 \(fbank\): about .* core and ([\d.]+) kB on the disk, for 63 s of audio", output)[1]
    recipe.run("--stop-stage", "4")
    stored = sum(path.stat().st_size for path in recipe.work.glob("data/fbank/*/*"))
    assert 1e3 * float(kilobytes) == pytest.approx(stored, rel=0.15)
    assert "about" not in recipe.run("--stop-stage", "4", "--dry-run")


def test_a_missing_extra_is_named_with_its_command(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "distributed")
    monkeypatch.setattr(sys, "prefix", "/an/environment/of/my/own")
    with pytest.raises(
        UserError, match=r"lacks the packages for Dask\. Install them with: .* pip install distributed "
    ):
        extras.require_modules(["numpy", "distributed"])


def test_a_users_program_imports_khumbu_after_path_sh(tmp_path):
    variables = {name: value for name, value in environment().items() if name != "PYTHONPATH"}
    command = f". {ROOT}/path.sh; $KHUMBU_PYTHON -c 'import khumbu; print(khumbu.__file__)'"
    shown = subprocess.check_output(["bash", "-euc", command], cwd=tmp_path, env=variables, text=True)
    assert shown.strip() == str(ROOT / "local/khumbu/__init__.py")


def test_a_mistyped_work_directory_does_not_start_the_demo(recipe):
    recipe.run("--stop-stage", "0")
    mistyped = Recipe(recipe.work.with_name("wrok"))
    assert f"Did you mean {recipe.work}? To start a new one, give --recipe." in mistyped.fail()
    assert not mistyped.work.exists() and "recipe demo" in mistyped.run("--recipe", "demo", "--dry-run")
    assert "recipe demo" in Recipe(recipe.work.with_name("unrelated")).run("--dry-run")


def test_a_dry_run_installs_no_extra(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    monkeypatch.setattr(extras, "_may_install", True)
    monkeypatch.setattr(extras.sys, "prefix", str(ROOT / ".venv"))
    monkeypatch.setattr(extras.subprocess, "run", lambda *_, **__: pytest.fail("it installed"))
    main._read(["--dry-run"])
    with pytest.raises(UserError, match=r"install nothing.*setup_env\.sh spreadsheets"):
        extras.require_modules(["openpyxl"])
