#!/usr/bin/env python3
"""Stage 6: make data/lang_bpe_{V}/ and data/lang_char/, and put phonemes on cuts in data/tokenized/.

By default it makes those whose inputs exist, and names the rest.
"""

from collections.abc import Iterator
from pathlib import Path

from khumbu import Output, Stage, Step, option, stage
from khumbu.cli.main import run_stage
from khumbu.engine.stamps import Stamp
from khumbu.errors import UserError
from khumbu.settings import values as v
from khumbu.table.columns import Column
from khumbu.table.derived import derived_step
from khumbu.table.shards import tasks_of
from khumbu.table.table import TableStage
from khumbu.text.profile import default_language, profile_of, sets_with_text, text_writer
from khumbu.tokens.phoneme_plan import PhonemePlan
from khumbu.tokens.vocabulary_plan import VocabularyPlan, vocabulary_size

_PACKAGES = {
    "bpe": ("sentencepiece", "torch"),
    "char": (),
    "phonemes": (
        "phonemizer",
        "espeakng_loader",
        "pypinyin",
        "rjieba",
        "pymorphy3",
        "opencc",
        "icu4py",
        "langcodes",
        "py3langid",
    ),
}


@stage(6, "tokens")
class Tokens(TableStage):
    """BPE and character vocabularies; phonemes"""

    reads = ("normalize", "cuts", "codec")
    bpe_folder = Output("data/lang_bpe_{size}", "bpe.model, with tokens, words, lexicons and graphs")
    char_folder = Output("data/lang_char", "tokens.txt")
    manifest = Output("data/tokenized/{prefix}_cuts_{set}.jsonl.gz", "the codec's cuts with phonemes")
    joined = Output("data/tokenized/cuts_{role}.jsonl.gz", "all of train, dev or test as one")
    symbols = Output("data/tokenized/unique_text_tokens.k2symbols")
    shown_as = "phonemes"

    token_types: tuple[str, ...] | None = option(
        None, "which tokens to make; by default all that the corpus allows", v.ListOf(v.Choice(*_PACKAGES))
    )
    vocab_size: int | None = option(
        None, "the number of BPE pieces; by default 500, or more for a large alphabet", v.integer(4, 10**6)
    )
    word_list: Path | None = option(
        None, "a file of more words for the BPE lexicon, with a word at the start of each line"
    )
    text_extractor: str = option(
        "espeak",
        "what turns text into phonemes; the pypinyin ones give Chinese as pinyin",
        v.Choice("espeak", "pypinyin", "pypinyin_initials_finals"),
    )
    with_stress: bool | None = option(
        None, "keep the marks of stress; by default only in languages where stress distinguishes words"
    )
    tie: bool = option(False, "espeak: write a phone of several letters with a tie")
    language_switch: str = option(
        "remove-flags",
        "espeak: what to do where it reads a word as another language",
        v.Choice("keep-flags", "remove-flags", "remove-utterance"),
    )
    keep_punctuation: bool = option(True, "punctuation marks become tokens")
    split: int | None = option(None, "also write each tokenized set in this many pieces", v.integer(1, 100_000))
    also_takes = ("language",)
    alike = ("text_extractor", "with_stress", "tie", "language_switch", "keep_punctuation")
    feeds_trainers = True

    @property
    def _asked(self) -> tuple[str, ...]:
        return () if self.part else self.token_types or ()

    @property
    def _types(self) -> tuple[str, ...]:
        """A student reads one part, which is its type of token."""
        return (self.part,) if self.part else tuple(_PACKAGES) if self.token_types is None else self.token_types

    @property
    def _vocabulary_sets(self) -> tuple[str, ...]:
        """A vocabulary is of all the training text, whichever sets this run works on."""
        return self.settings.train_sets if self.train_sets else ()

    @property
    def size(self) -> int:
        return vocabulary_size(self)

    def needs(self) -> list[Stage]:
        text = self.earlier(text_writer(self), self.sets + self._vocabulary_sets)
        if "phonemes" not in self._asked:
            return [text]
        with_codes = list(filter(PhonemePlan(self).has_codes, self.sets))
        return [text, self.earlier("cuts"), *([self.earlier("codec", with_codes)] if with_codes else [])]

    def may_use(self) -> list[Stage]:
        return [self.earlier("codec")] if "phonemes" in self._types else []

    def packages(self) -> tuple[str, ...]:
        spoken = profile_of(self, self.sets).spoken(default := default_language(self.settings)) | {default}
        is_japanese = "phonemes" in self._types and any(each.code == "ja" for each in spoken)
        return (
            *(package for kind in self._types for package in _PACKAGES[kind]),
            *(["pyopenjtalk"] if is_japanese else []),
        )

    def prepare(self) -> list[str]:
        default_language(self.settings)
        if "bpe" in self._types and (path := self.word_list) and not path.is_file():
            raise UserError(f"--word-list {path} is not a file.")
        return []

    def steps(self) -> Iterator[Step]:
        phonemes = PhonemePlan(self)
        spoken = phonemes.ready_sets(lambda why: self._leave_out("phonemes", why)) if "phonemes" in self._types else ()
        vocabularies, in_summary = VocabularyPlan(self, sets_with_text(self, self._vocabulary_sets)), not spoken
        for kind in (kind for kind in ("bpe", "char") if kind in self._types):
            if not vocabularies.sets:
                self._leave_out(kind, "there is no training text among the sets")
                continue
            task = vocabularies.bpe(self.bpe_folder()) if kind == "bpe" else vocabularies.char(self.char_folder())
            yield Step([task], gigabytes=2, in_summary=in_summary)
            in_summary = False
            vocabularies.describe(kind, task)
        if not spoken:
            return

        sets = [phonemes.shards(name) for name in spoken]
        yield Step(tasks_of(sets))
        yield Step(own := [phonemes.join(shards) for shards in sets], on_driver=True)
        for task in own:
            if foreign := self.stamps.of(task).facts.get("foreign"):
                count, first, language = foreign
                self.note(
                    f"texts of {task.label} that look like another language than they were read in: {count:,}, "
                    f"such as {first} ({language}). A `language` column gives each its own"
                )
        joins = phonemes.joins()
        yield Step([table := phonemes.symbol_table(joins, self.symbols())], on_driver=True)
        vocabularies.describe("phoneme", table)
        current = {name: join for name, join in joins.items() if name in spoken or phonemes.stands(name)}
        roles = ("train", "dev", "test")
        yield derived_step(self, [phonemes.role(role, current, self.joined(role=role)) for role in roles])
        if "bpe" not in self._types or {4, 5} & {*self.run.recipe.default_stages} == {5}:  # as in the TTS recipes
            self.note("icefall's VALL-E has another tokenizer, so run its infer.py through local/bin/valle_infer.py")
        yield derived_step(self, [(phonemes.pieces(name), bool(self.split)) for name in spoken])

    def vocabulary(self, kind: str) -> tuple[Path, str]:
        """Its folder, and the name of its stamp."""
        return (self.bpe_folder(), f"bpe_{self.size}") if kind == "bpe" else (self.char_folder(), "char")

    def cuts_manifest(self, set_name: str) -> tuple[Path, Stamp] | None:
        return super().cuts_manifest(set_name) if self.has_results(set_name) else None

    def columns(self, set_name: str) -> list[Column]:
        return [PhonemePlan(self).shards(set_name).column("phonemes", "shared")]

    def stands(self, set_name: str) -> bool:
        return PhonemePlan(self).stands(set_name)

    def _leave_out(self, kind: str, why: str) -> None:
        if kind in self._asked and not self.run.options.only_sets:
            raise UserError(f"--token-types {kind}: {why}.")
        self.note(f"{kind} left out: {why}")


if __name__ == "__main__":
    run_stage(Tokens)
