"""The stages that a run has, in their order. Some are there only while a setting asks for them.

After stage 3 come the steps that change spans or audio, then those that change texts or speakers, then the measures.
"""

from pathlib import Path
from typing import Any

from khumbu.cuts.conditions import parse_conditions
from khumbu.cuts.selecting import audits_after_changes, changed_fields, scores_in_conditions
from khumbu.errors import UserError
from khumbu.recipe.finding import with_earlier_ones
from khumbu.scores.names import AUDIT
from khumbu.settings.common import Settings
from khumbu.table.per_cut import steps_in
from khumbu.table.table import OF_THE_SOUND, SELECT

_SCORES = "scores"
_ASKED_FOR_BY = {_SCORES: "--scores", SELECT: "--max-hours, --max-hours-per-speaker, or a measure in --keep"}


def asked_for_by(name: str, stages: dict[str, Any]) -> str:
    """The options without which a run lacks that stage, if there are any."""
    if not (stage := stages.get(name)):
        return ""
    return str(
        stage.options()[stage.only_with].flag if stage.only_with else _ASKED_FOR_BY.get(name, stage.asked_for_by)
    )


def _leading(stages: dict[str, Any]) -> set[str]:
    """The steps that change cuts, and all that those follow."""
    own = (name for name, stage in stages.items() if stage.changes or stage.turn is not None)
    return {each for name in own for each in with_earlier_ones(name, stages)}


def _turn(stage: Any) -> float:
    """khumbu's own steps follow a recipe's, so that silence and loudness are those of the audio that is used."""
    if stage.turn is not None:
        return float(stage.turn)
    return OF_THE_SOUND.index(stage.changes) + 2 * (not stage.code) if stage.changes in OF_THE_SOUND else 4


def _with_changes_first(stages: dict[str, Any], settings: Settings, work_dir: Path) -> dict[str, Any]:
    present = {name: form for name, each in stages.items() if (form := each.as_asked(settings, work_dir))}
    for name, other in (
        (name, other) for name, each in present.items() for other in each.reads if other not in present
    ):
        raise UserError(f"{name} follows {other}, which runs only with {asked_for_by(other, stages)}.")

    def turn(name: str) -> float:
        return max(_turn(present[each]) for each in with_earlier_ones(name, present))

    first = _leading(present)
    names = [name for name in present if name not in first]
    names[names.index("cuts") + 1 : names.index("cuts") + 1] = sorted(
        (name for name in present if name in first), key=turn
    )
    return {name: present[name] for name in names}


def _with_the_audit(stages: dict[str, Any], is_a_score: bool, settings: Settings) -> dict[str, Any]:
    """It comes after the last step that changes cuts, if there is one. There run.sh also runs it for a threshold."""
    audit, names = stages[AUDIT], [name for name in stages if name != AUDIT]
    if not any(each.changes for each in stages.values()):
        own = {"info": audit.info._replace(by_itself=False)}
        return stages | {AUDIT: type(audit.__name__, (audit,), own)} if is_a_score else stages
    is_run = is_a_score or settings.max_audit_score is not None
    own = {
        "info": audit.info._replace(after="cuts", by_itself=not is_run),
        "reads": ("cuts",),
        "extends": "cuts" if is_run else "",
    }
    names.insert(1 + max(map(names.index, _leading(stages))), AUDIT)
    return {name: type(audit.__name__, (audit,), own) if name == AUDIT else stages[name] for name in names}


def arranged(stages: dict[str, Any], settings: Settings, work_dir: Path) -> dict[str, Any]:
    """The selection follows just the measures that it needs, so that all others spare the cuts that it drops."""
    stages, steps = _with_changes_first(stages, settings, work_dir), steps_in(stages)
    for name in {*settings.scores} & {*steps}:
        raise UserError(f"--scores {name}: the recipe has a step of that name. Rename it, or leave the score out.")
    scored = scores_in_conditions(settings.keep, stages)
    stages = _with_the_audit(stages, AUDIT in (*settings.scores, *scored), settings)
    if not (settings.scores or scored):
        del stages[_SCORES]
    needed = {_SCORES} if {*scored} - {AUDIT} else set()
    if audits_after_changes(stages) and (AUDIT in scored or settings.max_audit_score is not None):
        needed.add(AUDIT)
    for name in (each.root for each in parse_conditions(settings.keep) if each.root in steps and each.root in stages):
        needed |= with_earlier_ones(name, stages)
        for features in (each for each in needed if not stages[each].extends):
            raise UserError(f"--keep: {name} needs {features}, and cuts are selected before that. Let it follow cuts.")
    select = stages.pop(SELECT)
    is_of_changes = any(each.root in changed_fields(stages) for each in parse_conditions(settings.keep))
    if not (needed or is_of_changes) and (settings.max_hours, settings.max_hours_per_speaker) == (None, None):
        return stages
    needed |= _leading(stages) | ({AUDIT} if audits_after_changes(stages) else set())
    names = [name for name in stages if name not in needed]
    after = names.index("cuts") + 1
    names[after:after] = [*(name for name in stages if name in needed), SELECT]
    return {name: stages.get(name, select) for name in names}
