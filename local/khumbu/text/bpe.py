"""sentencepiece models with icefall's special tokens."""

import io
import itertools
from collections.abc import Iterable

from khumbu.errors import UserError
from khumbu.text.symbols import SPECIAL_TOKENS, WORD_BOUNDARY


def alphabet_of(texts: Iterable[str]) -> set[str]:
    characters: set[str] = set()
    for text in texts:
        characters.update(text)
    return characters - {" "}


def able_to_spell(model: bytes, words: set[str]) -> bytes:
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
    for character in sorted(alphabet_of(spelt) - {piece.piece for piece in proto.pieces}):
        proto.pieces.add(piece=character, score=rarest)
    return bytes(proto.SerializeToString())


def train_bpe(texts: list[str], vocab_size: int, alphabet: Iterable[str] = ()) -> bytes:
    """A unigram model, which is what icefall calls BPE. It has fewer pieces if the text allows no more."""
    import sentencepiece

    seen = alphabet_of(texts)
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
