"""Each score's spread, what thresholds would keep, and the cuts at its bad end."""

from typing import Any

import msgspec

from khumbu.report.plots import between
from khumbu.report.view import Report
from khumbu.scores.names import SCORES, WORSE_IF_HIGHER
from khumbu.scores.spread import Spread

_PLAYED_SECONDS = 8


def scores(report: Report) -> dict[str, Any]:
    found = report.facts("scores", "spreads")
    by_field: dict[str, dict[str, Spread]] = {}
    for set_name in [name for name in found if name in report.run.settings.train_sets] or found:
        for field, spread in msgspec.convert(found[set_name]["spreads"], dict[str, Spread]).items():
            by_field.setdefault(field, {})[set_name] = spread
    rows = []
    for field, spreads in by_field.items():
        cuts = (cut for spread in spreads.values() for cut in spread.worst if field in SCORES)
        worst = sorted(cuts, key=lambda cut: (cut.custom or {})[field], reverse=field in WORSE_IF_HIGHER)[:2]
        starts = (msgspec.structs.replace(cut, duration=min(cut.duration, _PLAYED_SECONDS)) for cut in worst)
        plots = [
            (between(f"{name}: a median of {each.median:.4g}", each.histogram, each.least, each.most), each.thresholds)
            for name, each in spreads.items()
        ]
        rows.append((field, plots, [(cut, report.players(cut)) for cut in starts]))
    return {"rows": rows, "played_seconds": _PLAYED_SECONDS}
