"""Selecting among the training cuts. Stage 3 applies what the corpus itself can tell, and `select` the rest."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from khumbu.counts import Amount
from khumbu.cuts.conditions import Condition, Sieve, parse_conditions, require_fields
from khumbu.cuts.subsets import Limits, limits_for
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.errors import Dropped, UserError
from khumbu.manifests import Cut
from khumbu.scores.names import AUDIT, SCORES
from khumbu.table.columns import Column, fields_input, with_fields
from khumbu.table.joining import accounted, keyed, write_cuts
from khumbu.table.layout import CHOSEN, Chosen, CutSource, copies_durations
from khumbu.table.per_cut import steps_in
from khumbu.table.table import CHANGEABLE, Table


class Candidates(msgspec.Struct):
    """A set's cuts, with all that has been measured of them."""

    sources: list[CutSource]
    fields: list[Column]


def scores_in_conditions(keep: str | None, stages: Mapping[str, Any]) -> list[str]:
    """A step of the recipe's own comes before a score of its name."""
    return [each.root for each in parse_conditions(keep) if each.root in SCORES and each.root not in steps_in(stages)]


def changed_fields(stages: Mapping[str, Any]) -> set[str]:
    """Conditions on these must wait for the steps that change them."""
    return {field for stage in stages.values() for field in CHANGEABLE.get(stage.changes, ())}


def audits_after_changes(stages: Mapping[str, Any]) -> bool:
    """If so, `select` takes the audit's scores, and stage 3 does not."""
    return AUDIT in stages and stages[AUDIT].info.after == "cuts"


def conditions_of(stage: Stage, of_measures: bool) -> list[Condition]:
    stages = stage.run.recipe.stages
    measures = {*SCORES, *steps_in(stages), *changed_fields(stages)} - (
        set() if audits_after_changes(stages) else {AUDIT}
    )
    return [each for each in parse_conditions(stage.settings.keep) if (each.root in measures) == of_measures]


def note_idle_conditions(stage: Stage, tasks: list[Task]) -> None:
    """A name may be misspelt."""
    notes = [note for task in tasks if (counts := stage.stamps.of(task).counts) for note in counts.notes]
    for condition in dict.fromkeys(each for task in tasks for each in task.settings.get("keep", ())):
        if not any(note.endswith(f" {condition}") for note in notes):
            stage.note(f"{condition} drops nothing")


def held_out_against_keep(stage: Stage) -> Iterator[Step]:
    """Says what dev and test have that --keep would drop from training, since they are exported whole."""
    conditions, tasks = parse_conditions(stage.settings.keep), []
    for name in (name for name in stage.sets if conditions and name not in stage.train_sets):
        cuts = Table(stage, name, copies=False)
        own, settings = Candidates(cuts.sources, cuts.fields()), {"keep": list(map(str, conditions))}
        inputs, params = {"cuts": cuts.digest} | fields_input(own.fields), {"cuts": own, "conditions": conditions}
        tasks.append(
            stage.task(f"keep/{stage.key(name)}", name, count_failing, settings=settings, inputs=inputs, params=params)
        )
    yield Step(tasks, on_driver=True)
    for task in tasks:
        for condition, count in stage.stamps.of(task).facts.items():
            stage.note(
                f"{task.label} is exported with utterances that fail {condition}: {count:,}. "
                "--keep chooses among training cuts only, and --exclude-ids leaves out any"
            )


def count_failing(job: Job) -> None:
    sieves = {str(each): Sieve([each]) for each in job.param("conditions", list[Condition])}
    cuts = _measured(job, job.param("cuts", Candidates))
    job.facts = dict(Counter(name for cut in cuts for name, sieve in sieves.items() if sieve.why_not(cut)))
    job.uses.clear()  # they were read, not pointed to


def _measured(job: Job, own: Candidates) -> Iterator[Cut]:
    for place, source in enumerate(own.sources):
        measured = with_fields(job, own.fields, place, lambda cut: cut)
        for cut in source.read(job.work.root):
            with suppress(Dropped):
                yield measured(cut)


def nothing_left(job: Job) -> UserError:
    why = ", ".join(job.counts.notes if job.counts else ()) or "the earlier stages' logs say why"
    way_on = " To do without it, name the others in --train-sets." if "keep" in job.settings else ""
    return UserError(f"{job.task}: no utterance is left in this set; {why}.{way_on}")


def _sieve(job: Job) -> Sieve:
    return Sieve(job.param("conditions", list[Condition]), job.settings.get("max_audit_score"))


def find_limits(job: Job) -> None:
    sieve = _sieve(job)
    cuts = (
        cut
        for own in job.param("candidates", list[Candidates])
        for cut in _measured(job, own)
        if not sieve.why_not(cut)
    )
    job.facts["limits"] = limits_for(cuts, *(job.settings[n] for n in ("seed", "max_hours", "max_hours_per_speaker")))
    job.uses.clear()  # they were read, not pointed to


def select_set(job: Job) -> None:
    name, taken, root = job.param("set", str), job.param("taken", Amount), job.work.root
    sieve, limits = _sieve(job), job.param("limits", Limits)
    fields, shards = job.param("fields", list[Column]), job.param("shards", list[str])
    job.facts[CHOSEN] = {}
    job.uses.update(job.param("audio", list[str]))

    def of_shard(place: int, source: CutSource) -> list[Cut]:
        measured, reasons = with_fields(job, fields, place, lambda cut: cut), dict[str, str | None]()

        def judged(cut: Cut) -> Cut:
            if (cut := measured(cut)).speed == 1:
                reasons[cut.id] = sieve.why_not(cut) or limits.why_not(cut)
            if why := reasons.get(cut.id if cut.speed == 1 else cut.id.rpartition("_sp")[0], "as its original is"):
                raise Dropped(why)
            return cut

        kept = list(accounted(source.read(root), accounts, judged))
        originals = source.all_originals(root)
        if not all(are_chosen := [reasons.get(cut.id, "") is None for cut in originals]):
            copies = copies_durations(originals, source.all_stored_copies(root)) if source.copies else []
            job.facts[CHOSEN][shards[place]] = Chosen.of(originals, are_chosen, copies)
        return kept

    with Accounts(job, name, taken) as accounts:
        cuts = (cut for pair in enumerate(job.param("sources", list[CutSource])) for cut in of_shard(*pair))
        write_cuts(job, job.path("manifest"), keyed(cuts), taken.utterances)
    require_fields(job.param("conditions", list[Condition]), sieve.fields, name)
    if not accounts.counts.kept.utterances:
        raise nothing_left(job)
