"""The options that belong to no one stage."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from khumbu.settings import values as v
from khumbu.settings.option import Option, option


class Values:
    """Of its own options, and of any others that it is given."""

    def __init__(self, **given: Any) -> None:
        vars(self).update(given)

    def value_of(self, declared: Option) -> Any:
        return declared.default

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Settings(Values):
    """What to make. It holds every stage's options too, and the work directory remembers them."""

    recipe: str = option("demo", "a name in egs/, or the path of a folder with a conf.yaml", v.recipe)
    prefix: str | None = option(
        None, "the first word of the manifests' file names; by default the corpus's name", v.name
    )
    train_sets: tuple[str, ...] = option((), "sets to train on", v.ListOf(v.name))
    dev_sets: tuple[str, ...] = option((), "sets to tune on", v.ListOf(v.name))
    test_sets: tuple[str, ...] = option((), "sets to test on", v.ListOf(v.name))
    make: tuple[str, ...] = option(
        (), "the results that you want, such as fbank, codes, phonemes, indexes, student or an export", v.ListOf(v.name)
    )
    seed: int = option(0, "the seed of every shuffle, random sample and fit", v.integer(0))
    max_reject_rate: float = option(
        0.05, "a stage fails if it rejects more than this share of a set's utterances", v.number(0, 1)
    )

    @property
    def all_sets(self) -> tuple[str, ...]:
        return self.train_sets + self.dev_sets + self.test_sets


class RunOptions(Values):
    """How to run. Never remembered, and never part of a stamp."""

    work_dir: Path | None = option(None, "where results go; by default the recipe's folder")
    stage: int | str | None = option(None, "the first stage to run, by number or name", v.stage)
    stop_stage: int | str | None = option(None, "the last stage to run; by default the recipe's last", v.stage)
    skip_stages: tuple[int | str, ...] = option((), "stages to leave out", v.ListOf(v.stage))
    only_sets: tuple[str, ...] = option((), "work on these sets alone", v.ListOf(v.name))
    status: bool = option(False, "say what is done and what is not; change nothing")
    dry_run: bool = option(False, "say what would be done, why, and at what cost; change nothing")
    force: bool = option(False, "redo the chosen stages, and refit what they fitted")
    config: Path | None = option(None, "a YAML file of options; the command line overrides it")
    report: bool = option(True, "update exp/report/index.html at the end of the run")
    replace_corpus: bool = option(
        False, "allow a --corpus-dir that is not the corpus this work directory was made from"
    )
    nj: int | None = option(
        None,
        "the number of workers; by default one for each core, as memory allows, or 32 on a grid",
        v.integer(1, 100_000),
    )
    device: str = option(
        "auto", "where models run; fbank uses a GPU only if you give cuda", v.Choice("auto", "cpu", "cuda")
    )
    batch_duration: float = option(200.0, "the most seconds of audio in a batch", v.number(0.01, 1e5))
    cmd: str | None = option(None, 'a Kaldi-style launcher such as "queue.pl --mem 4G"; by default cmd.sh\'s', str)
    dask: str | None = option(None, "local, sge, slurm, or a running cluster's address or scheduler file", str)
    dask_options: str | None = option(
        None, 'what a Dask job asks of the grid, such as "queue=long memory=8GB"; by default cmd.sh\'s', str
    )
    dask_dashboard: str | None = option(None, "serve Dask's dashboard at this PORT or HOST:PORT", v.address)
    worker_timeout: float = option(600.0, "fail after this many seconds without any Dask worker", v.number(1, 1e7))
    retries: int | None = option(
        None,
        "how often to retry a shard whose worker dies; by default 2 on a cluster, and 0 on this machine",
        v.integer(0, 100),
    )


class RecipeKeys(Values):
    """What only a recipe's conf.yaml can say."""

    corpus: str | None = option(None, "the reader of the corpus; by default the recipe's own, or custom", v.name)
    default_stages: tuple[int | str, ...] = option((), "what runs without --stop-stage", v.ListOf(v.stage))
    self_sufficient: bool = option(False, "run missing earlier stages, and leave out those whose models cannot be had")
