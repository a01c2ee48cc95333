"""Finding the cut that each row is for, and estimating the corpus's error rate from a random sample of them."""

import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from khumbu.corrections.anchors import Memory, anchor, place_in_random_order
from khumbu.corrections.table import CONFIRM, Correction, corrections_in
from khumbu.digests import digest
from khumbu.engine.accounts import table_cell
from khumbu.engine.job import Job
from khumbu.manifests import as_written
from khumbu.storage import jsonl, packs
from khumbu.table.held_out import identities_in, stretch_of
from khumbu.table.layout import CutSource

_NAMED, _LEAST_SAMPLE, _Z = 3, 10, 1.96


class _Found(NamedTuple):
    shard: tuple[str, str]  # with its set
    id: str
    audio: str
    text: str


def resolve(job: Job) -> None:
    rows, memory = corrections_in(list(map(Path, job.param("files", list[str])))), Memory.of(job.work)
    by_name, speakers = _look_up(job, rows, memory)
    merged, unfit = defaultdict[tuple[str, str], dict[str, Correction]](dict), list[tuple[Correction, str]]()
    for row in rows:
        if row.of_speaker:
            if row.of_speaker not in speakers and job.settings["knows_speakers"]:
                unfit.append((row, f"there is no speaker {row.of_speaker}"))
            # The cuts that earlier rows gave to that speaker go along.
            for own in merged.values() if row.speaker else ():
                own |= {
                    n: each._replace(speaker=row.speaker) for n, each in own.items() if each.speaker == row.of_speaker
                }
            continue
        known = memory.audio_of(row)
        cuts = by_name[known] if known else by_name[row.id] or by_name[memory.ids.get(digest(row.id), "")]
        cuts = [each for each in cuts if each.id == row.id] or cuts
        if not cuts or len({each.audio for each in cuts}) > 1:
            why = "the corpus no longer has the audio that it is for" if known else "there is no cut of that id"
            unfit.append((row, "several sets have that id" if cuts else why))
            continue
        text = row.text or (memory.rows.get(row.key, ("", cuts[0].text))[1] if row.action == CONFIRM else "")
        memory.rows[row.key], memory.ids[digest(row.id)] = (cuts[0].audio, "" if row.text else text), cuts[0].audio
        for cut in cuts:
            own = merged[cut.shard]
            own[cut.id] = row._replace(source="", id=cut.id, text=text, audio=cut.audio).after(own.get(cut.id))
    memory.write(job.work, rows)
    _write(job, merged, unfit)
    job.facts["estimate"] = estimate([each for own in merged.values() for each in own.values()], rows)


def _look_up(job: Job, rows: list[Correction], memory: Memory) -> tuple[dict[str, list[_Found]], set[object]]:
    """The cuts that the rows may mean, by id and by audio; and all the speakers."""
    wanted = {name for row in rows for name in (row.id, memory.audio_of(row), memory.ids.get(digest(row.id), ""))}
    found, speakers = defaultdict[str, list[_Found]](list), {row.speaker for row in rows} | set[object]()
    for name, shards in job.param("sets", dict[str, dict[str, CutSource]]).items():
        identities = dict(identities_in(job.work, [name]))
        for shard, source in shards.items():
            for cut in source.all_originals(job.work.root):
                own = cut.supervisions[0]
                speakers.add(own.speaker)
                audio = anchor(*stretch_of(cut, identities)[:2], own.duration)
                for key in wanted.intersection((cut.id, audio)):
                    found[key].append(_Found((name, shard), cut.id, audio, as_written(own).text or ""))
    return found, speakers


def _write(job: Job, merged: dict[tuple[str, str], dict[str, Correction]], unfit: list[tuple[Correction, str]]) -> None:
    job.facts |= {"shards": {}, "cuts": sum(map(len, merged.values())), "unfit": len(unfit)}
    with job.output(job.path("pack")).open("wb") as pack:
        for (name, shard), own in sorted(merged.items()):
            rows = [own[key]._replace(audio="", sample=0.0) for key in sorted(own)]
            job.facts["shards"][f"{name}/{shard}"] = packs.append(pack, jsonl.encode_all(rows)), digest(rows)
    job.facts["named"] = [f"{job.work.relative(Path(row.source))}: {why}" for row, why in unfit[:_NAMED]]
    if unfit:
        lines = ("\t".join(map(table_cell, (row.source, row.id or row.of_speaker, why))) + "\n" for row, why in unfit)
        job.output(job.path("unfit")).write_text("row\tnames\twhy\n" + "".join(lines), "utf-8")


def estimate(reviewed: list[Correction], rows: list[Correction]) -> str:
    """Of the cuts at the start of the random order, as far as all of them have been reviewed; by Wilson's interval."""
    reach = max((row.sample for row in rows), default=0)
    sample = [each for each in reviewed if place_in_random_order(each.audio) <= reach]
    if (count := len(sample)) < _LEAST_SAMPLE:
        return ""
    share, extra = sum(each.action != CONFIRM for each in sample) / count, _Z**2 / count
    middle, half = share + extra / 2, math.sqrt(extra * (share * (1 - share) + extra / 4))
    low, high = (max(0.0, (middle + sign * half) / (1 + extra)) for sign in (-1, 1))
    return (
        f"{share:.1%} of a random sample of {count:,} cuts needed a correction (95% interval: {low:.1%} to {high:.1%})"
    )
