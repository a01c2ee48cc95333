"""From recordings and supervisions to cuts, streamed a shard at a time."""

import hashlib
import itertools
from collections import deque
from collections.abc import Iterator
from itertools import compress
from operator import attrgetter
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from khumbu.arrays import Array
from khumbu.corpora.steps.overlaps import Overlap, overlaps_in
from khumbu.counts import Amount
from khumbu.cuts.conditions import Condition, require_fields
from khumbu.cuts.exclusion import Excluded, Exclusion
from khumbu.cuts.lines import Context, CutLines, Cuts
from khumbu.cuts.plan import expected_cuts
from khumbu.cuts.profile import Profile
from khumbu.cuts.selecting import nothing_left
from khumbu.digests import digest, rank
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.engine.sections import Section, run_in_sections
from khumbu.engine.sharding import into_shards
from khumbu.errors import UserError
from khumbu.files import CUTS, NORMALIZED, PACKED_CUTS, PACKED_IDENTITIES, identified_recordings
from khumbu.manifests import Cut, Recording, Supervision, apart_from_copies, to_samples
from khumbu.storage import jsonl, packs
from khumbu.storage.shuffle import KeyedLines
from khumbu.table.joining import write_cuts
from khumbu.table.layout import CHOSEN, MIN_SECONDS, SPEEDS, Chosen, CutShard, Selection
from khumbu.text.profile import SEVERAL

Verdict = tuple[str | None, dict[str, Any] | None]


class _Supervised(NamedTuple):
    recording: Recording
    identity: str
    supervisions: list[Supervision]
    seconds: float  # of its cuts, about
    verdicts: list[Verdict]  # of each, unless there is nothing to judge
    overlaps: list[Overlap]  # with the other side of the division, which no context may reach into


def cut_set(job: Job) -> None:
    """For another stage than cuts, it writes the shards alone."""
    run_in_sections(job, _cut, _finish)


class _Facts(msgspec.Struct):
    """Of a section. Its shards' extents count from its own start."""

    shards: list[CutShard] = []
    chosen: dict[str, Chosen] = {}
    profile: Profile = msgspec.field(default_factory=Profile)
    excluded: Excluded = msgspec.field(default_factory=Excluded)


def _cut(job: Job) -> _Facts:
    name, taken, facts = job.param("set", str), job.param("taken", Amount), _Facts()
    packed = job.output(PACKED_CUTS(job.work, name, stage=job.task.stage))
    identities = job.output(PACKED_IDENTITIES(job.work, name, stage=job.task.stage))
    exclusion = Exclusion(job, name)
    with Accounts(job, name, taken) as accounts, packed.open("wb") as pack, identities.open("wb") as of_recordings:
        shards = (
            shard
            for extents in job.param("extents", list[dict[str, packs.Extent]])
            for shard in into_shards(
                _recordings(job, name, accounts, exclusion, extents),
                key=lambda item: item.recording.id,
                weight=lambda item: item.seconds,
                limit=job.settings["shard_seconds"],
            )
        )
        batches = (_cut_shard(job, *shard, accounts, (pack, of_recordings), facts) for shard in shards)
        if job.task.stage == "cuts":
            write_cuts(job, CUTS(job.work, name), batches, expected_cuts(job.task))
        deque(batches, 0)
    facts.excluded = exclusion.found()
    return facts


def _finish(job: Job, sections: list[Section]) -> None:
    name, whole = job.param("set", str), _Facts()
    pack_names = [job.work.relative(each(job.work, name, stage=job.stage)) for each in (PACKED_CUTS, PACKED_IDENTITIES)]
    for section in sections:
        own = msgspec.json.decode(section.encoded_facts, type=_Facts)
        of_cuts, of_identities = (section.ranges[each].offset if each in section.ranges else 0 for each in pack_names)
        for shard in own.shards:
            shard.extent = of_cuts + shard.extent[0], shard.extent[1]
            shard.stored_copies = shard.stored_copies and (of_cuts + shard.stored_copies[0], shard.stored_copies[1])
            shard.identities = shard.identities and (of_identities + shard.identities[0], shard.identities[1])
        whole.shards += own.shards
        whole.chosen |= own.chosen
        whole.profile.merge(own.profile)
        whole.excluded.merge(own.excluded)
    job.facts |= {"shards": whole.shards, CHOSEN: whole.chosen, "profile": whole.profile.facts()}
    job.facts |= {"listed": whole.excluded.listed, "matched": len(whole.excluded.matched)}
    if "keep" in job.settings:
        require_fields(
            job.param("conditions", list[Condition]), whole.excluded.fields, name, job.task.params["measures"]
        )
    if not (job.counts and job.counts.kept.utterances) and "windows" not in job.settings:
        raise nothing_left(job)


