"""Stage 0's tasks: download a corpus or synthesise it, check its checksums, and count what it declares."""

import shutil

from khumbu.corpora.archives import Archive
from khumbu.corpora.files import file_status
from khumbu.corpora.steps.listing import BYTES_A_SHARD, ListedShard
from khumbu.counts import Amount, Counts
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.errors import UserError
from khumbu.files import DOWNLOADS
from khumbu.storage import jsonl, packs


def list_checksums(job: Job) -> None:
    corpus, set_name = job.task.params["corpus"], job.param("set", str)
    found = ((path, md5, file_status(str(corpus.folder / path))) for path, md5 in corpus.checksums(set_name))
    stated = ((path, md5, *((s.st_size, s.st_ctime_ns) if s else (0, 0))) for path, md5, s in found)
    with job.output(job.path("listing")).open("wb") as pack:
        job.facts["shards"] = [
            ListedShard(name, packs.append(pack, jsonl.encode_all(files)), digest(files))
            for name, files in into_shards(stated, lambda file: file[0], lambda file: file[2], BYTES_A_SHARD)
        ]


def check_checksums(job: Job) -> None:
    folder = job.path("folder")
    files = packs.read(job.path("listing"), job.param("extent", tuple[int, int]), tuple[str, str, int, int])
    from khumbu.corpora.download import checksum_of

    bad = [path for path, md5, size, _ in files if not size or checksum_of(folder / path) != md5.lower()]
    if bad:
        raise UserError(
            f"in {folder}, {len(bad)} of {len(files)} files are missing or fail their md5: {', '.join(bad[:20])}. "
            "Get them again, or go on with --check-md5 false, when stage 1 rejects what it cannot read."
        )


def get_archive(job: Job) -> None:
    from khumbu.corpora.download import download, unpack

    archive = job.param("archive", Archive)
    path, folder = DOWNLOADS(job.work) / archive.file, DOWNLOADS(job.work) / archive.folder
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


def synthesize_set(job: Job) -> None:
    from khumbu.corpora.synthesis import synthetic_files

    for name, data in synthetic_files(job.param("set", str), job.settings["demo_utterances"], job.settings["seed"]):
        (temporary := job.output(path := job.path("folder") / job.param("set", str) / name)).write_bytes(data)
        if path.exists() and path.read_bytes() == data:
            shutil.copystat(path, temporary)  # so that stage 1 need not read it again


def survey_set(job: Job) -> None:
    corpus, name, found = job.task.params["corpus"], job.param("set", str), Amount()
    for seconds in corpus.utterance_seconds(name):
        found.add(seconds)
    if not found.utterances:
        raise UserError(f"{corpus.folder} holds nothing{f' for the set {name}' if name else ' that can be used'}.")
    job.advance(found.seconds)
    job.counts = Counts(taken=found, kept=found)
