"""The rows of a shard in each of the steps that apply corrections."""

from collections.abc import Callable

from khumbu.changes.cuts import Text
from khumbu.corrections.table import DROP, Correction
from khumbu.engine.job import Job
from khumbu.manifests import GIVEN, Cut, as_written
from khumbu.storage import jsonl, packs
from khumbu.table.columns import Row, index_output
from khumbu.table.shards import cuts_of

DROPPED = "by the corrections"


def _write(job: Job, row_of: Callable[[Cut, Correction], Row]) -> None:
    extent = job.task.params["extent"]
    own = {each.id: each for each in packs.read(job.path("pack"), extent, Correction)} if extent else {}
    jsonl.write(index_output(job), (row_of(cut, own.get(cut.id, Correction(""))) for cut in cuts_of(job)))


def correct_spans(job: Job) -> None:
    def row_of(cut: Cut, own: Correction) -> Row:
        if own.action == DROP or (own.start, own.end) == (None, None):
            return Row(cut.id, dropped=DROPPED if own.action == DROP else None)
        spoken = cut.supervisions[0]
        start = spoken.start if own.start is None else own.start - cut.start
        return Row(
            cut.id, value=[start, spoken.start + spoken.duration if own.end is None else own.end - cut.start, True]
        )

    _write(job, row_of)


def correct_texts(job: Job) -> None:
    def row_of(cut: Cut, own: Correction) -> Row:
        if not own.text:
            return Row(cut.id)
        earlier = as_written(cut.supervisions[0])
        fields = {"text_source": GIVEN, "confidence": 1.0} if "text_source" in (earlier.custom or {}) else {}
        return Row(
            cut.id, value=Text(own.text, fields | ({"replaced_text": earlier.text} if earlier.text != own.text else {}))
        )

    _write(job, row_of)


def renamed(name: str | None, renamings: list[tuple[str, str]]) -> str | None:
    """Each renaming applies to what the earlier ones left. An empty name stands for being dropped."""
    for old, new in renamings:
        name = new if name == old else name
    return name


def correct_speakers(job: Job) -> None:
    renamings = job.param("renamings", list[tuple[str, str]])

    def row_of(cut: Cut, own: Correction) -> Row:
        earlier = cut.supervisions[0].speaker
        name = own.speaker or renamed(earlier, renamings)
        if (name == "" and earlier) or (name, "") in renamings:
            return Row(cut.id, dropped=DROPPED)
        return Row(cut.id, value=None if name == earlier else name)

    _write(job, row_of)


def renamings_in(rows: list[Correction]) -> list[tuple[str, str]]:
    own = (row for row in rows if row.of_speaker and (row.speaker or row.action == DROP))
    return [(row.of_speaker, "" if row.action == DROP else row.speaker) for row in own]
