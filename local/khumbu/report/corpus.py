"""The sections on the data itself."""

from typing import Any

import msgspec

from khumbu import stages
from khumbu.audit.ranking import SUSPECT_SCORE
from khumbu.manifests import Cut
from khumbu.report.plots import between, profile_plots
from khumbu.report.view import Report
from khumbu.scores.names import SCORES, WORSE_IF_HIGHER
from khumbu.scores.spread import Spread
from khumbu.table.summary import Summary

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


def corpus(report: Report) -> dict[str, Any]:
    profiles = {name: facts["profile"] for name, facts in report.facts("cuts", "profile").items()}
    return {"profiles": profile_plots(profiles) if profiles else {}}


def unspelt(report: Report) -> dict[str, Any]:
    return {"sets": report.facts("normalize", "unspelt")}


def audit(report: Report) -> dict[str, Any]:
    for facts in report.facts("audit", "cases").values():
        cases = [case | {"audio": report.players(msgspec.convert(case["cut"], Cut))} for case in facts["cases"]]
        cards = [(f"{facts['suspects']:,}", "suspect transcripts")] if facts["scored"] else []
        table = report.run.work.relative(report.run.stage(stages.AUDIT).table())
        return {"audit": facts | {"cases": cases}, "suspect_score": SUSPECT_SCORE, "table": table, "cards": cards}
    return {"audit": None}


def measures(report: Report) -> dict[str, Any]:
    """Of the recipe's own steps."""
    steps = {}
    for name, view in report.views.items():
        found = {
            label: msgspec.convert(facts["summary"], Summary) for label, facts in report.facts(name, "summary").items()
        }
        if found:
            steps[view.stage.info] = [
                (label, each, each.histogram and between(f"{label}: {each}", each.histogram, each.least, each.most))
                for label, each in found.items()
            ]
    return {"steps": steps}


def corrections(report: Report) -> dict[str, Any]:
    found = next(iter(report.facts("corrections", "unfit").values()), {})
    notices = [("In the corrections,", f"{found['unfit']:,} rows", "fit no cut.")] if found.get("unfit") else []
    return {"found": found, "notices": notices}
