"""--check-md5: comparing a corpus's files with the checksums that it states."""

from khumbu.corpora.download import checksum_of
from khumbu.corpora.files import file_status
from khumbu.corpora.steps.listing import BYTES_A_SHARD, ListedShard
from khumbu.digests import digest
from khumbu.engine.job import Job
from khumbu.engine.sharding import into_shards
from khumbu.errors import UserError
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
    bad = [path for path, md5, size, _ in files if not size or checksum_of(folder / path) != md5.lower()]
    if bad:
        raise UserError(
            f"in {folder}, {len(bad)} of {len(files)} files are missing or fail their md5: {', '.join(bad[:20])}. "
            "Get them again, or go on with --check-md5 false, when stage 1 rejects what it cannot read."
        )
