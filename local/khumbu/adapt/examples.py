"""The cuts that a round learns from, each with its text and the place of its stored activations."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from khumbu.asr.examples import write_examples
from khumbu.counts import Amount
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.manifests import Cut, as_written
from khumbu.table.columns import ShardFiles, rows_in
from khumbu.table.layout import CutSource

ACTIVATIONS = "activations"


class ExampleShard(NamedTuple):
    cuts: CutSource
    activations: ShardFiles
    labels: ShardFiles


def pack_examples(job: Job) -> None:
    with Accounts(job, job.task.label, job.param("taken", Amount)) as accounts:
        job.facts["seconds"] = write_examples(_examples(job, accounts), job.path("examples"), job.output)
    if not accounts.counts.kept.utterances:
        raise UserError(f"--adapt: none of the cuts with text in {job.task.label} can be read.")


def _examples(job: Job, accounts: Accounts) -> Iterator[Cut]:
    for shard in job.param("shards", list[ExampleShard]):
        stored, labels = rows_in(job.work.root, shard.activations, job.uses), rows_in(job.work.root, shard.labels)
        for cut in shard.cuts.read(job.work.root):
            if (row := stored[cut.id]).fault:
                accounts.reject(cut.id, cut.duration, row.fault)
                continue
            accounts.keep(cut.duration)
            own = cut.supervisions[0]
            label = "" if own.text else " ".join(labels[cut.id].tokens)
            texts = {"normalized_text": own.spoken_text or label}
            own = replace(own, text=as_written(own).text or label, custom=texts, alignment=None)
            place = row.archive.removeprefix(f"{job.work.root}/"), row.key
            yield replace(cut, supervisions=[own], custom={ACTIVATIONS: place})
