"""A seeded sample of the training cuts, spread over speakers, for fitting something to.

A new quantizer or vocabulary makes everything built on the old one useless. So once a fit exists,
its sample keeps its identity, the draw, for as long as at least half of it is still in the data.
Fits rest on the draw and not on the data, which may grow or lose a few recordings. It is drawn from the
selected cuts, and a later selection leaves it as it is. It is drawn again if a member moves to dev or test.
"""

import itertools
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from khumbu.counts import Amount
from khumbu.digests import digest, rank
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp
from khumbu.engine.task import Step, Task
from khumbu.manifests import Cut
from khumbu.storage import jsonl, packs
from khumbu.table.calls import Call
from khumbu.table.held_out import (
    HELD_OUT,
    Stretch,
    identities_in,
    origin_of,
    overlap_test,
    stretch_of,
    stretches_in,
    with_held_out,
)
from khumbu.table.layout import CutSource
from khumbu.table.shards import Computation, choice
from khumbu.table.table import Table

DRAW = "sample"  # its name among a fit's inputs
_SHARD_SECONDS = 120


class SampleShard(msgspec.Struct):
    name: str
    cuts: CutSource
    amount: Amount
    audio: str  # a digest of what its cuts sound like now


class Sample(msgspec.Struct):
    draw: str
    members: dict[str, list[str]]  # by shard, a digest of each cut as it was drawn
    shards: list[SampleShard]  # the members that are still in the data
    stretches: dict[str, Stretch] = {}  # of the members

    @staticmethod
    def of(stamp: Stamp) -> "Sample":
        return msgspec.convert(stamp.facts, Sample)

    def cuts(self, root: Path) -> Iterator[Cut]:
        return (cut for shard in self.shards for cut in shard.cuts.read(root))


def sample_task(
    stage: Stage, name: str, sets: tuple[str, ...], settings: dict[str, Any], fits: Iterable[Stamp | None]
) -> Task:
    """`settings` has num_utts and seed. `fits` are the stamps of whatever has been fitted to this sample."""
    sharded = [Table(stage, set_name, copies=False) for set_name in sorted(sets)]
    task = stage.task(
        name,
        "sample",
        draw_sample,
        settings=settings,
        choice=choice(stage, settings),
        inputs={
            "training_cuts": digest(
                [(each.digest_of_all, [shard.audio(copies=False) for shard in each.shards]) for each in sharded]
            )
        },
        params={
            "sources": [source for each in sharded for source in each.sources],
            "sets": sorted(sets),
            "fitted": [fit.inputs.get(DRAW) for fit in fits if fit],
            "shard_seconds": min(_SHARD_SECONDS, stage.settings.shard_seconds),
        },
    )
    return with_held_out(stage, task, partial(_audio_of, stage), _has_lost_members)


def _audio_of(stage: Stage, set_name: str) -> str:
    stamp = stage.stamps.find("manifests", f"{stage.key(set_name)}/manifests")
    return stamp.digest if stamp else ""


def _has_lost_members(stamp: Stamp) -> bool:
    sample = Sample.of(stamp)
    return sum(shard.amount.utterances for shard in sample.shards) < len(sample.stretches)


