"""Which tasks give a shard's selected cuts their results.

A shard's cuts are bits. What has been computed stays, whether or not it is selected now, and one more task takes the
selected cuts that none before it has.
"""

from collections.abc import Callable
from functools import cached_property

from khumbu.engine.result_cache import ResultCache
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp, changed_inputs, changed_settings
from khumbu.engine.task import SHARDS, Task

SUBSET = "portion"  # among the inputs of a task that has only some of a shard: their bits
MARK = "+"  # in such a task's name, after the shard's


class Subsets:
    def __init__(self, stage: Stage, group: str) -> None:
        self._stage, self._group = stage, f"{group}/{SHARDS}"

    def cover(self, shard: str, wanted: int, whole: int, task_for: Callable[[int], Task]) -> dict[int, Task]:
        """No two share a bit. `whole` is all that there can be, and its task has the shard's plain name."""
        task = task_for(whole)
        if SUBSET not in task.inputs and _is_for(self._stage.stamps.find(task.stage, task.name), task):
            return {whole: task}
        found, covered = {}, 0

        def take(stamps: list[Stamp]) -> None:
            nonlocal covered
            for stamp in stamps:
                bits = int(stamp.inputs[SUBSET], 16) if SUBSET in stamp.inputs else whole
                if not bits & covered and _is_for(stamp, task := task_for(bits)):
                    found[bits], covered = task, covered | bits

        take(self._stamped.get(shard, []))
        if wanted & ~covered:
            take(self._cached.get(f"{self._group}/{shard}", []))
        if missing := wanted & ~covered:
            found[missing] = task_for(missing)
        return dict(sorted(found.items()))

    @cached_property
    def _stamped(self) -> dict[str, list[Stamp]]:
        stamps, name, found = self._stage.stamps, self._stage.info.name, dict[str, list[Stamp]]()
        for each in stamps.names(name, self._group):
            shard, mark, _ = each.rpartition("/")[2].partition(MARK)
            if mark and (stamp := stamps.find(name, each)):
                found.setdefault(shard, []).append(stamp)
        return found

    @property
    def _cached(self) -> dict[str, list[Stamp]]:
        stage, key = self._stage, ("cached", self._stage.info.name)
        if key not in stage.run.memory:
            stage.run.memory[key] = {}
            for kept in ResultCache(stage.work, stage.stamps, stage.info.name):
                group, _, name = kept.name.rpartition("/")
                stage.run.memory[key].setdefault(f"{group}/{name.partition(MARK)[0]}", []).append(kept.stamp)
        found: dict[str, list[Stamp]] = stage.run.memory[key]
        return found


def _is_for(stamp: Stamp | None, task: Task) -> bool:
    """Whether the stamp is of the same settings and inputs as the task. Its files may still be damaged."""
    return stamp is not None and not changed_settings(stamp, task) and not changed_inputs(stamp, task)
