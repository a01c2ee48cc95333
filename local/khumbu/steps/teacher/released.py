"""Earlier releases linked data/fbank's dev and test manifests into stage 9's folder, where they then changed alone."""

import shutil

import msgspec

from khumbu.digests import digest
from khumbu.engine.cleanup import all_results
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.engine.task import Step, Task
from khumbu.storage.atomic import replacing, write_atomically

_STAGE = "codebooks"


def as_linked(stage: Stage, copying: Task) -> Task:
    """The task as an earlier release knew it, while its links are those of all the manifests to copy."""
    stamp = stage.stamps.find(copying.stage, copying.name)
    wanted = {f"{copying.params['folder']}/{name}" for name in copying.params["names"]}
    if stamp and stamp.version == 1 and set(stamp.links) == wanted:
        linking = copying.replace(version=1, inputs=stamp.inputs)
        return copying if stage.stale_tasks(Step([linking])) else linking
    return copying


def released_links_step(stage: Stage, joins: list[Task]) -> Step:
    """Makes such links copies, before these tasks write the manifests again."""
    names = (name for name in stage.stamps.names(_STAGE, shards=False) if name.endswith("/links"))
    linking = [name for name in names if (stamp := stage.stamps.find(_STAGE, name)) and stamp.links]
    if not linking or not stage.stale_tasks(Step(joins)):
        return Step([])
    task = stage.task("links", "links", copy_linked, inputs={"links": digest(linking)}, params={"names": linking})
    return Step([task], on_driver=True)


def copy_linked(job: Job) -> None:
    stamps = [stamp for stage, _, stamp in all_results(job.stamps) if stage == job.task.stage]
    for name in job.param("names", list[str]):
        stamp = job.stamps.get(_STAGE, name)
        for link in (job.work.root / each for each in stamp.links):
            if link.is_symlink() and link.exists():
                source = job.work.relative(link.resolve())
                stamp.uses += (file for each in stamps if source in each.outputs for file in each.uses)
                with replacing(link) as temporary:
                    shutil.copyfile(link, temporary)
        stamp.links = []
        write_atomically(job.stamps.path(_STAGE, name), msgspec.json.encode(stamp))
