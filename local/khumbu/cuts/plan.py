"""The task that makes a set's cuts, for stage 3 and for the audit."""

from collections.abc import Sequence
from typing import Any

import msgspec

from khumbu.counts import Amount
from khumbu.digests import digest
from khumbu.engine.sections import Section, SectionTask, sections_of
from khumbu.engine.stage import Stage
from khumbu.engine.task import Task
from khumbu.files import CUTS, IDENTITIES, NORMALIZED, RECORDINGS
from khumbu.storage.packs import Extent
from khumbu.table.layout import SPEEDS
from khumbu.table.sections import sections_of_cuts


def sources_of(stage: Stage, name: str) -> dict[str, str]:
    """The inputs from which a set's cuts are made."""
    manifests = stage.stamps.get("manifests", f"{stage.key(name)}/manifests")
    audio_files = (RECORDINGS(stage.work, name), IDENTITIES(stage.work, name))
    return {
        "recordings": digest([manifests.outputs[stage.work.relative(path)] for path in audio_files]),
        "supervisions": stage.stamps.get("normalize", stage.key(name)).digest,
    }


def _sources(stage: Stage, name: str) -> list[Section]:
    """Stage 2's sections, with the ranges of their recordings too. No shard reaches from one into the next."""
    manifests, normalized = (
        sections_of(stage.stamps.get(*each))
        for each in (("manifests", f"{stage.key(name)}/manifests"), ("normalize", stage.key(name)))
    )
    names = [stage.work.relative(each(stage.work, name)) for each in (RECORDINGS, IDENTITIES, NORMALIZED)]
    return [
        Section({name: (first.ranges | second.ranges)[name] for name in names}, second.counts)
        for first, second in zip(manifests, normalized, strict=False)
        if len(manifests) == len(normalized)
    ]


def _extents(section: Section) -> dict[str, Extent]:
    return {name: each.extent for name, each in section.ranges.items()}


def expected_cuts(task: Task) -> int:
    return int(
        msgspec.convert(task.params["taken"], Amount).utterances * (1 + len(SPEEDS) * task.settings["perturb_speed"])
    )


def cutting_task(stage: Stage, name: str, settings: dict[str, Any]) -> Task:
    taken = stage.stamps.get("normalize", stage.key(name)).given
    return stage.task(
        stage.key(name),
        name,
        "khumbu.cuts.making:cut_set",
        settings=settings,
        inputs=sources_of(stage, name),
        params={"set": name, "taken": taken, "extents": [_extents(each) for each in _sources(stage, name)] or [{}]},
        seconds=taken.seconds,
    )


def sections_to_cut(stage: Stage, task: Task) -> list[list[SectionTask]]:
    """The audit's scores can only be read from their start, so a task that takes them has no sections."""
    others = {name: each for name, each in task.inputs.items() if name not in ("recordings", "supervisions")}

    def describe(own: Sequence[Section]) -> tuple[object, dict[str, Any], Amount]:
        source = others, [[each.checksum for each in section.ranges.values()] for section in own]
        params = task.params | {"extents": list(map(_extents, own))}
        return source, params, sum((each.counts.kept for each in own), Amount())

    sources, manifest = [] if "audit" in others else _sources(stage, task.label), CUTS(stage.work, task.label)
    return sections_of_cuts(stage, task, stage.work.relative(manifest), sources, describe, expected_cuts(task))
