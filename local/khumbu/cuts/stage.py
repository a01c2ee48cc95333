"""Stage 3: cuts, and the shards that later stages work on."""

from collections.abc import Iterator
from typing import Any

from khumbu.corpora.registry import corpus_of
from khumbu.digests import digest, file_digest
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.settings.stages import STAGES
from khumbu.text.normalize_stage import NormalizeStage


def order_settings(stage: Stage, set_name: str) -> dict[str, Any]:
    """What decides the order of a set's manifest, for `publish.write_cuts`."""
    shuffle = stage.settings.shuffle and set_name in stage.settings.train_sets
    return {"shuffle": shuffle} | (stage.pick("seed") if shuffle else {})


def sources_of(stage: Stage, name: str) -> dict[str, str]:
    """The inputs from which a set's cuts are made."""
    manifests = stage.stamps.get("manifests", f"{stage.key(name)}/manifests")
    audio_files = (stage.work.recordings(name), stage.work.audio_identities(name))
    return {
        "the recordings": digest([manifests.outputs[stage.work.relative(path)] for path in audio_files]),
        "the supervisions": stage.stamps.get("normalize", stage.key(name)).digest,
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


class CutsStage(Stage):
    info = STAGES["cuts"]

    def needs(self) -> list[Stage]:
        return [NormalizeStage(self.run, self.sets)]

    def prepare(self) -> list[str]:
        self._list_digest()
        if self.settings.max_audit_score is not None:
            for name in self.train_sets:
                if not self.stamps.find("audit", f"{self.key(name)}/manifest"):
                    raise UserError(_needs_audit(name, "has not been run on"))
        return []

    def steps(self) -> Iterator[Step]:
        self._findings = []
        yield Step(tasks := [self._task(name) for name in self.sets], on_driver=True)
        for task in tasks:
            if task.label not in self.train_sets and (count := self.stamps.of(task).facts.get("matched")):
                self._findings.append(
                    f"{task.label} lacks {count:,} utterances of --exclude-ids, which changes its scores"
                )
        if self.settings.exclude_ids and self.sets == self.settings.all_sets:
            facts = [self.stamps.of(task).facts for task in tasks]
            if (unknown := facts[0]["listed"] - sum(each["matched"] for each in facts)) > 0:
                self._findings.append(f"{unknown:,} of the {facts[0]['listed']:,} ids in --exclude-ids are in no set")

    def _list_digest(self) -> str | None:
        if (path := self.settings.exclude_ids) and not path.is_file():
            raise UserError(f'--exclude-ids {path} is not a file. To leave nothing out, give --exclude-ids "".')
        return file_digest(path) if path else None

    def _task(self, name: str) -> Task:
        settings = self.pick("context_window", "shard_seconds") | order_settings(self, name)
        settings["perturb_speed"] = self.settings.perturb_speed and name in self.settings.train_sets
        manifests = self.stamps.get("manifests", f"{self.key(name)}/manifests")
        if settings["perturb_speed"] and manifests.facts.get("ids_like_copies"):
            settings["ids_like_copies"] = "renamed"
        if windows := corpus_of(self.run).windows:
            settings["windows"] = windows
        if self.settings.context_window:
            settings |= self.pick("context_direction", "seed")
        task = cutting_task(self, name, settings)
        if self.settings.max_audit_score is not None and name in self.train_sets:
            audit = self.stamps.find("audit", f"{self.key(name)}/manifest")
            if not audit or not task.inputs.items() <= audit.inputs.items():
                raise NotReady(_needs_audit(name, "is older than the text or audio of"))
            task.settings["max_audit_score"], task.inputs["the audit"] = self.settings.max_audit_score, audit.digest
        if listed := self._list_digest():
            task.inputs["--exclude-ids"], task.params["exclude_ids"] = listed, str(self.settings.exclude_ids)
        return task


def _needs_audit(name: str, state: str) -> str:
    return f'the audit {state} {name}. Run local/audit_transcripts.py first, or give --max-audit-score "".'
