"""The stages that a run has. Those for scores and selection are there only while a setting asks for them."""

from typing import Any

from khumbu.cuts.conditions import parse_conditions
from khumbu.errors import UserError
from khumbu.scores.names import AUDIT
from khumbu.settings.common import Settings
from khumbu.steps.cuts.selecting import scores_in_conditions, steps_in
from khumbu.steps.shards import SELECT

_SCORES = "scores"
ASKED_FOR_BY = {_SCORES: "--scores", SELECT: "--max-hours, --max-hours-per-speaker, or a measure in --keep"}


def arranged(stages: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """The selection follows just the measures that it needs, so that all others spare the cuts that it drops."""
    stages, steps = dict(stages), steps_in(stages)
    for name in {*settings.scores} & {*steps}:
        raise UserError(f"--scores {name}: the recipe has a step of that name. Rename it, or leave the score out.")
    scored = scores_in_conditions(settings.keep, stages)
    if AUDIT in (*settings.scores, *scored):
        audit = stages[AUDIT]
        stages[AUDIT] = type(audit.__name__, (audit,), {"info": audit.info._replace(by_itself=False)})
    if not (settings.scores or scored):
        del stages[_SCORES]
    needed = {_SCORES} if {*scored} - {AUDIT} else set()
    for name in (each.root for each in parse_conditions(settings.keep) if each.root in steps):
        needed |= _with_earlier_ones(name, stages)
        if "fbank" in needed:
            raise UserError(f"--keep: {name} needs fbank, and cuts are selected before that. Let it follow cuts.")
    select = stages.pop(SELECT)
    if not needed and (settings.max_hours, settings.max_hours_per_speaker) == (None, None):
        return stages
    names = [name for name in stages if name not in needed]
    after = names.index("cuts") + 1
    names[after:after] = [*(name for name in stages if name in needed), SELECT]
    return {name: stages.get(name, select) for name in names}


def _with_earlier_ones(name: str, stages: dict[str, Any]) -> set[str]:
    earlier = (each for each in stages[name].reads if each != "cuts")
    return {name}.union(*(_with_earlier_ones(each, stages) for each in earlier))
