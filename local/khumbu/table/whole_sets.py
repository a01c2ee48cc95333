"""The stage that `@stage` makes of a function: it is called with a set's cuts, and writes into a folder."""

import gzip
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from khumbu.code.folders import blamed
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Step, Task
from khumbu.engine.work_dir import Output
from khumbu.table.calls import Call, FunctionStage, taken_by
from khumbu.table.table import latest_cuts

FREE_FORM = "free_form"  # a fact: of its outputs, nothing is known but their bytes
_CUTS = "cuts.jsonl.gz"
_TELLING_BYTES = 8192  # text has no zero among them


class WholeSetStage(FunctionStage):
    SPECIAL = ("set_name", "earlier_folder")
    folder = Output("data/{name}/{set}", "whatever it writes")
    pooled: ClassVar[bool]

    @property
    def pools_training_sets(self) -> bool:  # type: ignore[override]
        return self.pooled

    @property
    def _sets(self) -> tuple[str, ...]:
        return (self.settings.train_sets if self.train_sets else ()) if self.pooled else self.sets

    @property
    def _source(self) -> str:
        """The stage that it follows, or if that writes no cuts, the nearest such one that it follows in turn."""
        stage = self.run.recipe.stages[self.info.after]
        while stage.cuts_manifest is Stage.cuts_manifest:
            stage = self.run.recipe.stages[stage.info.after or "cuts"]
        return str(stage.info.name)

    def needs(self) -> list[Stage]:
        return [self.earlier(name, self._sets) for name in dict.fromkeys((self._source, self.info.after))]

    def packages(self) -> tuple[str, ...]:
        return ("lhotse",)

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp] | None:
        """Those that it wrote under their usual name, or else those that it was given."""
        stamp = self.stamps.find(self.name, self.key(group := self.group_of(set_name)))
        if stamp and self.work.relative(path := self.folder(group) / _CUTS) in stamp.outputs:
            return path, stamp
        return latest_cuts(self, self._source, set_name)

    def group_of(self, set_name: str) -> str:
        return "train" if self.pooled and set_name in self.settings.train_sets else set_name

    def steps(self) -> Iterator[Step]:
        found = {name: cuts for name in self._sets if (cuts := latest_cuts(self, self._source, name))}
        groups: dict[str, dict[Path, Stamp]] = {}
        for name, (path, stamp) in found.items():
            groups.setdefault(self.group_of(name), {})[path] = stamp
        if self._sets and not found:
            raise NotReady(f"{self._source}, which it follows, has written no cuts")
        if lacking := [name for name in self._sets if name not in found]:
            self.note(f"left out {' '.join(lacking)}, for which {self._source} writes no cuts")
        # Another prefix's files were in the same folders.
        others = tuple(name for name in self.stamps.names(self.name) if not name.startswith(self.key("")))
        yield Step(tasks := [self._task(name, cuts) for name, cuts in groups.items()], withdrawn=others)
        self.findings += [f"{task.label}: {said}" for task in tasks if (said := self.stamps.of(task).facts["said"])]
        if any(self.work.relative(self.folder(task.label) / _CUTS) in self.stamps.of(task).outputs for task in tasks):
            self.note(
                f"its {_CUTS} reaches only your own stages that follow it. "
                "For khumbu's features, tokens, exports and training to see a change, use @per_cut(changes=...)"
            )

    def _task(self, name: str, manifests: dict[Path, Stamp]) -> Task:
        inputs = {"cuts": digest([stamp.digest for stamp in manifests.values()]), "work_dir": str(self.work.root)}
        earlier = self.earlier(after := self.info.after)
        earlier_folder = earlier.folder(earlier.group_of(name)) if isinstance(earlier, WholeSetStage) else None
        if after != self._source or earlier_folder:
            results = (self.stamps.find(after, each) for each in self.stamps.names(after, shards=False))
            inputs["earlier_results"] = digest([stamp.digest for stamp in results if stamp])
        params = {"set": name, "folder": self.folder(name), "manifests": list(map(str, manifests))}
        params |= {
            "earlier_folder": earlier_folder,
            "uses": [file for each in manifests.values() for file in each.uses],
        }
        return self.task(
            self.key(name),
            name,
            call_on_set,
            inputs=inputs,
            params={"call": self.call()} | params,
            seconds=sum(stamp.given.seconds for stamp in manifests.values()),
        )


def call_on_set(job: Job) -> None:
    import lhotse

    call, params, last = job.param("call", Call), job.task.params, [""]
    function, arguments = call.function.load(), call.values()
    arguments |= {"set_name": params["set"], "earlier_folder": params["earlier_folder"] and job.path("earlier_folder")}
    (draft := job.scratch(folder := job.path("folder"))).mkdir()
    cuts = lhotse.combine(map(lhotse.CutSet.from_jsonl_lazy, params["manifests"])).map(_Tracker(last))
    try:
        said = function(cuts, draft, **taken_by(function, arguments))
    except (Exception, SystemExit) as error:
        raise blamed(error, f"in the set {params['set']}" + (f", at or after the cut {last[0]}" if last[0] else ""))  # noqa: B904
    for file in sorted(file for file in draft.rglob("*") if file.is_symlink() or not file.is_dir()):
        _move(file, job.output(folder / file.relative_to(draft)), draft, folder)
    job.facts |= {"said": "" if said is None else str(said).replace(str(draft), str(folder))[:1000], FREE_FORM: True}
    job.uses.update(params["uses"])  # what it wrote may point where its cuts do
    job.advance(job.task.seconds)


class _Tracker:
    """Not a closure, since lhotse may pickle it for processes of its own."""

    def __init__(self, last: list[str]) -> None:
        self._last = last

    def __call__(self, cut: Any) -> Any:
        self._last[0] = cut.id
        return cut


def _move(source: Path, target: Path, draft: Path, folder: Path) -> None:
    """A link, a manifest or a table may name the files beside it, which move too."""
    if source.is_symlink():
        target.symlink_to(os.readlink(source).replace(str(draft), str(folder)))
        return
    packed: Any = (lambda file, mode: gzip.GzipFile("", mode, 6, file, 0)) if source.suffix == ".gz" else lambda f, _: f
    with source.open("rb") as old:
        if b"\0" in (lines := packed(old, "rb")).read(_TELLING_BYTES):
            source.rename(target)
            return
        lines.seek(0)
        with target.open("wb") as new, packed(new, "wb") as written:
            written.writelines(line.replace(bytes(draft), bytes(folder)) for line in lines)
