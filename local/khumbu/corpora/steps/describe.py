"""Stage 1's last step: join what the corpus says with what its audio holds, as lhotse manifests."""

import os
from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from khumbu.corpora.checked import Checked
from khumbu.corpora.corpus import Segment
from khumbu.corpora.fields import OF_THE_TEXT, plain_values
from khumbu.corpora.listed import Listed
from khumbu.corpora.steps import released
from khumbu.corpora.steps.listing import Part
from khumbu.corpora.steps.long_recordings import Entries, long_recordings
from khumbu.corpora.steps.overlaps import shared_audio
from khumbu.corpora.steps.voices import HELD_OUT_VOICE, voiced_entries
from khumbu.counts import Amount
from khumbu.digests import rank
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.engine.sections import note_sections
from khumbu.files import ASSIGNED_SETS, IDENTITIES, RECORDINGS, SUPERVISIONS
from khumbu.manifests import SILENT, Supervision, apart_from_copies, mono_recording
from khumbu.storage import jsonl

# A stated time this far past the audio's end is rounding, and is repaired; further is a fault.
MAX_OVERRUN_SECONDS = 0.5
_LONG_SECONDS = 120
LEAST_A_SECTION = 15_000  # utterances; on average a section has twice as many


def write_manifests(job: Job) -> None:
    name, folder = job.param("set", str), job.param("folder", str)
    part, fields, sections = job.param("part", Part), set[str](), [Amount()]
    held_out_voices = set(job.task.params.get("held_out_voices", ()))
    job.facts["rates"] = seconds_at = defaultdict[str, float](float)
    job.facts |= {"folder": folder, "part": part, released.BY_CONTENTS: True}
    with (
        Accounts(job, name, Amount()) as accounts,
        jsonl.Writer(job.output(RECORDINGS(job.work, name))) as recordings,
        jsonl.Writer(job.output(SUPERVISIONS(job.work, name))) as supervisions,
        jsonl.Writer(job.output(IDENTITIES(job.work, name))) as identities,
        released.identities(job, name) as identity_of,
        long_recordings(job, part.outcomes, accounts) as long,
        shared_audio(job) as shared,
    ):
        entries = voiced_entries(job.work.root, part)
        for entry, audio in _own_entries(job, long.following(entries) if long else entries):
            if long:
                entry.segments = long.segments(entry, audio)
            for segment in entry.segments if held_out_voices else ():
                if segment.speaker in held_out_voices and (long or segment.voiced):
                    segment.dropped = segment.dropped or HELD_OUT_VOICE
            if shared and not audio.fault:
                shared.drop_from(entry.id, entry.segments, audio.num_samples / audio.sampling_rate)
            kept = _supervisions(entry, audio, accounts)
            if len(kept) == 1 and kept[0].duration > _LONG_SECONDS:
                job.facts["long_ones"] = job.facts.get("long_ones", 0) + 1
            if kept:
                if _starts_a_section(entry.id, len(kept), sections[-1]):
                    sections.append(Amount())
                    for writer in (recordings, supervisions, identities):
                        writer.end_section()
                sections[-1].add_all([each.duration for each in kept])
                path = job.work.root / audio.converted if audio.converted else os.path.join(folder, entry.path or "")
                recordings.write(mono_recording(entry.id, str(path), audio.sampling_rate, audio.num_samples))
                seconds_at[str(audio.sampling_rate)] += audio.num_samples / audio.sampling_rate
                identities.write(identity_of(entry, audio))
                if audio.note:
                    accounts.note(audio.note)
                supervisions.write_all(kept)
                if job.task.params["has_fields"]:
                    fields.update(name for each in kept if each.custom for name in plain_values(each.custom))
                ids = [entry.id, *(each.id for each in kept)]
                if "_sp" in "".join(ids) and any(apart_from_copies(each) != each for each in ids):
                    job.facts["ids_like_copies"] = True
    job.facts["fields"] = sorted(fields - OF_THE_TEXT)
    if sections[1:]:
        writers = {RECORDINGS: recordings, SUPERVISIONS: supervisions, IDENTITIES: identities}
        note_sections(job, {file(job.work, name): writer.borders for file, writer in writers.items()}, sections)


