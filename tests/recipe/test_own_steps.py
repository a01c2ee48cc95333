"""Steps in a recipe's own local/, with the examples of docs/own-steps.md as they are written."""

import os
import re
import shutil
import signal
import subprocess
import sys

import lhotse
import numpy as np
import pytest

from support import corpora
from support.driving import ROOT, Recipe, online, rewritten, wait_for, warm_environment
from support.own_steps import EXAMPLES, OwnRecipe

TO_FBANK = "--stop-stage", "4"


@pytest.fixture
def own(corpus, tmp_path):
    return OwnRecipe(tmp_path, corpus, "peak")


def peak_of(cut):
    return 20 * np.log10(np.abs(cut.load_audio()).max() + 1e-9)


def test_the_examples_are_short():
    assert max(code.count("\n") for code in EXAMPLES.values()) < 25


def test_measures_features_and_stages_land_in_later_manifests_and_the_report(corpus, tmp_path):
    own = OwnRecipe(tmp_path, corpus, "peak", "energy", "projection", "loud_cuts", "sizes")
    np.save(own.local.parent / "matrix.npy", matrix := np.random.default_rng(0).random((80, 3), np.float32))
    output = own.run(
        "--stop-stage",
        "6",
        "--codec",
        "mel_vq",
        "--bandwidth",
        "1.5",
        "--perturb-speed",
        "--least-db",
        "-5",
        "--report",
    )
    order = re.findall(r"^stage (\w+)", output, re.M)
    assert order == ["0", "1", "2", "3", "energy", "peak_db", "sizes", "4", "projection", "loud_cuts", "5", "6"]

    lhotse.validate(cuts := own.cuts("projection").to_eager())
    assert len(cuts) == 60
    for cut in cuts.filter(lambda cut: "_sp" not in cut.id):
        assert cut.peak_db == pytest.approx(peak_of(cut), abs=1e-4)
        assert cut.load_custom("energy").shape == (cut.num_frames, 1)
        np.testing.assert_allclose(
            cut.load_energy()[:10, 0], np.square(cut.load_audio()[0, :1600]).reshape(10, -1).mean(1), 1e-4
        )
        np.testing.assert_allclose(cut.load_projection(), cut.load_features().mean(0) @ matrix, 1e-4)
    for folder in ("codec", "tokenized"):  # which are at 24 kHz
        for cut in own.cuts(folder):
            assert cut.peak_db == cuts[cut.id].peak_db and cut.load_projection().shape == (3,)
            np.testing.assert_array_equal(cut.load_energy(), cuts[cut.id].load_energy())
    assert set(next(iter(own.records("fbank").values()))["custom"]) == {"energy", "peak_db"}
    loud = lhotse.load_manifest(own.work / "data/loud_cuts/train-clean-5/cuts.jsonl.gz")
    assert {cut.id for cut in loud} == {cut.id for cut in cuts if cut.peak_db >= -5} and 0 < len(loud) < 60
    assert f"loud_cuts: train-clean-5: kept {len(loud)}" in output and "reaches only your own stages" in output
    assert (own.work / "exp/sizes/dev-clean-2.txt").read_text() == str(own.manifest("cuts", corpora.DEV).stat().st_size)

    page = (own.work / "exp/report/index.html").read_text()
    assert 'id="step-peak_db"' in page and "loudest sample" in page and "arrays of [n, 1]" in page
    assert "Not up to date" not in page
    before = own.snapshot()
    assert own.run("--stop-stage", "6").count(" up to date\n") == 12 and own.snapshot() == before
    assert own.run("--status", "--stop-stage", "0").count(" up to date\n") == 12
    assert own.script("validate.py").returncode == 0
    assert not list(own.local.glob("__pycache__"))

    np.save(own.local.parent / "matrix.npy", matrix[:, :2])
    assert re.search(r"projection train-clean-5: matrix matrix.npy \S+ -> ", own.run(*TO_FBANK))
    assert next(iter(own.cuts("projection"))).load_projection().shape == (2,)

    moved = Recipe(own.work.rename(tmp_path / "moved"))
    assert "but not those of loud_cuts" in moved.script("relocate.py").stdout
    assert next(iter(moved.cuts("fbank"))).load_energy().size


