"""Who speaks: each recording's turns, each voice with samples, and the voices that are most alike."""

import itertools
from collections import defaultdict
from typing import Any

from khumbu.digests import rank
from khumbu.files import RECORDINGS, SUPERVISIONS
from khumbu.manifests import Cut, Recording, Supervision
from khumbu.report.view import Report
from khumbu.storage import jsonl

_DRAWN, _PLAYED, _PLAYED_SECONDS, _SEGMENTS_READ, _MOST_TURNS = 30, 2, 5, 200_000, 600


def voices(report: Report) -> dict[str, Any]:
    found = next(iter(report.facts("manifests", "most_heard").values()), {})
    shown = {name for name, *_ in found.get("most_heard", ())} | {
        n for _, *pair in found.get("alike", ()) for n in pair
    }
    work, timelines, samples = report.run.work, list[Any](), defaultdict[str, list[Cut]](list)
    is_long = report.run.recipe.corpus.is_unsegmented
    for name in report.facts("manifests", "rates") if found or is_long else ():
        segments = itertools.islice(jsonl.read(SUPERVISIONS(work, name), Supervision), _SEGMENTS_READ)
        groups = (list(own) for _, own in itertools.groupby(segments, lambda each: each.recording_id))
        for own, recording in zip(groups, jsonl.read(RECORDINGS(work, name), Recording), strict=False):
            if is_long and len(timelines) < _DRAWN and (found or len({each.speaker for each in own}) > 1):
                timelines.append((recording, name, _turns(own, recording.duration)))
            for each in (each for each in own if each.speaker in shown):
                span = {"start": each.start, "duration": min(each.duration, _PLAYED_SECONDS)}
                cuts = samples[str(each.speaker)]
                cuts.append(Cut(id=each.id, **span, channel=0, supervisions=[], recording=recording))  # type: ignore[arg-type]
                cuts[:] = sorted(cuts, key=lambda cut: (-cut.duration, rank(cut.id)))[:_PLAYED]
    # A voice may have no segment, as when it has been withdrawn.
    found = found and found | {
        "most_heard": [each for each in found["most_heard"] if each[0] in samples],
        "alike": [each for each in found["alike"] if each[1] in samples and each[2] in samples],
    }
    names = [*(name for name, *_ in found.get("most_heard", ())), *(n for *_, own in timelines for *_, n in own if n)]
    return {
        "found": found,
        "timelines": timelines,
        "hues": {name: round(190 + 137.5 * place) % 360 for place, name in enumerate(dict.fromkeys(names))},
        "players": {name: list(map(report.players, samples[name])) for name in shown},
        "cards": [(f"{found['voices']:,}", "voices")] if found else [],
    }


def _turns(segments: list[Supervision], length: float) -> list[tuple[float, float, str | None]]:
    """Their places and widths in hundredths, and their speakers."""
    runs = (list(own) for _, own in itertools.groupby(segments, lambda each: each.speaker))
    spans = ((own[0].start, own[-1].start + own[-1].duration, own[0].speaker) for own in runs)
    longest = sorted(spans, key=lambda span: span[0] - span[1])[:_MOST_TURNS]
    return [(round(100 * a / length, 2), round(100 * (b - a) / length, 2), name) for a, b, name in longest]
