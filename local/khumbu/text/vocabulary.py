"""BPE and character vocabularies of the training text, with icefall's special tokens."""

import heapq
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from khumbu.digests import digest, file_digest, rank
from khumbu.engine.counts import Amount, Counts
from khumbu.engine.job import Job
from khumbu.errors import UserError
from khumbu.manifests import Supervision
from khumbu.storage import jsonl
from khumbu.storage.text_files import TextFiles
from khumbu.text.symbols import grow_table

SPECIAL_TOKENS = ("<blk>", "<sos/eos>", "<unk>")
WORD_BOUNDARY = "\u2581"
MAX_BPE_SENTENCES = 1_000_000  # a larger text is sampled
_WITNESSES = 200


def _training_texts(job: Job) -> Iterator[str]:
    read = Amount()
    for name in job.param("sets", list[str]):
        for supervision in jsonl.read(job.work.normalized(name), Supervision):
            if supervision.text:
                read.add(supervision.duration)
                yield supervision.text
    job.counts = Counts(taken=read, kept=read)


def make_char_tokens(job: Job) -> None:
    characters: set[str] = set()
    for text in _training_texts(job):
        characters.update(text)
    grow_table(job, job.work.char_tokens, (*SPECIAL_TOKENS, WORD_BOUNDARY), characters - {" "})


def make_bpe_model(job: Job) -> None:
    import sentencepiece

    from khumbu.text.lexicon import write_lang

    size = job.settings["vocab_size"]
    model = _earlier_model(job)
    job.facts.setdefault("division", job.param("division", str))
    job.facts["kept"] = model is not None
    if model is None:
        seed = job.settings["seed"]
        texts = heapq.nsmallest(MAX_BPE_SENTENCES, _training_texts(job), key=lambda text: rank(text, seed))
        model = train_bpe(texts, size)
        job.facts["witnesses"] = [digest(text) for text in texts[:_WITNESSES]]
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    job.output(job.work.bpe_model(size)).write_bytes(model)
    write_lang(job, job.work.bpe_model(size).parent, pieces, _words(job))
    job.facts["pieces"] = len(pieces)


def _words(job: Job) -> list[str]:
    """Those of the earlier table keep their places, so that graphs and LMs built on it stay right."""
    from khumbu.text.lexicon import FIRST_WORDS, LAST_WORDS

    words = {word for text in _training_texts(job) for word in text.split()}
    if path := job.task.params["word_list"]:
        words.update(word for line in TextFiles().lines(Path(path)) for word in line.split()[:1])
    table = _earlier_output(job, job.work.bpe_model(job.settings["vocab_size"]).with_name("words.txt"))
    known = table.decode().split()[::2] if table and job.facts["kept"] else []
    return [word for word in (*known, *sorted(words - set(known))) if word not in FIRST_WORDS + LAST_WORDS]


def _earlier_output(job: Job, path: Path) -> bytes | None:
    earlier = job.earlier_result()
    stamped = earlier and earlier.outputs.get(job.work.relative(path))
    return path.read_bytes() if stamped and path.is_file() and file_digest(path) == stamped.checksum else None


def _earlier_model(job: Job) -> bytes | None:
    """A model stays while half of some sentences it was trained on do: students depend on its ids."""
    earlier, model = job.earlier_result(), _earlier_output(job, job.work.bpe_model(job.settings["vocab_size"]))
    if not earlier or not model:
        return None
    fitted_under = earlier.facts.get("division", job.param("division_as_released", str))
    if job.param("division", str) not in ("", fitted_under):  # which holds out text that it was trained on
        return None
    witnesses = set(earlier.facts["witnesses"])
    if 2 * len(witnesses.intersection(map(digest, _training_texts(job)))) < len(witnesses):
        return None
    job.facts |= {"witnesses": earlier.facts["witnesses"], "division": fitted_under}
    return model


def train_bpe(texts: Iterable[str], vocab_size: int) -> bytes:
    """A unigram model, which is what icefall calls BPE. It has fewer pieces if the text allows no more."""
    import sentencepiece

    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="unigram",
            vocab_size=vocab_size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            user_defined_symbols=list(SPECIAL_TOKENS[:2]),
            unk_id=2,
            bos_id=-1,
            eos_id=-1,
            max_sentence_length=1 << 24,  # longer lines would be skipped without a word
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if "required_chars" not in str(error):
            raise
        needed = str(error).partition(" vs ")[2].partition(".")[0]
        raise UserError(f"--vocab-size {vocab_size} cannot hold the text's characters; it takes {needed}.") from None
    return model.getvalue()
