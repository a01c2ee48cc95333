"""The first stages on a user's corpus, in this process: for tests that need many runs and no workers."""

import gzip
import json

from khumbu.engine.executors.choice import Executors
from khumbu.engine.job import Job
from khumbu.engine.runner import StageRunner
from khumbu.recipe.configuring import read_command_line
from khumbu.recipe.finding import built_in
from khumbu.recipe.running import make_stage, start_run


class _Here(Executors):
    def for_step(self, step):
        return self

    is_remote = False

    def run(self, step, ledger):
        for task in ledger.tasks:
            Job(task, self._place.context, lambda seconds: None, self._place.new_lease()).run()
            ledger.finished(task)


def prepare(corpus, *options, work=None, stop=1):
    """By set, each supervision by its id, with its recording under the key `recording`."""
    work = work or corpus.parent / "work"
    words = ("--recipe", "custom", "--corpus-dir", corpus, "--work-dir", work, *options)
    command_line = read_command_line(list(map(str, words)))
    for name in [name for name, stage in built_in().stages.items() if stage.info.number in range(stop + 1)]:
        run = start_run(command_line)
        run.configuration.remember()
        StageRunner(make_stage(run, name), executors=_Here).run(lambda: None)
    found = {}
    for path in work.glob("data/manifests/*_supervisions_*"):
        recordings = _records(path.with_name(path.name.replace("supervisions", "recordings")))
        found[path.name.partition("_supervisions_")[2].removesuffix(".jsonl.gz")] = {
            name: each | {"recording": recordings[each["recording_id"]]} for name, each in _records(path).items()
        }
    return found


def _records(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        records = list(map(json.loads, file))
    by_id = {record["id"]: record for record in records}
    assert len(by_id) == len(records), f"{path} repeats an id"
    return by_id


def rejects(work):
    tables = work.glob("data/rejects/*.tsv")
    return dict(line.split("\t")[::2] for table in tables for line in table.read_text().splitlines())


def samples_of(supervision):
    """As plain lhotse loads them."""
    import lhotse

    recording = lhotse.Recording.from_dict(dict(supervision["recording"]))
    return recording.load_audio(offset=supervision["start"], duration=supervision["duration"])[0]
