"""BPE and character vocabularies of the training text, with icefall's special tokens."""

import heapq
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from khumbu.digests import digest, file_digest, rank
from khumbu.engine.counts import Amount, Counts
from khumbu.engine.job import Job
from khumbu.engine.stage import Stage
from khumbu.errors import UserError
from khumbu.manifests import Supervision
from khumbu.storage import jsonl
from khumbu.storage.text_files import TextFiles
from khumbu.text.profile import profile_of
from khumbu.text.symbols import grow_table

SPECIAL_TOKENS = ("<blk>", "<sos/eos>", "<unk>")
WORD_BOUNDARY = "\u2581"
MAX_BPE_SENTENCES = 1_000_000  # a larger text is sampled
FITTED = "fitted"  # a fact: the checksum that a kept model had before any character was added
_WITNESSES = 200
_USUAL_SIZE = 500


def vocabulary_size(stage: Stage) -> int:
    """Unasked: 500, or the multiple of it that leaves room beside an alphabet such as Chinese's."""
    if stage.settings.vocab_size:
        return stage.settings.vocab_size
    needed = len(profile_of(stage, stage.settings.train_sets).alphabet) + len(SPECIAL_TOKENS)
    sizes = (size for size in itertools.count(_USUAL_SIZE, _USUAL_SIZE) if size >= needed)
    return next(size for size in sizes if size >= 1.25 * needed + 100 or stage.stamps.find("tokens", f"bpe_{size}"))


def _training_texts(job: Job) -> Iterator[str]:
    read = Amount()
    for name in job.param("sets", list[str]):
        for supervision in jsonl.read(job.work.normalized(name), Supervision):
            if supervision.text:
                read.add(supervision.duration)
                yield supervision.text
    job.counts = Counts(taken=read, kept=read)


def _alphabet(texts: Iterable[str]) -> set[str]:
    characters: set[str] = set()
    for text in texts:
        characters.update(text)
    return characters - {" "}


def make_char_tokens(job: Job) -> None:
    grow_table(job, job.work.char_tokens, (*SPECIAL_TOKENS, WORD_BOUNDARY), _alphabet(_training_texts(job)))


def make_bpe_model(job: Job) -> None:
    import sentencepiece

    from khumbu.text.lexicon import write_lang

    size = job.settings["vocab_size"]
    words = {word for text in _training_texts(job) for word in text.split()}
    held_out = (jsonl.read(job.work.normalized(name), Supervision) for name in job.param("held_out", list[str]))
    elsewhere = {word for each in itertools.chain(*held_out) for word in (each.text or "").split()}
    model = _earlier_model(job)
    job.facts.setdefault("division", job.param("division", str))
    job.facts["kept"] = model is not None
    if model is None:
        seed = job.settings["seed"]
        texts = heapq.nsmallest(MAX_BPE_SENTENCES, _training_texts(job), key=lambda text: rank(text, seed))
        # Of dev and test it learns nothing but the characters, so that their text too comes back whole.
        alphabet = _alphabet(words | elsewhere)
        model = train_bpe(texts, size, alphabet if len(alphabet) + len(SPECIAL_TOKENS) < size else _alphabet(words))
        job.facts["witnesses"] = [digest(text) for text in texts[:_WITNESSES]]
    model = _able_to_spell(model, words | elsewhere)
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    job.output(job.work.bpe_model(size)).write_bytes(model)
    write_lang(job, job.work.bpe_model(size).parent, pieces, _in_order(job, words))
    job.facts["pieces"] = len(pieces)


def _in_order(job: Job, words: set[str]) -> list[str]:
    """Those of the earlier table keep their places, so that graphs and LMs built on it stay right."""
    from khumbu.text.lexicon import FIRST_WORDS, LAST_WORDS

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
    job.facts[FITTED] = earlier.facts.get(FITTED) or file_digest(job.work.bpe_model(job.settings["vocab_size"]))
    return model


def _able_to_spell(model: bytes, words: set[str]) -> bytes:
    """With a piece for each character that it lacks, after the others. No piece changes its id."""
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    pieces, spelt = (
        sentencepiece.SentencePieceProcessor(model_proto=model),
        [w for w in words if WORD_BOUNDARY not in w],
    )
    if not spelt or pieces.decode(pieces.encode(spelt)) == spelt:
        return model
    proto = ModelProto.FromString(model)
    proto.normalizer_spec.name, proto.normalizer_spec.precompiled_charsmap = "identity", b""
    rarest = min(piece.score for piece in proto.pieces)
    for character in sorted(_alphabet(spelt) - {piece.piece for piece in proto.pieces}):
        proto.pieces.add(piece=character, score=rarest)
    return bytes(proto.SerializeToString())


def train_bpe(texts: list[str], vocab_size: int, alphabet: Iterable[str] = ()) -> bytes:
    """A unigram model, which is what icefall calls BPE. It has fewer pieces if the text allows no more."""
    import sentencepiece

    seen = _alphabet(texts)
    unseen = set(alphabet) - seen
    if (needed := len(seen | unseen | {WORD_BOUNDARY}) + len(SPECIAL_TOKENS)) > vocab_size:
        raise UserError(f"--vocab-size {vocab_size} cannot hold the text's characters; it takes {needed}.")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=itertools.chain(texts, sorted(unseen)),
        model_writer=model,
        model_type="unigram",
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",  # its NFKC would change Thai, Persian and Korean
        user_defined_symbols=list(SPECIAL_TOKENS[:2]),
        unk_id=2,
        bos_id=-1,
        eos_id=-1,
        max_sentence_length=1 << 24,  # longer lines would be skipped without a word
        minloglevel=2,
    )
    return model.getvalue()
