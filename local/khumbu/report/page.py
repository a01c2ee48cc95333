"""Filling the page's template. It escapes every value, and the page may neither run a script nor fetch anything."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from khumbu.audit.stage import SUSPECT_SCORE
from khumbu.engine.counts import Amount, hours, size_in_words
from khumbu.engine.progress import clock
from khumbu.engine.stage import Run
from khumbu.manifests import Cut
from khumbu.report import models, provenance
from khumbu.report.media import SHOWN_SECONDS, Players
from khumbu.report.plots import profile_plots
from khumbu.report.samples import samples
from khumbu.report.stages import StageView, reject_reasons
from khumbu.storage.atomic import write_atomically

_ABANDONED_AFTER_SECONDS = 60


def write_page(run: Run, stages: list[StageView], state: str) -> None:
    views, players = {view.stage.info.name: view for view in stages}, Players(run.work.report_players)
    profiles = _facts(views, "cuts", "profile")
    furthest = next(
        (
            views[name]
            for name in ("cuts", "normalize", "manifests", "download")
            if name in views and views[name].counts
        ),
        None,
    )
    content = {
        "state": state,
        "made": time.strftime("%Y-%m-%d %H:%M"),
        "work": run.work,
        "settings": run.settings,
        "views": views,
        "total": sum((c.kept for n, c in furthest.counts.items() if n in run.sets), Amount()) if furthest else Amount(),
        "synthetic": any(facts["profile"]["synthetic"] for facts in profiles.values())
        or (run.configuration.recipe.corpus == "demo" and not run.settings.corpus_dir),
        "reasons": reject_reasons(run.work),
        "profiles": profile_plots({name: facts["profile"] for name, facts in profiles.items()}) if profiles else {},
        "samples": samples(views, players),
        "shown_seconds": SHOWN_SECONDS,
        "audit": _audit(views, players),
        "suspect_score": SUSPECT_SCORE,
        "usage": models.codebook_usage(views),
        "teacher_scores": _facts(views, "teacher", "wer"),
        "quantizers": _facts(views, "quantizer", "error"),
        "curves": models.training_plots(run),
        "students": models.students(run),
        "command": provenance.command(run, [view.stage.info.number for view in stages]),
        "in_force": provenance.settings_in_force(run, list(views)),
        "versions": provenance.versions(run),
    }
    write_atomically(run.work.report, _template().render(content).encode(errors="replace"))
    players.forget_others()
    for draft in (*run.work.report.parent.glob(".*.tmp"), *run.work.report_players.glob(".*.tmp")):
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime < time.time() - _ABANDONED_AFTER_SECONDS:
                draft.unlink()


def _facts(views: dict[str, StageView], stage: str, name: str) -> dict[str, dict[str, Any]]:
    return {task.label: stamp.facts for task, stamp in views[stage].with_fact(name)} if stage in views else {}


def _audit(views: dict[str, StageView], players: Players) -> dict[str, Any] | None:
    for facts in _facts(views, "audit", "cases").values():
        return facts | {
            "cases": [case | {"audio": players(msgspec.convert(case["cut"], Cut))} for case in facts["cases"]]
        }
    return None


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": "{:,.0f}".format, "hours": hours, "clock": clock, "size": size_in_words}
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
