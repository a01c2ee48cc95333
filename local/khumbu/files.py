"""The files of stages 0 to 3, which every later stage's tasks may read."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from khumbu.engine.work_dir import Output, WorkDir
from khumbu.manifests import Recording
from khumbu.storage import jsonl
from khumbu.storage.packs import Extent

DOWNLOADS = Output("download", "the corpus, unless --corpus-dir names it")
RECORDINGS = Output("data/manifests/{prefix}_recordings_{set}.jsonl.gz")
SUPERVISIONS = Output("data/manifests/{prefix}_supervisions_{set}.jsonl.gz")
CONVERTED = Output("data/audio/{prefix}_{set}", "audio that lhotse could not load as it was")
COPIES = Output("data/copies/{prefix}.tsv", "utterances that are left out as copies of held-out ones")
SHARED = Output("data/copies/{prefix}_{set}.tsv", "utterances that are left out for sharing a stretch with other sets")
LEFT_OUT = Output("data/manifests/{prefix}_left_out_{set}.tsv", "of long recordings, the audio and text in no segment")
NOT_USED = Output("data/manifests/{prefix}_not_used.tsv", "the files, rows and words of your corpus that are not used")
NORMALIZED = Output("data/normalized/{prefix}_supervisions_{set}.jsonl.gz")
CUTS = Output("data/cuts/{prefix}_cuts_{set}.jsonl.gz")
ADAPTED_MODEL = Output("exp/adapt/model", "the current model, as a plain transformers folder")
CORRECTIONS = Output("corrections.tsv", "yours to edit")
WITHDRAWN = Output("withdrawn.json", "digests of the audio that local/forget.py has removed, which stays out")

# Not for users.
OVERVIEW = Output("state/corpus_overview.json")
LISTING = Output("state/interim/manifests/{prefix}_{set}/listing.jsonl.gz", "the set as its corpus states it")
IDENTITIES = Output("state/interim/manifests/{prefix}_{set}/identities.jsonl.gz", "of each recording, in order")
ASSIGNED_SETS = Output("state/interim/manifests/{prefix}_/fates")
SIDES = Output("state/interim/manifests/{prefix}_/sides.jsonl.gz", "each recording's utterances, set by set")
HELD_OUT_INDEX = Output("state/interim/manifests/{prefix}_/held_out_index")
OVERLAPS = Output("state/interim/manifests/{prefix}_/overlaps.jsonl.gz", "where the sets hear each other's audio")
DIVISION_RECORD = Output("state/divisions/{prefix}-{key}.npz", "the set of every utterance that there has ever been")
VOICE_RECORD = Output("state/voices/{prefix}-{key}.jsonl.gz", "the number of every voice that has been named")
CORRECTED_AUDIO = Output("state/corrections.json", "the audio that each row of corrections was made for")
PACKED_CUTS = Output("state/interim/{stage}/{prefix}_{set}.jsonl.gz", "without speed copies, and readable by shard")
PACKED_IDENTITIES = Output("state/interim/{stage}/{prefix}_{set}/identities_by_shard.jsonl.gz")
CHANGED_TEXT = Output("state/interim/{stage}/{prefix}_{set}/supervisions.jsonl.gz", "as a step has left them")
AUDIT_SCORES = Output("state/interim/audit/{prefix}_{set}/scores.jsonl.gz")


def listings(work: WorkDir) -> list[Path]:
    return sorted(work.root.glob(work.relative(LISTING(work, "*"))))


def identified_recordings(
    work: WorkDir, set_name: str, extents: Mapping[str, Extent] = {}
) -> Iterator[tuple[Recording, str]]:
    """Each with the identity of its audio, from stage 1. `extents` has a section's place in each file."""
    recordings, identities = RECORDINGS(work, set_name), IDENTITIES(work, set_name)
    return zip(
        jsonl.read(recordings, Recording, extents.get(work.relative(recordings))),
        jsonl.read(identities, str, extents.get(work.relative(identities))),
        strict=True,
    )
