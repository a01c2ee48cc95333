"""The eight executors, as options of run.sh."""

import os
import shlex
from dataclasses import dataclass

import pytest

LOCAL = ("pool", "run.pl", "dask-local")
ON_GRID = {"queue.pl": "sge", "slurm.pl": "slurm", "kaldi": "sge", "dask-sge": "sge", "dask-slurm": "slurm"}
KALDI_VARIABLE = "KHUMBU_TEST_KALDI_QUEUE_PL"

# The promise is 15 s, and the long forms hold to it. CI's loaded machines get a margin.
NOTICE_SECONDS = 15 if os.environ.get("KHUMBU_TEST_LONG") else 45


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@dataclass
class Grid:
    clusters: dict
    why_not: str = ""

    def why_unavailable(self, executor):
        if executor == "kaldi" and not os.environ.get(KALDI_VARIABLE):
            return f"{KALDI_VARIABLE} does not name Kaldi's own utils/parallel/queue.pl"
        return self.why_not if executor in ON_GRID else ""

    def cluster_of(self, executor):
        return self.clusters.get(ON_GRID.get(executor))

    def options(self, executor, whole_environment=False):
        """With `whole_environment`, jobs get the variables by which tests load their hooks."""
        if why := self.why_unavailable(executor):
            pytest.skip(why)
        if executor == "dask-sge" and whole_environment:
            return ("--dask", "sge", "--dask-options", "job_extra_directives=-V")
        if executor.startswith("dask-"):
            return ("--dask", executor.removeprefix("dask-"))
        words = {"pool": [], "kaldi": [os.environ.get(KALDI_VARIABLE)]}.get(executor, [executor])
        if whole_environment and ON_GRID.get(executor) == "sge":
            words += ["-V"]
        elif whole_environment and executor == "slurm.pl":
            config = self.clusters["slurm"].folder / "everything.conf"
            config.write_text("command sbatch --export=ALL\noption time=* --time $0\n")
            words += ["--config", str(config)]
        return ("--cmd", shlex.join(words))

    def jobs(self):
        return [job for cluster in self.clusters.values() for job in cluster.jobs()]
