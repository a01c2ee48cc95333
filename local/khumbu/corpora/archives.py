"""Stage 0 for public corpora: download an archive, check it, and put its folder in place."""

import shutil
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from khumbu.engine.job import Job
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError, did_you_mean
from khumbu.settings.schema import Settings

if TYPE_CHECKING:
    from khumbu.engine.stage import Stage


class Archive(NamedTuple):
    site: int | str  # a resource's number on OpenSLR, or the address of a folder elsewhere
    file: str
    checksum: str  # md5 or sha256
    folder: str  # what it unpacks to
    inner: str = ""  # a pattern for archives inside that folder


def chosen(archives: Mapping[str, Archive], sets: tuple[str, ...], corpus: str) -> dict[str, Archive]:
    for name in sets:
        if name not in archives:
            raise UserError(f"{corpus} has no set {name}.{did_you_mean(name, archives)}")
    return {name: archives[name] for name in sets}


def _url(archive: Archive, mirror: str) -> str:
    """For a corpus that is not on OpenSLR, a mirror holds the archive directly."""
    if isinstance(archive.site, int):
        return f"{mirror.rstrip('/')}/{archive.site}/{archive.file}"
    return f"{archive.site if mirror == Settings.mirror else mirror.rstrip('/')}/{archive.file}"


def _task(stage: "Stage", label: str, archive: Archive) -> Task:
    return stage.task(
        f"archives/{archive.file}",
        label,
        "khumbu.corpora.archives:get_archive",
        inputs={"the archive": archive.checksum},
        params={"url": _url(archive, stage.settings.mirror), "archive": archive},
    )


def steps(stage: "Stage", archives: dict[str, Archive]) -> Iterator[Step]:
    # On the driver: a grid's nodes often have no way out, and a mirror is no faster for being asked twice.
    yield Step([_task(stage, label, archive) for label, archive in archives.items()], on_driver=True)


def check_reachable(stage: "Stage", archives: dict[str, Archive]) -> None:
    from khumbu.corpora.download import check_url

    for task, _ in stage.stale_tasks(next(steps(stage, archives))):
        archive = task.params["archive"]
        if not any((stage.work.download / name).exists() for name in (archive.file, archive.folder)):
            check_url(task.params["url"])


def get_archive(job: Job) -> None:
    from khumbu.corpora.download import download, unpack

    archive = job.param("archive", Archive)
    path, folder = job.work.download / archive.file, job.work.download / archive.folder
    job.folders.append(job.work.relative(folder))
    if folder.is_dir():  # ours arrive whole, and one that the user put or linked there is theirs
        print(f"download: {folder} is there already, and is taken as it is", flush=True)
        return
    download(job.param("url", str), path, archive.checksum)
    staging = job.scratch(path)
    unpack(path, staging)
    if not (staging / archive.folder).is_dir():
        raise UserError(f"{path} does not hold the folder {archive.folder}.")
    for inner in sorted((staging / archive.folder).glob(archive.inner)) if archive.inner else ():
        unpack(inner, inner.parent)
        inner.unlink()
    folder.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(staging / archive.folder, folder)
    if "/" in archive.folder:
        for beside in (staging / archive.folder).parent.iterdir():  # the licence, the list of speakers
            if beside.is_file():
                shutil.move(beside, folder.parent / beside.name)