def test_an_edit_redoes_that_step_alone(own):
    own.write("units", "SCALE = 1\nOTHER = 0\n")
    own.edit("peak", "import numpy as np\n", "import numpy as np\nfrom units import SCALE\n")
    own.edit(
        "peak",
        "@per_cut(rate=16000)",
        "@per_cut\ndef length(cut):\n    return SCALE * cut.duration\n\n\n@per_cut(rate=16000)",
    )
    own.run(*TO_FBANK)

    def redone(*options):
        before = {stage: own.shards(stage) for stage in ("peak_db", "length", "fbank")}
        output = own.run(*TO_FBANK, *options)
        return [stage for stage, shards in before.items() if rewritten(shards, own.shards(stage))], output

    own.edit("peak", "Each cut's loudest sample.", "The peak.")
    own.edit("peak", '"the level given to silence")) -> float:', '"for silence")) -> float:  # a comment')
    own.edit("units", "OTHER = 0", "OTHER = 1")
    assert redone()[0] == []
    own.edit("peak", "20 *", "10 *")
    stages, output = redone()
    assert stages == ["peak_db"] and "peak_db train-clean-5: its code was edited" in output
    assert all(cut.peak_db == pytest.approx(peak_of(cut) / 2, abs=1e-4) for cut in own.cuts("fbank"))
    own.edit("units", "SCALE = 1", "SCALE = 2")
    assert redone()[0] == ["length"] and all(cut.length == 2 * cut.duration for cut in own.cuts("fbank"))
    assert len(list(own.work.glob("state/interim/length/**/shards/*"))) == len(own.shards("length"))

    stages, output = redone("--floor", "1")
    assert stages == ["peak_db"] and "floor -90 -> 1" in output and {cut.peak_db for cut in own.cuts("fbank")} == {1}
    assert "not computed again" in redone("--floor", "-90")[1]


def test_text_redoes_only_the_steps_that_read_it(own, corpus):
    own.write("words", """
        import khumbu

        @khumbu.per_cut
        def words(cut):
            return len(cut.supervisions[0].text.split())

        @khumbu.per_cut(after="words", copies=False)
        def pace(cut):
            return cut.words / cut.duration
    """)  # fmt: skip
    own.run("--stop-stage", "3", "--perturb-speed")
    before = {stage: own.shards(stage) for stage in ("peak_db", "words", "pace")}
    transcript = next((corpus / corpora.TRAIN).rglob("*.trans.txt"))
    first, *others = transcript.read_text().splitlines(keepends=True)
    transcript.write_text("".join([f"{(name := first.split()[0])} YES\n", *others]))
    own.run("--stop-stage", "3")
    assert [len(rewritten(shards, own.shards(stage))) for stage, shards in before.items()] == [0, 1, 1]
    cuts = own.cuts("pace").to_eager()
    assert cuts[name].words == 1 and cuts[f"{name}_sp0.9"].pace == cuts[name].pace == 1 / cuts[name].duration


