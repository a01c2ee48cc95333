"""The sections on the data itself."""

from typing import Any

import msgspec

from khumbu import stages
from khumbu.audit.findings import SUSPECT_SCORE
from khumbu.manifests import Cut
from khumbu.report.plots import between, profile_plots
from khumbu.report.view import Report
from khumbu.table.summary import Summary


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
