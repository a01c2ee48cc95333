"""A shard's new texts. People's texts stay, with a confidence of 1, so that one condition of --keep serves for all."""

from msgspec.structs import replace

from khumbu.changes.cuts import Text
from khumbu.engine.job import Job
from khumbu.manifests import GIVEN, Cut
from khumbu.storage import jsonl
from khumbu.table.columns import Row, ShardFiles, index_output, rows_in
from khumbu.table.shards import cuts_of
from khumbu.text.languages import language_or_unknown
from khumbu.text.normalize import normalizer
from khumbu.text.profile import language_in


def label_shard(job: Job) -> None:
    transcripts = rows_in(job.work.root, job.param("transcripts", ShardFiles))

    def row_of(cut: Cut) -> Row:
        if cut.text:
            fields = {"text_source": GIVEN, "confidence": 1.0}
            stated = cut.supervisions[0].custom or {}
            return Row(cut.id, value=Text(fields={name: fields[name] for name in fields if name not in stated}))
        if not ((found := transcripts.get(cut.id)) and found.tokens):
            return replace(found, value=None) if found else Row(cut.id)
        language = language_or_unknown(cut.language, language_in(job.settings))
        text = normalizer(job.settings["case"], language)(" ".join(found.tokens))
        return Row(cut.id, value=Text(text, {"text_source": job.settings["source"], "confidence": found.value}))

    jsonl.write(index_output(job), map(row_of, cuts_of(job)))