def test_cuts_that_a_step_leaves_out_are_in_its_accounts_and_in_nothing_later(own):
    own.write("choose", """
        from khumbu import Dropped, Rejected, per_cut

        @per_cut
        def choose(cut):
            if cut.id == "100-1-0000":
                raise Rejected("=too\\tloud")
            if cut.id == "101-1-0000":
                raise Dropped("unwanted")
            return float("nan") if cut.id == "102-1-0000" else None
    """)  # fmt: skip
    stages = "--stop-stage", "10", "--skip-stages", "6 7 8 9", "--codec", "mel_vq", "--bandwidth", "1.5"
    assert "past --max-reject-rate" in own.fail(*stages)
    output = own.run(*stages, "--max-reject-rate", "0.2")
    assert own.rejects() == [("100-1-0000", "choose", "'=too\\tloud"), ("102-1-0000", "choose", "its result is nan")]
    assert "choose: dropped: unwanted: 1" in output and "fbank: dropped: left out by choose: 3" in output
    kept = set(own.records("cuts")) - {"100-1-0000", "101-1-0000", "102-1-0000"}
    assert set(own.records("fbank")) == set(own.records("codec")) == kept
    assert all("choose" not in record["custom"] for record in own.records("fbank").values())
    assert {line.split()[0] for line in (own.work / "data/kaldi/train-clean-5/text").open()} == kept
    assert len((own.work / "data/hubert/train.mel_vq_0").read_text().splitlines()) == len(kept)
    assert own.script("validate.py").returncode == 0


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "@per_cut\ndef a(cut):\n    return b(cut)\ndef b(cut):\n    return 1 / 0",
            r"6, on the cut \d+-1-\d+: ZeroDivisionError",
        ),
        ("@per_cut\ndef a(cut):\n    open('/no/such')", r"4, on the cut \S+: FileNotFoundError"),
        ("@per_cut\ndef a(cut):\n    return {1}", r"2, on the cut \S+: a gave a set"),
        (
            "@per_cut\nclass A:\n    def __init__(self):\n        exit(3)\n    def __call__(self, cut): ...",
            "5, a .*SystemExit",
        ),
        (
            "@stage\ndef a(cuts, folder):\n    for cut in cuts:\n        cut.nothing",
            r"5, in the set \S+, at or after the cut \d+-",
        ),
        ("@per_cut(frame_shift=0.01)\ndef a(cut):\n    return __import__('numpy').ones((9, 200))", r"2, on .* 9 rows"),
        ("@(lambda f: lambda cut: f(cut))\n@per_cut\ndef a(cut): ...", "2: a must be decorated where it is defined"),
        ("import no_such_package", "2: ModuleNotFoundError"),
        ("def a(:", "2: invalid syntax"),
        ("@per_cut\ndef fbank(cut): ...", "2: the name fbank is taken"),
        ("@per_cut\ndef audio(cut): ...", "2: the name audio is taken"),
        ("@per_cut\ndef a(cut, seed=option(1)): ...", r"2: khumbu has an option --seed.*`\*, seed`"),
        ("@per_cut\ndef z(cut, floor=option(1.0)): ...", "2: another step has an option --floor"),
        ("@per_cut\ndef a(cut, size=option(None)): ...", "2: annotate the option size"),
        ("@per_cut\ndef a(cut, *, sead): ...", "2: sead has no default.*Did you mean seed"),
        ("@per_cut\ndef a(cut, samples, rate): ...", "2: a must take the cut"),
        ("@per_cut(after='fbnak')\ndef a(cut): ...", "2: there is no stage 'fbnak'.*Did you mean fbank"),
        ("@per_cut(after='codec')\ndef a(cut): ...", "2: a per_cut step can follow"),
        ("@per_cut(after='a')\ndef a(cut): ...", "2: .* circle"),
        ("@stage(after='manifests')\ndef a(cuts, folder): ...", "2: it is given cuts"),
    ],
)
def test_a_mistake_names_its_file_and_line(corpus, tmp_path, code, message):
    own = OwnRecipe(tmp_path, corpus, "peak")
    own.write("wrong", f"from khumbu import option, per_cut, stage\n{code}\n")
    assert re.match(f"khumbu: {own.local}/wrong.py:{message}", own.fail("--stop-stage", "3"))


