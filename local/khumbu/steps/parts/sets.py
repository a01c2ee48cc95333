"""The parts' sets, and their weights."""

from functools import partial
from pathlib import Path
from typing import Any

from khumbu.corpora.combined import JOINT
from khumbu.corpora.custom.set_names import ROLE_WORDS
from khumbu.corpora.options import PartSet
from khumbu.digests import digest
from khumbu.engine.run import Run
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.steps.index import StoredField, rows_in
from khumbu.steps.shards import ShardedSet, has_joined, latest_cuts


def part_sets(run: Run) -> dict[str, PartSet]:
    return {
        f"{part_name}{JOINT}{name}": PartSet(
            role, part.settings.language, partial(_cuts_of, part, name), partial(_left_out, part, name)
        )
        for part_name, part in run.parts.items()
        for role in ROLE_WORDS
        for name in getattr(part.settings, role)
    }


def in_its_part(stage: Stage, set_name: str) -> Any:
    """The same stage on that set, in the work directory that it comes from."""
    part, _, name = set_name.partition(JOINT)
    return stage.run.parts[part].stage(stage.info.name, (name,))


def require_finished(stages: list[Stage]) -> None:
    for stage in stages[:1]:
        work, word = stage.work.root, stage.info.word
        raise NotReady(
            f"in the part {work}, {stage.info} is not up to date. Run --work-dir {work} --stage {word} first."
        )


def _cuts_of(part: Run, name: str) -> tuple[Path, str]:
    """As its stage 4 takes them."""
    fbank = part.stage("fbank", (name,))
    require_finished(fbank.unfinished_upstream())
    found = latest_cuts(fbank, "cuts", name)
    assert found
    manifest, stamp = found
    return manifest, digest(
        [
            stamp.digest,
            [each.left_out for each in _later_fields(part, name)],
            [shard.originals.audio for shard in ShardedSet(fbank, name, False).shards],
        ]
    )


def _later_fields(part: Run, name: str) -> list[StoredField]:
    """Of the part's own steps that follow fbank, have run, and have left cuts out."""
    steps = [each for each in part.stage("export", (name,)).extensions("cuts", (name,)) if each.follows("fbank")]
    steps = [each for each in steps if has_joined(each, name)]
    require_finished([each for each in steps if not each.is_current()])
    return [field for each in steps for field in each.stored(name) if field.left_out]


def _left_out(part: Run, name: str) -> set[str]:
    shards = (files for field in _later_fields(part, name) for files in field.files)
    return {row.id for files in shards for row in rows_in(part.work.root, files).values() if row.fault or row.dropped}


def weights_of(stage: Stage, sets: tuple[str, ...] | list[str]) -> list[float]:
    """Those of training sets are their parts'."""
    given = dict(zip(stage.run.parts, stage.settings.weights, strict=False))
    return [given.get(name.partition(JOINT)[0], 1.0) if name in stage.settings.train_sets else 1.0 for name in sets]


def weights_setting(weights: list[float]) -> dict[str, list[float]]:
    return {"weights": weights} if set(weights) - {1} else {}
