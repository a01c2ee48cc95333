"""A run's training as a step: a task for each node, of which the first keeps the results."""

import math
import os
from typing import Any

from khumbu.code.reference import Reference
from khumbu.engine.stage import Stage
from khumbu.engine.task import FOLLOW, Step
from khumbu.errors import UserError
from khumbu.training.folder import RunFolder
from khumbu.training.plan import Plan, Session


def training_step(
    stage: Stage, folder: RunFolder, experiment: str, plan: Plan, data: dict[str, Any], epoch_seconds: float
) -> Step:
    """It rests on the run's record and not on the data, so a finished run stays finished when data is added."""
    settings, tag = stage.settings, folder.root.name
    params = {
        "session": Session(Reference.to(experiment), stage.work.relative(folder.root), plan, data),
        "processes": settings.world_size,
        "nodes": settings.num_nodes,
    }
    first = stage.task(
        f"{tag}/training",
        tag,
        "khumbu.training.launch:train",
        settings={"num_epochs": plan.num_epochs, "average_epochs": plan.average_epochs},
        inputs={"run_record": stage.stamps.get(stage.info.name, f"{tag}/start").digest},
        params=params | {"node": 0, FOLLOW: folder.log},
        seconds=epoch_seconds * max(0, plan.num_epochs - max(folder.epochs(), default=0)),
    )
    tasks = [first]
    if stage.run.options.force or stage.stale_tasks(Step(tasks)):
        # The other nodes have no results to be judged by, and are needed whenever the first is.
        attempt = {"attempt": os.urandom(6).hex()}
        tasks += [
            stage.task(f"{tag}/node{n}", tag, first.function, inputs=attempt, params=params | {"node": n})
            for n in range(1, settings.num_nodes)
        ]
    return Step(tasks, uses_model=True, together=True)


def require_enough_jobs(stage: Stage) -> None:
    if (nodes := stage.settings.num_nodes) > (stage.run.options.nj or nodes):
        raise UserError(f"--num-nodes {nodes} needs as many jobs at once; raise --nj.")


def describe_run(stage: Stage, folder: RunFolder, step: Step, data_identity: str, epochs_flag: str | None) -> list[str]:
    """Findings, once the step is done."""
    facts = stage.stamps.of(step.tasks[0]).facts
    losses = [epoch.get("valid_loss", math.inf) for epoch in facts["history"]]
    lines = [f"{stage.work.relative(folder.root)} has {len(losses)} epochs"]
    if math.isfinite(best := min(losses)):
        lines[0] += f"; its lowest validation loss is {best:.4g}, at epoch {losses.index(best) + 1}"
    if facts["data"]["identity"] != data_identity:
        going_on = f"more {epochs_flag} go on with it, and " if epochs_flag else ""
        lines.append(f"the data has changed since; {going_on}--force starts anew")
    return lines