def _recordings(
    job: Job, name: str, accounts: Accounts, exclusion: Exclusion, extents: dict[str, packs.Extent]
) -> Iterator[_Supervised]:
    """Of one of stage 1's sections, which has those extents in the manifests."""
    recordings, path = identified_recordings(job.work, name, extents), NORMALIZED(job.work, name)
    overlaps = overlaps_in(job.work, name) if job.task.params.get("has_overlaps") else {}
    supervisions = jsonl.read(path, Supervision, extents.get(job.work.relative(path)))
    # Both manifests are in the same order, though stage 2 may have dropped all of a recording's text.
    for recording_id, group in itertools.groupby(supervisions, key=attrgetter("recording_id")):
        recording, identity = next((pair for pair in recordings if pair[0].id == recording_id), (None, ""))
        if recording is None:
            raise UserError(f"{NORMALIZED(job.work, name)} has been edited by hand; rerun stage 2 with --force.")
        kept = list(group)
        verdicts = [exclusion.judge(each, recording) for each in kept] if exclusion.has_work else []
        if job.settings.get("ids_like_copies"):
            recording.id = apart_from_copies(recording.id)
            for each in kept:
                each.id, each.recording_id = apart_from_copies(each.id), recording.id
        durations = [each.duration for each in kept]
        job.advance(sum(durations))
        if "windows" in job.settings or min(durations) < MIN_SECONDS:
            windows = job.settings.get("windows")
            kept = list(_windows(recording, accounts, *windows) if windows else _long_enough(kept, verdicts, accounts))
            verdicts = list(compress(verdicts, (seconds >= MIN_SECONDS for seconds in durations)))
            durations = [each.duration for each in kept]
        for seconds, (why, _) in zip(durations, verdicts, strict=False):
            accounts.drop(seconds, why) if why else accounts.keep(seconds)
        accounts.counts.kept.add_all([] if verdicts else durations)
        if least := min(job.settings["context_window"], recording.duration):
            durations = [max(least, seconds) for seconds in durations]
        if kept:
            yield _Supervised(recording, identity, kept, sum(durations), verdicts, overlaps.get(recording_id, []))


def _long_enough(supervisions: list[Supervision], verdicts: list[Verdict], accounts: Accounts) -> Iterator[Supervision]:
    for each, (why, _) in zip(supervisions, itertools.chain(verdicts, itertools.repeat((None, None))), strict=False):
        if each.duration >= MIN_SECONDS:
            yield each
        elif why:
            accounts.drop(each.duration, why)
        else:
            reason = f"too short: {each.duration * 1000:.1f} ms, and a frame takes {MIN_SECONDS * 1000:g}"
            accounts.reject(each.id, each.duration, reason)


def _windows(recording: Recording, accounts: Accounts, seconds: float, longer_than: float) -> Iterator[Supervision]:
    """Each counts as an utterance. Their cuts get no supervisions, which a mix would add to the speech's own."""
    rate = recording.sampling_rate
    starts = range(0, recording.num_samples, to_samples(seconds, rate))
    accounts.counts.taken.utterances += len(starts) - 1
    for number, first in enumerate(starts):
        duration = min(starts.step, recording.num_samples - first) / rate
        if duration > longer_than:
            yield Supervision(f"{recording.id}-{number}", recording.id, first / rate, duration, 0)
        else:
            accounts.drop(duration, f"windows of {longer_than:g} s or less")


def _context(job: Job, items: list[_Supervised]) -> Context | None:
    if not job.settings["context_window"]:
        return None
    share: float | Array | None = {"left": 1.0, "center": 0.5, "right": 0.0}.get(job.settings["context_direction"])
    if share is None:
        share = np.array([rank(each.id, job.settings["seed"]) / 2**64 for item in items for each in item.supervisions])
    borders = np.concatenate(list(map(_borders, items)), 1) if any(item.overlaps for item in items) else None
    return Context(job.settings["context_window"], share, borders)