def test_a_step_that_is_absent_for_a_run_loses_nothing(own):
    own.write("loud_cuts", EXAMPLES["loud_cuts"])
    own.write("energy", EXAMPLES["energy"])
    own.run(*TO_FBANK, "--floor", "-80", "--least-db", "-70")
    shards = own.shards("peak_db") | own.shards("energy")
    away = own.local.rename(own.local.with_name("away"))
    with (own.local.parent / "conf.yaml").open("a") as conf:
        conf.write("floor: -70\n")

    status = own.run("--status")
    assert "stage peak_db: not in the recipe now" in status and "no stage has the option floor" in status
    own.run(*TO_FBANK, "--num-mel-bins", "40")
    own.clean()
    assert not any("custom" in record for record in own.records("fbank").values())
    for cut in lhotse.load_manifest(own.work / "data/loud_cuts/train-clean-5/cuts.jsonl.gz"):
        assert cut.load_features().shape[1] == 80 and cut.load_energy().size
    assert own.script("validate.py").returncode == 0

    away.rename(own.local)
    assert "floor=-80" in own.run(*TO_FBANK) and own.shards("peak_db") | own.shards("energy") == shards
    assert all(cut.peak_db and cut.num_features == 40 for cut in own.cuts("fbank"))
    assert len(own.snapshot("**/*.lca")) == len(own.shards("fbank")), "what it pointed into has gone with its result"


def test_a_mistyped_setting_stops_a_run_but_not_its_status(recipe):
    recipe.run("--stop-stage", "0")
    with (recipe.work / "settings.yaml").open("a") as settings:
        settings.write("num_mels: 40\n")
    assert "Did you mean num_mel_bins" in recipe.fail(*TO_FBANK)
    assert "no stage has the option num_mels" in recipe.run("--status")


def test_an_added_stage_runs_in_its_place_and_by_name(own):
    def ran(*options):
        return re.findall(r"^stage (\w+)", own.run(*options), re.M)

    assert ran("--stop-stage", "3", "--skip-stages", "peak_db") == list("0123")
    assert "needs stage peak_db, which has not been run. Run --stage peak_db --stop-stage peak_db" in own.fail(
        "--stage", "4", *TO_FBANK
    )
    assert ran("--stage", "peak_db", "--stop-stage", "peak_db") == ["peak_db"]
    assert ran("--stage", "cuts", "--stop-stage", "cuts") == ["3", "peak_db"]
    assert "Did you mean peak_db" in own.fail("--stage", "peak_bd")
    alone = [ROOT / "local/run_added_stage.py", "peak_db", "--work-dir", own.work, "--floor", "-5", "--report", "false"]
    assert "floor -90 -> -5" in subprocess.check_output(alone, env=warm_environment(), text=True)
    text = own.run("--help")
    assert re.search(r"peak_db +peak.py +Each cut's loudest sample", text) and re.search(
        r"--floor +the level .* \[-90\]", text
    )


def test_other_files_of_local_are_not_run_and_hide_no_module(own, corpus):
    for folder in (own.local, corpus, corpus / "local"):
        folder.mkdir(exist_ok=True)
        for name in ("wave", "msgspec", "compute_fbank", "use_it"):
            (folder / f"{name}.py").write_text("import khumbu\nraise SystemExit('it was run')\n")
    (corpus / "local/step.py").write_text("from khumbu import per_cut\nraise SystemExit('it was run')\n")
    assert "stage peak_db: " in own.run(*TO_FBANK)


def test_samples_are_at_their_cuts_rate_and_helpers_may_be_named_like_our_scripts(tmp_path):
    corpora.add_utterance(tmp_path / "corpus", "1-1-1", corpora.noise(8000), rate=8000)
    own = OwnRecipe(tmp_path, tmp_path / "corpus")
    own.write("clean", "def sizes(cut, samples):\n    return [len(samples), cut.sampling_rate, cut.num_samples]\n")
    steps = {"a": "", "b": "(4000)", "c": "(after='fbank')"}
    code = (f"@per_cut{how}\ndef {name}(cut, x):\n    return sizes(cut, x)\n" for name, how in steps.items())
    own.write("rates", "from clean import sizes\nfrom khumbu import per_cut\n" + "".join(code))
    own.run(*TO_FBANK, "--dev-sets", "")
    assert own.records("c")["1-1-1"]["custom"] == {"a": [8000] * 3, "b": [4000] * 3, "c": [16000] * 3}
    own.edit("rates", "(after=", "(24000, after=")
    assert "Leave out its rate" in own.fail(*TO_FBANK)


