"""What --dry-run expects the heavy stages to cost, from a trial on a few of the corpus's own cuts."""

import os
import shutil
import tempfile
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from khumbu.counts import clock, hours, size_in_words
from khumbu.engine.executors.machine import WORKER_VARIABLES
from khumbu.engine.info import StageName
from khumbu.engine.job import Context, Job
from khumbu.engine.lease import Lease
from khumbu.engine.run import Run
from khumbu.engine.stamps import NotReady
from khumbu.engine.work_dir import WorkDir
from khumbu.errors import Unavailable, UserError
from khumbu.table.calls import made_for
from khumbu.table.columns import ShardFiles
from khumbu.table.layout import CutSource
from khumbu.table.shards import Computation
from khumbu.table.stage import ColumnStage
from khumbu.table.table import Table

_TRIAL_SECONDS = 3.0  # of computing, for each stage
_PLACES = 5  # in the corpus, since its recordings differ


@dataclass
class Cost:
    audio: float = 0.0
    seconds: float = 0.0
    size: float = 0.0

    def add(self, other: "Cost", times: float = 1.0) -> None:
        self.audio += times * other.audio
        self.seconds += times * other.seconds
        self.size += times * other.size


@dataclass(frozen=True)
class _TrialWorkDir(WorkDir):
    """A dry run changes nothing, so it records the models that it finds in another folder."""

    records: Path = Path()

    def model_record(self, key: str) -> Path:
        return self.records / super().model_record(key).name


def print_estimates(run: Run, names: list[str]) -> None:
    """A recipe's own steps get no trial, since their code may have effects of its own."""
    heavy = [name for name in names if issubclass(kind := run.recipe.stages[name], ColumnStage) and not kind.code]
    if not heavy:
        return
    if not all(each.is_current() for each in (run.stage("cuts"), *run.stage("fbank").extensions("cuts", run.sets))):
        print("estimates of time and disk space need the cuts: run --stop-stage 3, and then this again")
        return
    os.environ.update(WORKER_VARIABLES, HF_HUB_OFFLINE="1")  # one thread, as a worker has, and no downloads
    with tempfile.TemporaryDirectory(prefix="khumbu.") as temporary:
        folder, trial = Path(temporary), Run(run.configuration)
        if (records := run.work.model_record("any").parent).is_dir():
            shutil.copytree(records, folder / "models")
        trial.work = _TrialWorkDir(run.work.root, run.work.prefix, folder / "models")
        for stage in (trial.stage(StageName[ColumnStage](name)) for name in heavy):
            if line := _estimate(stage, folder):
                print(f"{stage.info}: {line}", flush=True)


def _estimate(stage: ColumnStage, folder: Path) -> str:
    total, on_gpu = Cost(), False
    try:
        stage.prepare()
        if lacking := [name for name in stage.packages() if not find_spec(name)]:
            return f"no estimate, since it needs {', '.join(lacking)}"
        for part, computation in stage.trials(folder):
            if seconds := part.seconds_to_compute():
                tried, is_gpu = _trial(part, computation, folder)
                total.add(tried, seconds / tried.audio)
                on_gpu |= is_gpu
    except Unavailable:
        return "no estimate, since its model has not been downloaded yet"
    except NotReady:
        return "no estimate, since it must first fit its model"
    except UserError as why:
        return f"no estimate: {why}"
    if not total.audio:
        return ""
    unit = "GPU" if on_gpu else "core"
    cost = (
        f"{total.seconds / 3600:,.1f} {unit}-hours"
        if total.seconds >= 3600
        else f"{clock(total.seconds)} on one {unit}"
    )
    return f"about {cost} and {size_in_words(total.size)} on the disk, for {hours(total.audio)} of audio"


def _trial(stage: ColumnStage, computation: Computation, folder: Path) -> tuple[Cost, bool]:
    """It takes neighbouring cuts together, as a real shard does, since they share the cost of decoding."""
    tables = [Table(stage, name, copies=stage.speeds == "all") for name in stage.computed_sets]
    shards = [(table, shard) for table in tables for shard in table.shards if table.bits(shard)]
    places = [shards[len(shards) * (2 * place + 1) // (2 * _PLACES)] for place in range(_PLACES)]

    def first_cuts(place: int, count: int) -> CutSource:
        table, shard = places[place]
        bits = rest = table.bits(shard)
        for _ in range(count):
            rest &= rest - 1
        return table.source(shard, bits ^ rest)

    def compute(cuts: CutSource) -> tuple[Cost, Job]:
        lease, cost = Lease.grant(WorkDir(folder), stage.info.name), Cost()
        task = computation.task(
            stage, "trial/cuts", "trial", folder, params={"cuts": cuts, "columns": [], "fields": []}
        )
        task.params["files"] = ShardFiles(str(lease.folder / "out/index"), str(lease.folder / "out/archive"))
        task.params["is_codes"] = False  # the counts of codes are as large for a few cuts as for a whole shard
        options = stage.run.options
        context = Context(str(stage.work.root), device=options.device, batch_duration=options.batch_duration)
        job, started = Job(task, context, lambda seconds: cost.add(Cost(audio=seconds)), lease), time.perf_counter()
        task.function(job)
        cost.seconds = time.perf_counter() - started
        cost.size = sum(path.stat().st_size for path in (lease.folder / "out").iterdir())
        return cost, job

    _, job = compute(first_cuts(0, 1))  # which loads the model
    one, total = compute(first_cuts(0, 1))[0], Cost()
    count = int(_TRIAL_SECONDS / _PLACES / one.seconds) + 1
    for place in range(_PLACES):
        if total.seconds < 3 * _TRIAL_SECONDS:
            total.add(compute(first_cuts(place, count))[0])
    return total, made_for(job).device.is_gpu