def _borders(item: _Supervised) -> Array:
    """For each supervision, where the other side's audio ends before it, and starts after it."""
    starts, ends = np.array([(each.start, each.start + each.duration) for each in item.supervisions]).T[:, :, None]
    firsts, lasts = np.array([each[:2] for each in item.overlaps]).reshape(-1, 2).T
    low = np.where(firsts < starts, np.minimum(lasts, starts), 0).max(1, initial=0)
    high = np.where(lasts > ends, np.maximum(firsts, ends), np.inf).min(1, initial=item.recording.duration)
    return np.stack([low, high])


def _cut_shard(
    job: Job,
    name: str,
    items: list[_Supervised],
    accounts: Accounts,
    files: tuple[BinaryIO, BinaryIO],
    facts: _Facts,
) -> KeyedLines:
    """Write the shard, and note it in the facts."""
    supervisions = [each for item in items for each in item.supervisions]
    by_recording = [(item.recording, item.supervisions) for item in items]
    verdicts = [each for item in items for each in item.verdicts]
    customs = [custom for _, custom in verdicts] if "fields" in job.settings else ()
    table = CutLines(by_recording, _context(job, items), "windows" not in job.settings, customs)
    speeds = [table.at_speed(factor) for factor in (1, *(SPEEDS if job.settings["perturb_speed"] else ()))]
    are_chosen = [not why for why, _ in verdicts] if any(why for why, _ in verdicts) else None
    if are_chosen:
        originals = jsonl.decode(jsonl.as_text(speeds[0].lines), Cut, name)
        rates = [cut.sampling_rate for cut in originals]
        durations = [(each.spans[:, 1] / rates).tolist() for each in speeds[1:]]
        facts.chosen[name] = chosen = Chosen.of(originals, are_chosen, durations)
        accounts.counts.copies += chosen.everything - chosen.originals
    for copies in () if are_chosen else speeds[1:]:
        accounts.counts.copies += Amount(len(copies.ids), copies.seconds)

    # A recording's cuts stay together, so that it is decoded once.
    ids, lines, end = list[str](), list[bytes](), 0
    for item in items:
        first, end = end, end + len(item.supervisions)
        for cuts in speeds:
            ids += compress(cuts.ids[first:end], are_chosen[first:end]) if are_chosen else cuts.ids[first:end]
            lines += compress(cuts.lines[first:end], are_chosen[first:end]) if are_chosen else cuts.lines[first:end]

    stores_copies = len(speeds) > 1 and bool(job.settings["context_window"])
    spans = hashlib.sha256(speeds[0].spans.tobytes()).hexdigest()
    audio = digest([[(item.identity, len(item.supervisions)) for item in items], speeds[0].ids, spans])

    def selection(chosen: list[Cuts]) -> Selection:
        utterances, seconds = sum(len(cuts.ids) for cuts in chosen), sum(cuts.seconds for cuts in chosen)
        own_spans = [hashlib.sha256(cuts.spans.tobytes()).hexdigest() for cuts in chosen[1:] if stores_copies]
        return Selection(utterances, seconds, digest([audio, SPEEDS[: len(chosen) - 1], *own_spans]))

    texts = [each.spoken_text if each.custom else each.text for each in supervisions]
    if not are_chosen:
        facts.profile.add(supervisions, texts)
    elif any(are_chosen):
        facts.profile.add(list(compress(supervisions, are_chosen)), list(compress(texts, are_chosen)))
    text = digest([speeds[0].ids, texts])
    languages = [each.language or "" for each in supervisions]
    language = languages[0] if len(set(languages)) == 1 else SEVERAL + digest(languages)
    pack, recordings = files[0], jsonl.encode_all((item.recording.id, item.identity) for item in items)
    extent = packs.append(pack, jsonl.as_text(speeds[0].lines))
    stored = packs.append(pack, b"".join(jsonl.as_text(each.lines) for each in speeds[1:])) if stores_copies else None
    shard = CutShard(name, extent, selection(speeds), selection(speeds[:1]), text, language, stored)
    shard.identities = packs.append(files[1], recordings)
    facts.shards.append(shard)
    return ids, lines