def test_steps_and_stages_build_on_each_other(own):
    own.write("chain", """
        from khumbu import Dropped, per_cut, stage

        @per_cut
        def long(cut):
            if cut.duration < 2:
                raise Dropped("short")
            return cut.duration

        @per_cut(after=("long", "peak_db", "fbank"))
        def both(cut):
            return [cut.long, cut.peak_db, len(cut.load_features())]

        @stage(after="both")
        def two(cuts, folder):
            cuts.subset(first=2).to_file(folder / "cuts.jsonl.gz")
            (folder / "mark").write_text("here")

        @stage(after="two")
        def middle(cuts, folder, *, earlier_folder):
            return (earlier_folder / "mark").read_text()

        @stage(after="middle", pooled=True)
        def last(cuts, folder):
            return f"{len(list(cuts))} cuts"
    """)  # fmt: skip
    own.write("sizes", EXAMPLES["sizes"].replace("Stage, Step", "Stage, Step, option"))
    own.edit("sizes", "    table =", "    scale: int = option(1)\n    table =")
    (own.local / "old").mkdir()
    own.write("old/energy", EXAMPLES["energy"])
    output = own.run(*TO_FBANK)
    assert "middle: dev-clean-2: here" in output and "last: train: 2 cuts" in output
    assert "old/energy.py is passed over" in output
    assert len(cuts := own.cuts("both").to_eager()) == sum(cut.duration >= 2 for cut in own.cuts("cuts")) < 20
    assert all(cut.both == [cut.duration, cut.peak_db, cut.num_frames] for cut in cuts)
    assert "sizes dev-clean-2: scale 1 -> 5" in own.run(*TO_FBANK, "--scale", "5")


def test_a_corpus_that_conf_yaml_names_is_itself_with_most_of_it_left_out(corpus, tmp_path):
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe/conf.yaml").write_text(f'corpus_dir: {corpus}\ntrain_sets: {corpora.DEV}\ndev_sets: ""\n')
    own = Recipe(tmp_path / "work", "--recipe", tmp_path / "recipe")
    own.run("--stop-stage", "2")
    own.run("--stop-stage", "2", "--corpus-dir", corpus.rename(tmp_path / "moved"))


def test_a_reader_of_a_corpus(tmp_path):
    for call in range(4):
        corpora.write_audio(tmp_path / f"calls/{call}.wav", corpora.noise(48000, call), 8000)
        (tmp_path / f"calls/{call}.log").write_text(f"0.5 2 agent{call} Good morning\n2.5 5 caller{call} Hello there\n")
    own = OwnRecipe(tmp_path, tmp_path / "calls", "calls", conf="dev_fraction: 0.25\n")
    own.run(*TO_FBANK)
    train, dev = (own.cuts("fbank", name).to_eager() for name in ("train", "dev"))
    assert (len(train), len(dev)) == (6, 2) and own.manifest("fbank", "dev").name == "calls_cuts_dev.jsonl.gz"
    cut = next(cut for cut in train if cut.start == 2.5)
    assert (cut.duration, cut.supervisions[0].text, cut.supervisions[0].speaker) == (
        2.5,
        "Hello there",
        f"caller{cut.recording_id}",
    )

    shards = own.shards("fbank")
    own.edit("calls", '".wav"), words,', '".wav"), words.upper(),')
    assert "its code was edited" in own.run(*TO_FBANK) and own.shards("fbank") == shards
    assert own.cuts("fbank", "train").to_eager()[cut.id].supervisions[0].text == "HELLO THERE"
    (tmp_path / "calls/0.log").write_text("soon later anna Hello\n")
    assert re.search(r"calls.py:11: ValueError: .* 'soon'", own.fail(*TO_FBANK))


