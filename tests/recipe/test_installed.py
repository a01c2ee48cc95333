"""khumbu as a package, away from the checkout. Its dependencies are borrowed from this environment."""

import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from support.driving import ROOT
from support.release import lend_kernels
from support.reviewing import saved, served, tabs


def run(*command, cwd, code=0):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("KHUMBU_", "PYTHONPATH"))}
    result = subprocess.run(command, cwd=cwd, env=variables | {"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
    assert result.returncode == code and "Traceback" not in result.stderr, result.stdout + result.stderr
    return result.stdout + result.stderr


def installed(source, folder):
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", folder / "env"])
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(
        folder / "env/bin/python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        source,
        cwd=folder,
    )
    return folder / "env/bin/khumbu"


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_init_lays_out_a_recipe_that_runs(source, tmp_path, spoken_corpus, tiny_teacher):
    if source == "wheel":
        subprocess.check_call([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT)
        (source,) = tmp_path.glob("*.whl")
        names = zipfile.ZipFile(source).namelist()
        library = {str(path.relative_to(ROOT / "local")) for path in (ROOT / "local/khumbu").rglob("*.py")}
        assert library == {name for name in names if name.endswith(".py") and "/checkout/" not in name}
        assert not [name for name in names if "local/khumbu" in name or "__pycache__" in name]
        assert any(name.endswith("/LICENSE") for name in names)
    khumbu, mine = installed(f"git+file://{ROOT}" if source == "git" else source, tmp_path), tmp_path / "my recipe"
    if source != "git":
        lend_kernels(next(tmp_path.glob("env/lib/*/site-packages/khumbu")))
    assert "Did you mean mini_librispeech" in run(khumbu, "init", mine, "--recipe", "mini_libri", cwd=tmp_path, code=1)
    assert "give --work-dir" in run(khumbu, "run", cwd=tmp_path, code=1) and not mine.exists()
    run(khumbu, "init", "my recipe", "--recipe", "mini_librispeech", cwd=tmp_path)
    assert sorted(os.listdir(mine)) == ["cmd.sh", "conf.yaml", "local", "path.sh", "run.sh"]

    with (mine / "conf.yaml").open("a") as conf, (mine / "cmd.sh").open("a") as cmd:
        conf.write(
            f"teacher: {tiny_teacher}\nembedding_layer: 2\nnum_codebooks: 1\nquantizer_steps: 2\nbandwidth: 1.5\n"
            "max_teacher_wer: 1000\n"
        )
        cmd.write("export cuda_cmd=run.pl\n")
    assert "exists" in run(khumbu, "init", mine, cwd=tmp_path, code=1)
    output = run("./run.sh", "--corpus-dir", spoken_corpus, "--codec", "mel_vq", "--nj", "1", cwd=mine)
    assert "stage 9 (codebooks): utterances in 20 " in output and output.endswith(
        f"report: {mine}/exp/report/index.html\n"
    )
    assert "# Ended (code 0)" in (mine / "exp/log/codebooks/extract_shard.1.log").read_text()
    assert run(mine / "run.sh", cwd=tmp_path).count("up to date") == 10 and "are sound" in run(
        khumbu, "validate", cwd=mine
    )
    with (
        served(mine, [khumbu, "review"], env={"PATH": "/usr/bin:/bin"}, cwd=tmp_path) as server,
        tabs(server) as (page,),
    ):
        saved(page, "c")
    assert "belongs to the mini_librispeech recipe" in run("./run.sh", "--recipe", "demo", cwd=mine, code=1)
