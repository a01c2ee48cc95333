"""Filling the page's template. It escapes every value, and the page may neither run a script nor fetch anything."""

import html
import re
import time
from contextlib import suppress

import jinja2

from khumbu.code.reference import Reference
from khumbu.counts import clock, hours, size_in_words
from khumbu.engine.run import Run
from khumbu.engine.stage import settings_in_force
from khumbu.report import provenance
from khumbu.report.freshness import TEMPLATES
from khumbu.report.media import SHOWN_SECONDS, Players
from khumbu.report.overview import overview
from khumbu.report.stages import StageView, reject_reasons
from khumbu.report.view import Report
from khumbu.storage.atomic import write_atomically

_ABANDONED_AFTER_SECONDS = 60


def write_page(run: Run, stages: list[StageView], state: str) -> None:
    views, players = {view.stage.info.name: view for view in stages}, Players(run.work.report_players)
    report = Report(run, views, players)
    asked = (
        each
        for name, stage in run.recipe.stages.items()
        for each in stage.sections
        if name in views or each.is_always_shown
    )
    sections = {section: Reference.to(section.content)(report) for section in dict.fromkeys(asked)}
    is_synthetic = run.recipe.corpus.is_synthesised and not run.settings.corpus_dir
    content = {
        "state": state,
        "made": time.strftime("%Y-%m-%d %H:%M"),
        "recipe": run.recipe.name,
        "work": run.work,
        "settings": run.settings,
        "views": views,
        "sections": sections,
        "overview": overview(report),
        "synthetic": is_synthetic
        or any(each["profile"]["synthetic"] for each in report.facts("cuts", "profile").values()),
        "reasons": reject_reasons(run.work),
        "command": provenance.command(
            run, [number for view in stages if (number := view.stage.info.number) is not None]
        ),
        "in_force": settings_in_force([view.stage for view in stages]),
        "versions": provenance.versions(run),
    }
    write_atomically(run.work.report, _template().render(content).encode(errors="replace"))
    players.forget_others()
    for draft in (*run.work.report.parent.glob(".*.tmp"), *run.work.report_players.glob(".*.tmp")):
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime < time.time() - _ABANDONED_AFTER_SECONDS:
                draft.unlink()


def _headings(page: str) -> list[tuple[str, str]]:
    """Users' text is escaped by then, so it cannot pass for one."""
    return [(anchor, html.unescape(text).strip()) for anchor, text in re.findall(r'<h2 id="([^"]+)">([^<]+)', page)]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,.0f}".format, "hours": hours, "clock": clock, "size": size_in_words}
    environment.filters["headings"] = _headings
    environment.globals["shown_seconds"] = SHOWN_SECONDS
    return environment.get_template("page.html")
