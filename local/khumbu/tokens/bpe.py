"""sentencepiece models with icefall's special tokens."""

import io
import itertools
import tempfile
from collections.abc import Iterable
from pathlib import Path

from khumbu.errors import UserError
from khumbu.text.symbols import SPECIAL_TOKENS, WORD_BOUNDARY
from khumbu.text.tags import UNKNOWN_TAG, UNKNOWN_TAGS


def alphabet_of(texts: Iterable[str]) -> set[str]:
    characters: set[str] = set()
    for text in texts:
        characters.update(UNKNOWN_TAG.sub("", text) if "<" in text else text)
    return characters - {" "}


def able_to_spell(model: bytes, words: set[str]) -> bytes:
    """With a piece for each character that it lacks, after the others. No piece changes its id."""
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    spelt = [word for word in words if WORD_BOUNDARY not in word]
    has_tags = any("<" in word and UNKNOWN_TAG.search(word) for word in spelt)
    if not has_tags and (not spelt or pieces.decode(pieces.encode(spelt)) == spelt):
        return model
    proto = ModelProto.FromString(model)
    proto.normalizer_spec.name = "user_defined" if has_tags else "identity"
    proto.normalizer_spec.precompiled_charsmap = _rule_for_tags() if has_tags else b""
    rarest = min(piece.score for piece in proto.pieces)
    for character in sorted(alphabet_of(spelt) - {piece.piece for piece in proto.pieces}):
        proto.pieces.add(piece=character, score=rarest)
    return bytes(proto.SerializeToString())


def _rule_for_tags() -> bytes:
    """sentencepiece would spell `<unk>` out. This rule makes it a character that no piece has, and so that piece."""
    import sentencepiece
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    with tempfile.TemporaryDirectory() as folder:
        rules = (" ".join(f"{ord(each):X}" for each in tag) + "\tFDD0\n" for tag in UNKNOWN_TAGS)
        (path := Path(folder, "rules.tsv")).write_text("".join(rules))
        sentencepiece.set_min_log_level(2)
        normalizer = sentencepiece.SentencePieceNormalizer(rule_tsv=str(path))
    return bytes(ModelProto.FromString(normalizer.serialized_model_proto()).normalizer_spec.precompiled_charsmap)


def train_bpe(texts: list[str], vocab_size: int, alphabet: Iterable[str] = ()) -> bytes:
    """A unigram model, which is what icefall calls BPE. It has fewer pieces if the text allows no more."""
    import sentencepiece

    seen = alphabet_of(texts)
    unseen = set(alphabet) - seen
    if (needed := len(seen | unseen | {WORD_BOUNDARY}) + len(SPECIAL_TOKENS)) > vocab_size:
        raise UserError(f"--vocab-size {vocab_size} cannot hold the text's characters; give at least {needed}.")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=itertools.chain((UNKNOWN_TAG.sub(" ", text) for text in texts), sorted(unseen)),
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
