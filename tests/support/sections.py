"""Sections that are so small that a few utterances make many."""

import zlib

import numpy as np

from support import corpora
from support.driving import environment

TINY_SECTIONS = """
import os, sys

LEAST = int(os.environ.get("LEAST_A_SECTION", 5))
if not any(word.endswith("executors.worker") for word in sys.orig_argv):
    from khumbu.corpora.steps import describe
    from khumbu.engine import job, sections as of_the_engine
    from khumbu.storage import shuffle
    from khumbu.table import derived, sections

    describe.LEAST_A_SECTION, sections.MOST_A_SECTION, shuffle._LINES_A_BUCKET, derived.CUTS_A_PIECE = LEAST, 24, 20, 25
    of_the_engine._LEAST_FOR_WORKERS = of_the_engine._LEAST_FOR_A_GRID = 1

    def noted(self, run=job.Job.run):
        with open({log!r}, "a") as log:
            print(self.task.stage, self.task.name, file=log)
        run(self)

    job.Job.run = noted
"""
OPTIONS = "--perturb-speed", "--shard-seconds", "0.5", "--text-rules", "gigaspeech numbers upper"


def with_tiny_sections(folder):
    """An environment for the driver, which lists the tasks that it runs itself in the folder."""
    (folder / "hooks").mkdir()
    (folder / "hooks/sitecustomize.py").write_text(TINY_SECTIONS.format(log=str(folder / "tasks")))
    return environment(PYTHONPATH=str(folder / "hooks"))


def sections_in(recipe):
    return [path for path in recipe.work.glob("state/**/sections*/**/*") if path.is_file()]


def sections_run(folder):
    """By stage, since the last call."""
    tasks = [line.split() for line in (folder / "tasks").read_text().splitlines()]
    (folder / "tasks").unlink()
    return {stage: sum(s == stage and "/sections" in name for s, name in tasks) for stage, _ in tasks}


class Table:
    """Recordings of two segments each. Some utterances are silent, too short, or only a tag."""

    def __init__(self, folder, count=24):
        self.folder, self.rows = folder, {}
        for number in range(count):
            self.add(number)
        self.rows["u03a"][3], self.rows["u17b"][3], self.rows["u20b"][2] = "<NOISE>", "the x7y9", 0.31

    def add(self, number):
        samples = np.r_[corpora.noise(4800, number) * (number != 11), corpora.noise(4800, 99 + number)]
        corpora.write_audio(self.folder / f"{number:02}.wav", samples)
        for end, half in ((0.3, "a"), (0.6, "b")):
            self.rows[f"u{number:02}{half}"] = [f"{number:02}.wav", end - 0.3, end, f"the word {number}", number % 5]

    def save(self):
        lines = (",".join(map(str, (name, *row))) for name, row in self.rows.items())
        (self.folder / "table.csv").write_text("\n".join(["id,path,start,end,text,speaker", *lines]))
        return self.folder


def results(recipe):
    """All outputs but the pieces, whose size the hook changes; and what the stamps say of the set."""
    names = "normalize/custom_train", "cuts/custom_train", "fbank/custom_train/manifest"
    stamps = [recipe.stamp(f"state/stamps/{name}.json") for name in names]
    counts = [{key: n.get("utterances", n) for key, n in stamp["counts"].items()} for stamp in stamps]
    facts = [{key: each for key, each in stamp["facts"].items() if key != "sections"} for stamp in stamps]
    outputs = {name: each for name, each in recipe.outputs().items() if "_split/" not in name}
    return outputs, counts, facts, stamps[-1]["uses"]


def members_of(path):
    data = path.read_bytes()
    while data:
        yield (member := zlib.decompressobj(31)).decompress(data)
        data = member.unused_data