def draw_sample(job: Job) -> None:
    def candidates() -> Iterator[Cut]:
        return (cut for source in job.param("sources", list[CutSource]) for cut in source.read(job.work.root))

    earlier = job.earlier_result()
    sample = Sample.of(earlier) if earlier and earlier.facts["draw"] in job.task.params["fitted"] else None
    present: dict[str, Cut] = {}
    if sample:
        members = set(itertools.chain(*sample.members.values()))
        everything = (
            cut for each in job.param("sources", list[CutSource]) for cut in each.all_originals(job.work.root)
        )
        present = {mark: cut for cut in everything if (mark := _mark(cut)) in members}
        sample = sample if 2 * len(present) >= len(members) and not _is_held_out(job, sample) else None
    if sample is None:
        chosen = spread_over_speakers(candidates(), job.settings["num_utts"], job.settings["seed"])
        chosen.sort(key=lambda cut: (cut.recording.id, cut.start, cut.id))
        present = {_mark(cut): cut for cut in chosen}
        shards = into_shards(chosen, lambda cut: cut.id, lambda cut: cut.duration, job.param("shard_seconds", float))
        sample = Sample(digest(list(present)), {name: list(map(_mark, cuts)) for name, cuts in shards}, [])

    path = job.work.interim(job.task.stage, job.task.name)
    sample.shards = []
    wanted = {name for cut in present.values() for name in (cut.recording.id, origin_of(cut).recording)}
    identities = dict(pair for pair in identities_in(job.work, job.param("sets", list[str])) if pair[0] in wanted)
    sample.stretches = {mark: stretch_of(cut, identities) for mark, cut in present.items()} | sample.stretches
    with job.output(path).open("wb") as pack:
        for name, marks in sample.members.items():
            cuts = [present[mark] for mark in marks if mark in present]
            source = CutSource(job.work.relative(path), packs.append(pack, jsonl.encode_all(cuts)), False)
            # The file of a changed cut is named after its samples.
            known_by = (identities.get(cut.recording.id) or Path(cut.recording.sources[0].source).name for cut in cuts)
            audio = digest([(own, cut.id, cut.start, cut.duration) for own, cut in zip(known_by, cuts, strict=True)])
            amount = Amount(len(cuts), sum(cut.duration for cut in cuts))
            sample.shards.append(SampleShard(name, source, amount, audio))
    job.facts = msgspec.to_builtins(sample)


def _is_held_out(job: Job, sample: Sample) -> bool:
    """Whether dev or test has any of its members."""
    is_a_member = overlap_test(sample.stretches.values())
    held_out = (stretch for name in job.param(HELD_OUT, list[str]) for stretch in stretches_in(job.work, name))
    if found := any(map(is_a_member, held_out)):
        print(f"{job.task.stage}: the sample is drawn again, since some of it is now in dev or test", flush=True)
    return found


def _mark(cut: Cut) -> str:
    """Survives a copy of the corpus, which changes its files' times, and an edit of its text."""
    return digest([cut.id, cut.duration])


def spread_over_speakers(cuts: Iterable[Cut], count: int, seed: int) -> list[Cut]:
    """One cut from each speaker in turn. Memory is bounded, and the input's order does not matter."""
    held: list[tuple[int, int, Cut]] = []
    for cut in cuts:
        speaker = cut.supervisions[0].speaker
        held.append(
            (rank(cut.recording.id if speaker in (None, "N/A") else str(speaker), seed), rank(cut.id, seed), cut)
        )
        if len(held) > 4 * count + 1000:
            held = _first_turns(held, count)
    return [cut for _, _, cut in _first_turns(held, count)]


def _first_turns(held: list[tuple[int, int, Cut]], count: int) -> list[tuple[int, int, Cut]]:
    by_speaker = itertools.groupby(sorted(held, key=lambda item: item[:2]), key=lambda item: item[0])
    turns = [(turn, item) for _, items in by_speaker for turn, item in enumerate(items)]
    return [item for _, item in sorted(turns, key=lambda pair: (pair[0], pair[1][0]))[:count]]


def fitting_steps(
    stage: Stage, group: str, label: str, utterances: int, fitting: Computation, model: Path | None = None
) -> Generator[Step, None, str]:
    """Draws a sample of the training cuts and fits a model to it, which then stays. Gives that model's digest."""
    sets, earlier = (
        stage.settings.train_sets or stage.settings.all_sets,
        stage.stamps.find(stage.info.name, f"{group}/model"),
    )
    drawing = sample_task(stage, f"{group}/sample", sets, {"num_utts": utterances} | stage.pick("seed"), [earlier])
    yield Step([drawing], on_driver=True)
    assert not isinstance(fitting.function, Call)
    sample = Sample.of(stage.stamps.of(drawing))
    task = stage.lasting_task(
        f"{group}/model",
        label,
        fitting.function,
        settings=fitting.settings,
        inputs=fitting.inputs | {DRAW: sample.draw},
        params=fitting.params | {"sample": sample, "model": model, "takes_a_gpu": fitting.takes_a_gpu},
    )
    yield Step([task], uses_model=fitting.takes_a_gpu != "never", gigabytes=fitting.gigabytes)
    return stage.stamps.of(task).digest
