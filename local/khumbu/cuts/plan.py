"""The task that makes a set's cuts, for stage 3 and for the audit."""

from typing import Any

from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.task import Task
from khumbu.files import IDENTITIES, RECORDINGS


def sources_of(stage: Stage, name: str) -> dict[str, str]:
    """The inputs from which a set's cuts are made."""
    manifests = stage.stamps.get("manifests", f"{stage.key(name)}/manifests")
    audio_files = (RECORDINGS(stage.work, name), IDENTITIES(stage.work, name))
    return {
        "recordings": digest([manifests.outputs[stage.work.relative(path)] for path in audio_files]),
        "supervisions": stage.stamps.get("normalize", stage.key(name)).digest,
    }


def cutting_task(stage: Stage, name: str, settings: dict[str, Any]) -> Task:
    taken = stage.stamps.get("normalize", stage.key(name)).given
    return stage.task(
        stage.key(name),
        name,
        "khumbu.cuts.making:cut_set",
        settings=settings,
        inputs=sources_of(stage, name),
        params={"set": name, "taken": taken},
        seconds=taken.seconds,
    )
