"""What a section of the report is made from."""

from typing import Any, NamedTuple

from khumbu.engine.run import Run
from khumbu.report.media import Players
from khumbu.report.stages import StageView


class Report(NamedTuple):
    run: Run
    views: dict[str, StageView]  # of the stages that have begun
    players: Players

    def facts(self, stage: str, name: str) -> dict[str, dict[str, Any]]:
        """Of each of the stage's finished tasks that has this fact, by its label."""
        return (
            {task.label: stamp.facts for task, stamp in self.views[stage].with_fact(name)}
            if stage in self.views
            else {}
        )