def test_a_stage_may_write_arrays_and_a_manifest_that_points_at_them(own):
    own.write("spectra", """
        from khumbu import stage

        @stage(pooled=True)
        def spectra(cuts, folder, *, seed, set_name):
            import lhotse

            (folder / "deep").mkdir()
            cuts = cuts.to_eager().sample(3).compute_and_store_features(lhotse.Spectrogram(), folder / "deep/feats")
            cuts.to_file(folder / "cuts.jsonl.gz")
            (folder / "link").symlink_to(folder / "deep")
            (folder / "files").write_text(str(folder / "link"))
            return f"{set_name} with {seed}"
    """)  # fmt: skip
    assert "train with 7" in own.run("--stop-stage", "3", "--seed", "7")
    lhotse.validate(lhotse.load_manifest(own.work / "data/spectra/train/cuts.jsonl.gz"), read_data=True)
    assert os.listdir((own.work / "data/spectra/train/files").read_text()) == ["feats"]
    assert not own.leftovers() and own.script("validate.py").returncode == 0


def test_a_recipe_that_holds_its_results_moves_with_them_and_init_makes_room_for_steps(corpus, tmp_path):
    def run(*command, cwd=tmp_path):
        result = subprocess.run(command, cwd=cwd, env=warm_environment(), capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    folder = OwnRecipe(tmp_path, corpus, "peak").local.parent
    run(ROOT / "run.sh", "--recipe", "recipe", "--corpus-dir", corpus, "--stop-stage", "3", "--report", "false")
    folder.rename(tmp_path / "renamed")
    shards = (renamed := Recipe(tmp_path / "renamed")).snapshot("state/stamps/peak_db/**/shards/*")
    run(ROOT / "run.sh", "--recipe", "renamed/", "--stop-stage", "3", "--report", "false")
    assert shards and renamed.snapshot("state/stamps/peak_db/**/shards/*") == shards

    code = "import sys; sys.path[0] = sys.argv.pop(1); from khumbu.cli.command import main; main()"
    run(sys.executable, "-c", code, ROOT / "local", "init", "mine", "--recipe", "mini_librispeech")
    shutil.copy(tmp_path / "renamed/local/peak.py", tmp_path / "mine/local")
    assert "stage peak_db: " in run(
        "./run.sh", "--corpus-dir", corpus, "--stop-stage", "3", "--report", "false", cwd=tmp_path / "mine"
    )
    status = run(ROOT / "run.sh", "--recipe", "mine", "--status")
    assert "stage peak_db: utterances" in status
    (tmp_path / "mine/conf.yaml").write_text("recipe: mini_librispeech\n")
    assert run(ROOT / "run.sh", "--recipe", "mine", "--status") == status


WAITING = """
    import os, pathlib, time

    def pause(cut):
        if cut.id == "104-1-0001" and (hold := pathlib.Path(__file__).with_name("hold")).exists():
            hold.with_name("new").write_text(str(os.getpid()))
            hold.with_name("new").rename(hold.with_name("held"))
            while hold.exists():
                time.sleep(0.02)
"""


def waiting_in_the_middle(own, *options):
    own.write("waiting", WAITING)
    own.edit("peak", "    return max", "    import waiting\n\n    waiting.pause(cut)\n    return max")
    (own.local / "hold").touch()
    run = own.start("--stop-stage", "3", *options)
    wait_for(lambda: (own.local / "held").exists() or run.poll() is not None)
    assert run.poll() is None, run.stdout.read()
    return run


def test_a_killed_step_resumes(own):
    run = waiting_in_the_middle(own)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    (own.local / "hold").unlink()
    finished = own.shards("peak_db")
    assert re.search(r"peak_db.*\n(.*\n)*.*when the last run ended, of \d+ shards", own.run("--status"))
    own.run("--stop-stage", "3")
    assert 0 < len(finished) < len(own.shards("peak_db")) and finished.items() <= own.shards("peak_db").items()
    assert (
        all(cut.peak_db == pytest.approx(peak_of(cut), abs=1e-4) for cut in own.cuts("peak_db")) and not own.leftovers()
    )


def test_a_worker_that_starts_after_an_edit_is_refused(own):
    run = waiting_in_the_middle(own, "--retries", "1")
    own.edit("peak", "20 *", "10 *")
    os.kill(int((own.local / "held").read_text()), signal.SIGKILL)
    (own.local / "hold").unlink()
    assert "as it was when the run began" in run.communicate(timeout=120)[0] and run.returncode == 1


def test_a_step_depends_on_the_files_that_it_reads(own):
    own.write(
        "peak",
        """
        from pathlib import Path
        from khumbu import Dropped, per_cut

        HERE = Path(__file__).parent

        @per_cut
        def consent(cut):
            with open(HERE / "calls.txt", "a") as calls:
                calls.write(cut.id)
            if cut.id in (HERE / "withdrawn.txt").read_text().split():
                raise Dropped("withdrawn")
        """,
    )
    (own.local / "withdrawn.txt").write_text("")
    own.run(*TO_FBANK)
    first, *others = own.records("fbank")
    (own.local / "withdrawn.txt").write_text(first)
    own.run(*TO_FBANK)
    assert list(own.records("fbank")) == others and own.run(*TO_FBANK).count(" up to date\n") == 6


def test_a_reader_depends_on_hidden_files(tmp_path):
    corpora.write_audio(tmp_path / "corpus/a.wav", corpora.noise(16000))
    (label := tmp_path / "corpus/.meta/a").parent.mkdir()
    own = OwnRecipe(tmp_path, tmp_path / "corpus", conf="")
    own.write(
        "mine",
        """
        from khumbu import Utterance, corpus

        @corpus
        def mine(folder):
            yield Utterance("a.wav", (folder / ".meta/a").read_text())
        """,
    )
    for text in ("Old", "Corrected"):
        label.write_text(text)
        own.run("--stop-stage", "1")
        assert own.records("manifests", "train", "supervisions")["a"]["text"] == text


@pytest.mark.hub
def test_each_built_in_score_can_be_copied_into_a_recipe(tmp_path, spoken_corpus):
    corpora.write_audio(tmp_path / "corpus/a.wav", corpora.speech(spoken_corpus, 16000, 3))
    (tmp_path / "corpus/a.txt").write_text("Good morning.")
    own, code = OwnRecipe(tmp_path, tmp_path / "corpus", conf=""), (ROOT / "local/khumbu/recipe/scores.py").read_text()
    snake = lambda name: re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()  # noqa: E731
    names = [snake(name) for name in re.findall(r"^(?:def|class) (\w+)", code, re.M)]
    code = re.sub(r"^(def|class) (\w+)", lambda found: f"{found[1]} my_{snake(found[2])}", code, flags=re.M)
    own.write("mine", code)
    online(own, *TO_FBANK, "--scores", " ".join(names))
    fields = own.records("fbank", "train")["a"]["custom"]
    assert len(names) == 8 and [fields[f"my_{name}"] for name in names] == [fields[name] for name in names]


@pytest.mark.parametrize(
    "name", ["compute_fbank", "extract_codec", "extract_codebooks", "normalize_loudness", "trim_silence"]
)
def test_a_built_in_step_takes_only_public_names_from_the_framework(name):
    modules = re.findall(r"^ *from khumbu\.(\w+)", (ROOT / f"local/{name}.py").read_text(), re.M)
    assert modules and not {"engine", "table", "cli", "recipe", "code", "storage"} & set(modules)
