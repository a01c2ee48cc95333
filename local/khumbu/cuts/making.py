"""From recordings and supervisions to cuts, streamed a recording at a time."""

import itertools
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from khumbu.cuts.publish import write_cuts
from khumbu.cuts.shards import CutShard, Selection, identified_recordings
from khumbu.digests import digest, rank
from khumbu.engine.accounts import Accounts
from khumbu.engine.counts import Amount
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.errors import UserError
from khumbu.manifests import Cut, Recording, Supervision, cut_at_speed, recording_at_speed, to_samples
from khumbu.storage import jsonl, packs

SPEEDS = (0.9, 1.1)
MIN_SECONDS = 0.025  # one window of fbank, and of a teacher


class _RecordingCuts(NamedTuple):
    name: str
    identity: str
    originals: list[Cut]
    everything: list[Cut]


def cut_set(job: Job) -> None:
    name, taken = job.param("set", str), job.param("taken", Amount)
    with Accounts(job, name, taken) as accounts, job.output(job.work.packed_cuts(name)).open("wb") as pack:
        expected = taken.utterances * (1 + len(SPEEDS) * job.settings["perturb_speed"])
        write_cuts(job, job.work.cuts(name), _pack(job, _cut_recordings(job, name, accounts), pack), expected)
    if not accounts.counts.kept.utterances and "windows" not in job.settings:
        raise UserError(f"{job.task}: no utterance is left in this set; the earlier stages' logs say why.")


def _cut_recordings(job: Job, name: str, accounts: Accounts) -> Iterator[_RecordingCuts]:
    recordings = identified_recordings(job.work, name)
    supervisions = jsonl.read(job.work.normalized(name), Supervision)
    # Both manifests are in the same order, though stage 2 may have dropped all of a recording's text.
    for recording_id, group in itertools.groupby(supervisions, key=lambda supervision: supervision.recording_id):
        recording, identity = next((pair for pair in recordings if pair[0].id == recording_id), (None, ""))
        if recording is None:
            raise UserError(f"{job.work.normalized(name)} has been edited by hand; rerun stage 2 with --force.")
        originals: list[Cut] = []
        for supervision in group:
            job.advance(supervision.duration)
            if "windows" in job.settings:
                originals += _windows(recording, accounts, *job.settings["windows"])
            elif supervision.duration < MIN_SECONDS:
                reason = f"too short: {supervision.duration * 1000:.1f} ms, and a frame takes {MIN_SECONDS * 1000:g}"
                accounts.reject(supervision.id, supervision.duration, reason)
            else:
                accounts.keep(supervision.duration)
                originals.append(cut_around(supervision, recording, *_context(job, supervision)))
        everything = list(originals)
        for factor in SPEEDS if job.settings["perturb_speed"] else ():
            at_speed = recording_at_speed(recording, factor)
            everything += [cut_at_speed(cut, factor, at_speed) for cut in originals]
        for copy in everything[len(originals) :]:
            accounts.counts.copies.add(copy.duration)
        if originals:
            yield _RecordingCuts(recording_id, identity, originals, everything)


def _windows(recording: Recording, accounts: Accounts, seconds: float, longer_than: float) -> Iterator[Cut]:
    """They have no supervisions, which a mix would add to the speech's own. Each counts as an utterance."""
    rate = recording.sampling_rate
    starts = range(0, recording.num_samples, to_samples(seconds, rate))
    accounts.counts.taken.utterances += len(starts) - 1
    for number, first in enumerate(starts):
        duration = min(starts.step, recording.num_samples - first) / rate
        if duration > longer_than:
            accounts.keep(duration)
            name = f"{recording.id}-{number}"
            yield Cut(id=name, start=first / rate, duration=duration, channel=0, supervisions=[], recording=recording)
        else:
            accounts.drop(duration, f"windows of {longer_than:g} s or less")


def _context(job: Job, supervision: Supervision) -> tuple[float, float]:
    """The seconds to add before and after."""
    extra = job.settings["context_window"] - supervision.duration
    if extra <= 0:
        return 0.0, 0.0
    shares = {"left": 1.0, "center": 0.5, "right": 0.0}
    direction = job.settings["context_direction"]
    share = shares[direction] if direction in shares else rank(supervision.id, job.settings["seed"]) / 2**64
    return extra * share, extra * (1 - share)


def cut_around(supervision: Supervision, recording: Recording, before: float = 0.0, after: float = 0.0) -> Cut:
    """The cut of one supervision, with as much of the context asked for as the recording has."""
    rate = recording.sampling_rate
    onset, length = to_samples(supervision.start, rate), to_samples(supervision.duration, rate)
    first = onset - to_samples(before, rate)
    first, end = max(0, first), min(recording.num_samples, first + length + to_samples(before + after, rate))
    inside = replace(supervision, start=(onset - first) / rate, duration=min(length, end - onset) / rate)
    return Cut(
        id=supervision.id,
        start=first / rate,
        duration=(end - first) / rate,
        channel=0,
        supervisions=[inside],
        recording=recording,
    )


def _pack(job: Job, recordings: Iterator[_RecordingCuts], pack: BinaryIO) -> Iterator[tuple[str, bytes]]:
    """Write the shards and note them in the stamp, passing each cut's id and line on."""
    shards = job.facts["shards"] = []
    for name, group in into_shards(
        recordings,
        key=lambda item: item.name,
        weight=lambda item: sum(cut.duration for cut in item.originals),
        limit=job.settings["shard_seconds"],
    ):
        cuts = [cut for item in group for cut in item.everything]
        lines = list(map(jsonl.encode, cuts))
        shards.append(
            CutShard(
                name,
                packs.append(pack, lines),
                _selection([(item.identity, item.everything) for item in group]),
                _selection([(item.identity, item.originals) for item in group]),
                digest([(cut.id, cut.text) for item in group for cut in item.originals]),
            )
        )
        yield from zip((cut.id for cut in cuts), lines, strict=True)


def _selection(by_recording: list[tuple[str, list[Cut]]]) -> Selection:
    durations = [cut.duration for _, cuts in by_recording for cut in cuts]
    spans = [(identity, [(cut.id, cut.start, cut.duration) for cut in cuts]) for identity, cuts in by_recording]
    return Selection(len(durations), sum(durations), digest(spans))