def _starts_a_section(recording: str, utterances: int, present: Amount) -> bool:
    """A border depends on its recording's id, so an edit moves few. One that ranks so low starts a shard anyway."""
    return present.utterances >= LEAST_A_SECTION and rank(recording) * LEAST_A_SECTION < utterances << 64


def _own_entries(job: Job, entries: Entries) -> Entries:
    """With only the segments that the division, if there is one, gives to this set."""
    if not job.task.params["assigned"]:
        yield from entries
        return
    first, own = job.param("assigned", tuple[int, int])
    assigned = np.fromfile(ASSIGNED_SETS(job.work), "<i2")
    is_training = job.param("is_training", bool)
    why = "copies of audio in a dev or test set" if is_training else "new copies of audio that is in training"
    for entry, audio in entries:
        paired = zip(entry.segments, assigned[first : (first := first + len(entry.segments))].tolist(), strict=True)
        entry.segments = [
            s if number == own else replace(s, dropped=why) for s, number in paired if number in (own, ~own)
        ]
        if entry.segments:
            yield entry, audio


def _supervisions(entry: Listed, audio: Checked, accounts: Accounts) -> list[Supervision]:
    length = audio.num_samples / audio.sampling_rate if audio.num_samples else 0.0
    fault = audio.fault or _length_fault(entry, length, audio.sampling_rate, accounts)
    # A stated length that is well short of the audio's means that much of it, as it does to NeMo.
    stated = entry.declared_seconds
    whole = stated if stated and stated < length - MAX_OVERRUN_SECONDS else length
    kept = []
    for segment in entry.segments:
        start, end, reason = segment.start, whole if segment.end is None else segment.end, segment.fault or fault
        if audio.is_silent and segment.text and not reason:
            reason = f"{entry.path}: {SILENT}"
        if not (reason or 0 <= start < end <= length or (reason := _span_fault(segment, end, length))):
            end = length
            accounts.note("segments clipped to the end of their audio")
        # To 8 digits, as lhotse has it; round(x, 8) is several times slower.
        duration = end if segment.end is None and not start else ((end - start) * 1e8 + 0.5) // 1 / 1e8
        if segment.dropped or reason:
            accounts.counts.taken.add(duration := max(0.0, duration))
            if segment.dropped:
                accounts.drop(duration, segment.dropped)
            else:
                accounts.reject(segment.id, duration, str(reason))
            continue
        kept.append(
            Supervision(
                segment.id,
                entry.id,
                start,
                duration,
                0,
                segment.text,
                segment.language,
                segment.speaker,
                segment.gender,
                segment.custom,
                segment.alignment,
            )
        )
    accounts.counts.taken.add_all(durations := [supervision.duration for supervision in kept])
    accounts.counts.kept.add_all(durations)
    return kept


def _length_fault(entry: Listed, length: float, rate: int, accounts: Accounts) -> str | None:
    if entry.declared_seconds is None:
        return None
    if entry.declared_seconds > length + MAX_OVERRUN_SECONDS:
        return f"{entry.path} is said to last {entry.declared_seconds:g} s, but holds {length:g} s"
    if 1 / rate <= abs(entry.declared_seconds - length) + 1e-9 <= MAX_OVERRUN_SECONDS:
        accounts.note("stated lengths repaired from the audio")
    return None


def _span_fault(segment: Segment, end: float, length: float) -> str | None:
    if segment.start < 0 or end <= segment.start:
        return f"the segment [{segment.start:g}, {end:g}] is empty or starts before 0"
    if segment.start >= length or end > length + MAX_OVERRUN_SECONDS:
        may_be_milliseconds = 100 * length < end <= 1000 * length
        hint = "; if those are milliseconds, name the columns like start_ms" if may_be_milliseconds else ""
        return f"the segment [{segment.start:g}, {end:g}] goes past the end of its audio, at {length:g} s{hint}"
    return None
