"""BPE and character vocabularies of the training text, with icefall's special tokens."""

import heapq
import itertools
from collections.abc import Iterator
from pathlib import Path

from khumbu.counts import Amount, Counts
from khumbu.digests import digest, file_digest, rank
from khumbu.engine.job import Job
from khumbu.manifests import Supervision
from khumbu.steps.files import NORMALIZED
from khumbu.steps.text.symbols import grow_table
from khumbu.storage import jsonl
from khumbu.storage.text_files import TextFiles
from khumbu.text.bpe import able_to_spell, alphabet_of, train_bpe
from khumbu.text.symbols import SPECIAL_TOKENS, WORD_BOUNDARY

MAX_BPE_SENTENCES = 1_000_000  # a larger text is sampled
FITTED = "fitted"  # a fact: the checksum that a kept model had before any character was added
_WITNESSES = 200


def _training_texts(job: Job) -> Iterator[str]:
    read = Amount()
    for name in job.param("sets", list[str]):
        for supervision in jsonl.read(NORMALIZED(job.work, name), Supervision):
            if supervision.text:
                read.add(supervision.duration)
                yield supervision.text
    job.counts = Counts(taken=read, kept=read)


def make_char_tokens(job: Job) -> None:
    grow_table(
        job, job.path("folder") / "tokens.txt", (*SPECIAL_TOKENS, WORD_BOUNDARY), alphabet_of(_training_texts(job))
    )


def make_bpe_model(job: Job) -> None:
    import sentencepiece

    from khumbu.text.lexicon import write_lang

    size = job.settings["vocab_size"]
    words = {word for text in _training_texts(job) for word in text.split()}
    held_out = (jsonl.read(NORMALIZED(job.work, name), Supervision) for name in job.param("held_out", list[str]))
    elsewhere = {word for each in itertools.chain(*held_out) for word in (each.text or "").split()}
    model = _earlier_model(job)
    job.facts.setdefault("division", job.param("division", str))
    job.facts["kept"] = model is not None
    if model is None:
        seed = job.settings["seed"]
        texts = heapq.nsmallest(MAX_BPE_SENTENCES, _training_texts(job), key=lambda text: rank(text, seed))
        # Of dev and test it learns nothing but the characters, so that their text too comes back whole.
        alphabet = alphabet_of(words | elsewhere)
        model = train_bpe(texts, size, alphabet if len(alphabet) + len(SPECIAL_TOKENS) < size else alphabet_of(words))
        job.facts["witnesses"] = [digest(text) for text in texts[:_WITNESSES]]
    model = able_to_spell(model, words | elsewhere)
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    job.output(_model_file(job)).write_bytes(model)
    write_lang(lambda name: job.output(job.path("folder") / name), pieces, _in_order(job, words))
    job.facts["pieces"] = len(pieces)


def _model_file(job: Job) -> Path:
    return job.path("folder") / "bpe.model"


def _in_order(job: Job, words: set[str]) -> list[str]:
    """Those of the earlier table keep their places, so that graphs and LMs built on it stay right."""
    from khumbu.text.lexicon import FIRST_WORDS, LAST_WORDS

    if path := job.task.params["word_list"]:
        words.update(word for line in TextFiles().lines(Path(path)) for word in line.split()[:1])
    table = _earlier_output(job, job.path("folder") / "words.txt")
    known = table.decode().split()[::2] if table and job.facts["kept"] else []
    return [word for word in (*known, *sorted(words - set(known))) if word not in FIRST_WORDS + LAST_WORDS]


def _earlier_output(job: Job, path: Path) -> bytes | None:
    earlier = job.earlier_result()
    stamped = earlier and earlier.outputs.get(job.work.relative(path))
    return path.read_bytes() if stamped and path.is_file() and file_digest(path) == stamped.checksum else None


def _earlier_model(job: Job) -> bytes | None:
    """A model stays while half of some sentences it was trained on do: students depend on its ids."""
    earlier, model = job.earlier_result(), _earlier_output(job, _model_file(job))
    if not earlier or not model:
        return None
    fitted_under = earlier.facts.get("division", job.param("division_as_released", str))
    if job.param("division", str) not in ("", fitted_under):  # which holds out text that it was trained on
        return None
    witnesses = set(earlier.facts["witnesses"])
    if 2 * len(witnesses.intersection(map(digest, _training_texts(job)))) < len(witnesses):
        return None
    job.facts |= {"witnesses": earlier.facts["witnesses"], "division": fitted_under}
    job.facts[FITTED] = earlier.facts.get(FITTED) or file_digest(_model_file(job))
    return model
