"""BPE and character vocabularies of the training text, with icefall's special tokens."""

import heapq
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

from khumbu.corpora.withdrawn import WITHDRAWN
from khumbu.counts import Amount, Counts
from khumbu.digests import digest, file_digest, rank
from khumbu.engine.job import Job
from khumbu.manifests import Supervision
from khumbu.storage import jsonl
from khumbu.storage.text_files import TextFiles
from khumbu.table.held_out import HELD_OUT
from khumbu.text.symbols import SPECIAL_TOKENS, WORD_BOUNDARY
from khumbu.tokens.bpe import able_to_spell, alphabet_of, train_bpe
from khumbu.tokens.symbols import grow_table

MAX_BPE_SENTENCES = 1_000_000  # a larger text is sampled
FITTED = "fitted"  # a fact: the checksum that a kept model had before any character was added
_WITNESSES = 200


def _supervisions(job: Job, name: str) -> Iterator[Supervision]:
    return jsonl.read(job.work.root / job.task.params["texts"][name], Supervision)


def _training_texts(job: Job) -> Iterator[str]:
    read = Amount()
    for name in job.param("sets", list[str]):
        for supervision in _supervisions(job, name):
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

    from khumbu.tokens.lexicon import write_lang

    words = {word for text in _training_texts(job) for word in text.split()}
    held_out = (_supervisions(job, name) for name in job.param(HELD_OUT, list[str]))
    elsewhere = {word for each in itertools.chain(*held_out) for word in (each.text or "").split()}
    path = job.task.params["word_list"]
    listed = {word for line in TextFiles().lines(Path(path)) for word in line.split()[:1]} if path else set()

    model = _kept_model(job, elsewhere - words - listed)
    job.facts["kept"] = model is not None
    if model is None or _size_of(model) < job.settings["vocab_size"]:
        fresh, witnesses = _fit(job, words, elsewhere)
        if model is None or _size_of(fresh) > _size_of(model := able_to_spell(model, words | elsewhere)):
            why = job.facts.get("refitted") if model is None else "the text now supports more pieces"
            model, job.facts = fresh, {"kept": False, "witnesses": witnesses, "refitted": why}
    model = able_to_spell(model, words | elsewhere)
    if not job.facts["kept"]:
        _keep_earlier_folder(job, model)
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    job.output(_model_file(job)).write_bytes(model)
    write_lang(lambda name: job.output(job.path("folder") / name), pieces, _in_order(job, words | listed))
    job.facts["pieces"] = len(pieces)


def _fit(job: Job, words: set[str], elsewhere: set[str]) -> tuple[bytes, list[str]]:
    """A model, and the digests of some sentences that it was trained on."""
    size, seed = job.settings["vocab_size"], job.settings["seed"]
    texts = heapq.nsmallest(MAX_BPE_SENTENCES, _training_texts(job), key=lambda text: rank(text, seed))
    # Of dev and test it learns nothing but the characters, so that their text too comes back whole.
    alphabet = alphabet_of(words | elsewhere)
    model = train_bpe(texts, size, alphabet if len(alphabet) + len(SPECIAL_TOKENS) < size else alphabet_of(words))
    return model, [digest(text) for text in texts[:_WITNESSES]]


def _size_of(model: bytes) -> int:
    import sentencepiece

    return len(sentencepiece.SentencePieceProcessor(model_proto=model))


def _keep_earlier_folder(job: Job, model: bytes) -> None:
    """Models that were trained with its pieces need them to decode, so it is copied to the next numbered name."""
    if not _model_file(job).is_file() or (earlier := _model_file(job).read_bytes()) == model:
        return
    for copy in (Path(f"{job.path('folder')}.{number}") for number in itertools.count(1)):
        if not copy.exists():
            shutil.copytree(job.path("folder"), draft := job.scratch(copy), ignore=shutil.ignore_patterns(".*"))
            draft.rename(copy)
        if (copy / "bpe.model").is_file() and (copy / "bpe.model").read_bytes() == earlier:
            job.facts["earlier_folder"] = job.work.relative(copy)
            return


def _model_file(job: Job) -> Path:
    return job.path("folder") / "bpe.model"


def _in_order(job: Job, words: set[str]) -> list[str]:
    """Those of the earlier table keep their places, so that graphs and LMs built on it stay right."""
    from khumbu.tokens.lexicon import FIRST_WORDS, LAST_WORDS, REMOVED

    known = _earlier_words(job) if job.facts["kept"] else []
    if WITHDRAWN in job.task.inputs:  # so a word that has left the text leaves only its id
        stay = {*words, *FIRST_WORDS, *LAST_WORDS}
        known = [word if word in stay else f"{REMOVED}{number}>" for number, word in enumerate(known)]
    return [word for word in (*known, *sorted(words - set(known))) if word not in FIRST_WORDS + LAST_WORDS]


def _earlier_words(job: Job) -> list[str]:
    return (_earlier_output(job, job.path("folder") / "words.txt") or b"").decode().split()[::2]


def _earlier_output(job: Job, path: Path) -> bytes | None:
    earlier = job.earlier_result()
    stamped = earlier and earlier.outputs.get(job.work.relative(path))
    return path.read_bytes() if stamped and path.is_file() and file_digest(path) == stamped.checksum else None


def _kept_model(job: Job, only_held_out: set[str]) -> bytes | None:
    """Students depend on a model's ids, so it stays while half of some sentences that it was trained on do."""
    from khumbu.tokens.lexicon import FIRST_WORDS, LAST_WORDS

    earlier, model = job.earlier_result(), _earlier_output(job, _model_file(job))
    if not earlier or not model:
        return None
    if learnt := only_held_out.intersection(_earlier_words(job)).difference(FIRST_WORDS + LAST_WORDS):
        job.facts["refitted"] = f"it knew {min(learnt)[:40]!r}, which now only dev or test has"
        return None
    witnesses = set(earlier.facts["witnesses"])
    if 2 * len(witnesses.intersection(map(digest, _training_texts(job)))) < len(witnesses):
        job.facts["refitted"] = "most of the text that it was fitted to is gone"
        return None
    job.facts["witnesses"] = earlier.facts["witnesses"]
    job.facts[FITTED] = earlier.facts.get(FITTED) or file_digest(_model_file(job))
    return model
