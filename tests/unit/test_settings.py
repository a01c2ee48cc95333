import pytest

from khumbu.errors import UserError
from khumbu.recipe.configuring import configure, read_command_line
from khumbu.recipe.finding import built_in
from khumbu.settings.files import Remembered, SettingsFile

OPTIONS = built_in().options


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--num-mel-bins", "40"], {"num_mel_bins": 40}),
        (["--num_mel_bins=40", "--num-mel-bins", "23"], {"num_mel_bins": 23}),
        (
            ["--force", "--perturb-speed", "false", "--dry-run"],
            {"force": True, "perturb_speed": False, "dry_run": True},
        ),
        (["--stage", "fbank", "--skip-stages", "5 teacher"], {"stage": 4, "skip_stages": (5, 7)}),
        (["--stage", "-1", "--dev-sets", "", "--bandwidth", "6.0"], {"stage": -1, "dev_sets": (), "bandwidth": 6.0}),
        (["--cmd", "queue.pl --mem=4G", "--token-types="], {"cmd": "queue.pl --mem=4G", "token_types": ()}),
    ],
)
def test_command_line_forms(words, expected):
    configuration = configure(given := read_command_line(words))
    in_force = vars(configuration.settings) | vars(configuration.options)
    assert {name: in_force[name] for name in given} == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--num-mel-bin", "40"], "Did you mean --num-mel-bins"),
        (["--codec", "melvq"], "Did you mean mel_vq"),
        (["--stage", "fbnak"], "Did you mean fbank"),
        (["--nj"], "needs a value"),
        (["--nj", "0"], "outside the range"),
        (["--max-reject-rate", "nan"], "expected a number"),
        (["--force", "maybe"], "true or false"),
        (["--dev-sets", "a", "b"], 'quote them: --dev-sets "a b"'),
        (["--train-sets", "../x"], "not a valid name"),
        (["--skip-stages", "[1+len('a')]"], "not a stage"),
    ],
)
def test_mistakes_are_named(words, message):
    with pytest.raises(UserError, match=message):
        configure(read_command_line(words))


CLEAN = "# comment\nnum_mel_bins: 40\nlanguage: no\ndev_sets: a b\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        b'---\n--num-mel-bins:\t"40"\n\nLanguage: no # Norwegian\ndev-sets:\n  - a\n  - b',
        b"num_mel_bins: 40\nlanguage: 'no'\ndev_sets: [a, b]",
    ],
)
def test_files_as_people_save_them(data, tmp_path):
    (tmp_path / "c.yaml").write_bytes(data)
    expected = {"num_mel_bins": 40, "language": "no", "dev_sets": ("a", "b")}
    assert SettingsFile(tmp_path / "c.yaml").strictly(OPTIONS) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nnum_mel_bin: 4", r"c.yaml:2: .*Did you mean num_mel_bins"),
        ("seed: 1\nseed: 2", "second time"),
        ("seed=1", "name: value"),
        ("seed: [1", "not valid YAML"),
        ("dev_sets: " + "[" * 100_000, "nesting"),
        ("dev_sets: &a [x]\ntest_sets: *a", "aliases"),
        ("seed: !!python/object/apply:os.getpid []", "whole number"),
        ("format_version: 2\nnew_thing: 1", "newer khumbu"),
        ("#" * (2 << 20), "limit of 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_files_are_named(text, message, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        SettingsFile(tmp_path / "c.yaml").strictly(OPTIONS)


def test_every_setting_survives_being_remembered(tmp_path):
    chosen = {name: option.default for name, option in OPTIONS.items() if option.default is not None}
    chosen |= {"corpus_dir": tmp_path / "a b: #é", "language": "no", "token_types": (), "max_reject_rate": 1e-5}
    Remembered(tmp_path, OPTIONS).add(chosen, frozenset())
    assert Remembered(tmp_path, OPTIONS).strictly(OPTIONS) == chosen


def configured(tmp_path, *words):
    configuration = configure(read_command_line(["--work-dir", str(tmp_path / "work"), *map(str, words)]))
    configuration.remember()
    return configuration


def test_layers(tmp_path):
    configured(tmp_path, "--recipe", "librispeech", "--seed", "1", "--num-utts", "5", "--vocab-size", "60", "--nj", "3")
    (tmp_path / "c.yaml").write_text("seed: 2\nnum_utts: 6\ncorpus_dir: data")
    second = configured(tmp_path, "--config", tmp_path / "c.yaml", "--seed", "3")
    settings = second.settings
    assert (settings.seed, settings.num_utts, settings.vocab_size, settings.embedding_layer) == (3, 6, 60, 36)
    assert settings.corpus_dir == tmp_path / "data" and second.options.nj is None
    assert configured(tmp_path).settings == settings
    assert configured(tmp_path, "--corpus-dir", "").settings.corpus_dir is None
    with pytest.raises(UserError, match="belongs to the librispeech recipe"):
        configured(tmp_path, "--recipe", "demo")


def test_auto_keeps_the_choice_that_was_made(tmp_path):
    first = configured(tmp_path)
    first.choose(codec="mel_vq")
    first.remember()
    assert configured(tmp_path, "--codec", "auto").settings.codec == "mel_vq"
    assert configured(tmp_path, "--codec-model", tmp_path).settings.codec == "encodec"
