"""Long recordings: what is kept of each, and the least sure segments."""

import csv
import heapq
import itertools
from dataclasses import dataclass, field
from typing import Any

from khumbu.corpora.steps.long_recordings import NO_SPEECH
from khumbu.files import LEFT_OUT, RECORDINGS, SUPERVISIONS
from khumbu.manifests import GIVEN, Cut, Recording, Supervision
from khumbu.report.view import Report
from khumbu.storage import jsonl

_DRAWN, _PLAYED, _COLUMNS, _SEGMENTS_READ = 100, 6, 500, 200_000


@dataclass
class Timeline:
    recording: Recording
    set_name: str
    source: str | None
    kept: float = 0.0
    stretches: list[tuple[float, float, str]] = field(default_factory=list)  # the reason, or nothing if kept

    @property
    def bars(self) -> list[tuple[float, float, str, str]]:
        """Its place and width in hundredths, its class and its title. What is too narrow to see joins its neighbour."""
        merged: list[tuple[float, float, str]] = []
        for start, end, why in sorted(self.stretches):
            if merged and (why == merged[-1][2] or end - start < self.recording.duration / _COLUMNS):
                start, _, why = merged.pop()
            merged.append((start, end, why))
        scale, classes = 100 / self.recording.duration, {"": "kept", NO_SPEECH: "silent"}
        return [
            (a * scale, (b - a) * scale, classes.get(why, "lost"), f"{a:.1f} to {b:.1f} s: {why or 'kept'}")
            for a, b, why in merged
        ]


def recordings(report: Report) -> dict[str, Any]:
    work, timelines, unsure = report.run.work, dict[tuple[str, str], Timeline](), list[tuple[float, str, Any]]()
    models, is_whole = set[str](), True
    for name in report.facts("manifests", "left_out"):
        found = jsonl.read(RECORDINGS(work, name), Recording)
        segments = itertools.islice(jsonl.read(SUPERVISIONS(work, name), Supervision), _SEGMENTS_READ)
        for (_, group), recording in zip(
            itertools.groupby(segments, lambda each: each.recording_id), found, strict=False
        ):
            own = list(group)
            source = (own[0].custom or {}).get("text_source")
            models |= {source} if source and source != GIVEN else set()
            rated = ((each.custom["confidence"], each.id, (each, recording)) for each in own if source and each.custom)
            unsure = heapq.nsmallest(_PLAYED, [*unsure, *rated], lambda each: each[:2])
            if is_whole := len(timelines) < _DRAWN:
                spans = [(each.start, each.start + each.duration, "") for each in own]
                timelines[name, recording.id] = Timeline(recording, name, source, sum(s.duration for s in own), spans)
        with LEFT_OUT(work, name).open(encoding="utf-8") as table:
            for row in itertools.islice(csv.reader(table, delimiter="\t", quoting=csv.QUOTE_NONE), 4 * _SEGMENTS_READ):
                if row[1:2] == ["audio"] and (timeline := timelines.get((name, row[0]))):
                    timeline.stretches.append((float(row[2]), float(row[3]), row[4]))
    cuts = (
        Cut(id=each.id, start=each.start, duration=each.duration, channel=0, supervisions=[each], recording=recording)
        for _, _, (each, recording) in unsure
    )
    return {
        "timelines": list(timelines.values()),
        "is_whole": is_whole,
        "unsure": [(cut, report.players(cut)) for cut in cuts],
        "notices": [("Some of the text is", "model-labelled,", f"by {' and '.join(sorted(models))}.")]
        if models
        else [],
    }
