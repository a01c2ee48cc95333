"""Stage 6: vocabularies and phonemes. By default it makes those whose inputs exist, and names the rest."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from khumbu.codec.stage import CodecStage
from khumbu.corpora.corpus import division_key
from khumbu.corpora.registry import corpus_of
from khumbu.corpora.released import division_as_released
from khumbu.cuts.shards import ShardedSet
from khumbu.cuts.stage import CutsStage, order_settings
from khumbu.digests import digest, file_state
from khumbu.engine.stage import Run, Stage
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.features.plan import SetPlan, combining_task, derived_step
from khumbu.settings.stages import STAGES
from khumbu.text import released
from khumbu.text.espeak import STRESS_TELLS_WORDS_APART
from khumbu.text.languages import CHINESE, Language, is_stated
from khumbu.text.normalize import in_order
from khumbu.text.normalize_stage import NormalizeStage, sets_with_text
from khumbu.text.profile import UNKNOWN, default_language, language_input, profile_of, takes_english_for_granted
from khumbu.text.symbols import PHONEME_TABLE
from khumbu.text.tokenizer import has_phonemes
from khumbu.text.vocabulary import vocabulary_size

_EVERY_TYPE = ("bpe", "char", "phonemes")
_USUAL_OPTIONS = {"language": str(CHINESE), "with_stress": False, "tie": False, "language_switch": "remove-flags"}
_VOWELS_UNWRITTEN = ("ar", "he")


class TokensStage(Stage):
    info = STAGES["tokens"]

    def __init__(self, run: Run, sets: tuple[str, ...]) -> None:
        super().__init__(run, sets)
        self._asked = self.settings.token_types or ()
        self._types = _EVERY_TYPE if self.settings.token_types is None else self._asked
        # A vocabulary is of all the training text, whichever sets this run works on.
        self._vocabulary_sets = self.settings.train_sets if self.train_sets else ()

    def needs(self) -> list[Stage]:
        text = NormalizeStage(self.run, tuple(dict.fromkeys(self.sets + self._vocabulary_sets)))
        if "phonemes" not in self._asked:
            return [text]
        with_codes = tuple(name for name in self.sets if self._has_codes(name))
        return [text, CutsStage(self.run, self.sets), *([CodecStage(self.run, with_codes)] if with_codes else [])]

    def may_use(self) -> list[Stage]:
        return [CodecStage(self.run, self.sets)] if "phonemes" in self._types else []

    def modules(self) -> tuple[str, ...]:
        phonemes = (
            "phonemizer",
            "espeakng_loader",
            "pypinyin",
            "opencc",
            "pyopenjtalk",
            "icu4py",
            "langcodes",
            "py3langid",
        )
        needed = {"bpe": ("sentencepiece", "torch"), "char": (), "phonemes": phonemes}
        return tuple(module for kind in self._types for module in needed[kind])

    def prepare(self) -> list[str]:
        default_language(self.settings)
        if "bpe" in self._types and (path := self.settings.word_list) and not path.is_file():
            raise UserError(f"--word-list {path} is not a file.")
        return []

    @property
    def _tokenizer_settings(self) -> dict[str, Any]:
        settings = self.settings
        own = {"language": str(default_language(settings)), "with_stress": bool(settings.with_stress)}
        own |= self.pick("tie", "language_switch")
        if settings.text_extractor != "espeak":  # then they bear only on utterances in other languages
            own = {name: value for name, value in own.items() if value != _USUAL_OPTIONS[name]}
        if settings.with_stress is False and any(
            each.code in STRESS_TELLS_WORDS_APART for each in self._languages(settings.all_sets)
        ):
            own["unstressed"] = True
        return self.pick("text_extractor", "keep_punctuation") | own

    def _languages(self, sets: Iterable[str]) -> set[Language]:
        return profile_of(self, sets).spoken(default_language(self.settings))

    def _word_list_state(self) -> dict[str, str]:
        if not (path := self.settings.word_list):
            return {}
        if not path.is_file():
            raise NotReady(f"--word-list {path} is missing")
        return {"the word list": file_state(path)}

    def steps(self) -> Iterator[Step]:
        self._findings = []
        phoneme_sets = self._phoneme_sets() if "phonemes" in self._types else ()
        yield from self._vocabulary_steps(in_summary=not phoneme_sets)
        if phoneme_sets:
            yield from self._phoneme_steps(phoneme_sets)

    def _leave_out(self, kind: str, why: str) -> None:
        if kind in self._asked and not self.run.options.only_sets:
            raise UserError(f"--token-types {kind}: {why}.")
        self._findings.append(f"{kind} left out: {why}")

    def _vocabulary_steps(self, in_summary: bool) -> Iterator[Step]:
        sets, size = sorted(sets_with_text(self, self._vocabulary_sets)), vocabulary_size(self)
        text = digest([self.stamps.get("normalize", self.key(name)).digest for name in sets])
        rules = {"text_rules": in_order(self.settings.text_rules)}
        for kind, name, function, settings in (
            ("bpe", f"bpe_{size}", "make_bpe_model", rules | {"vocab_size": size} | self.pick("seed")),
            ("char", "char", "make_char_tokens", rules),
        ):
            if kind in self._types and not sets:
                self._leave_out(kind, "there is no training text among the sets")
            elif kind in self._types:
                task = self.task(
                    name,
                    kind,
                    f"khumbu.text.vocabulary:{function}",
                    settings=settings,
                    inputs={"the training text": text} | (self._word_list_state() if kind == "bpe" else {}),
                    params={
                        "sets": sets,
                        "held_out": self._held_out_sets,
                        "word_list": str(self.settings.word_list or ""),
                        "division": self._division,
                        "division_as_released": division_as_released(self.work, self.stamps),
                    },
                )
                if kind == "bpe":
                    task = msgspec.structs.replace(task, version=2, news="its pieces did not give back the text")
                    task = released.as_released(self, task, lambda: released.pieces_were_right(self, size))
                yield Step([task], gigabytes=2, in_summary=in_summary)
                in_summary = False
                self._describe(kind, self.stamps.of(task).facts)

    @property
    def _held_out_sets(self) -> list[str]:
        """Those that have text by now."""
        names = (name for name in self.settings.all_sets if name not in self.settings.train_sets)
        return [name for name in names if self.work.normalized(name).is_file()]

    @property
    def _division(self) -> str:
        """What decides the held-out sets, if khumbu chooses any."""
        corpus = corpus_of(self.run)
        division = corpus.division()
        return (
            division_key(corpus.division_settings())
            if division and any(each.fraction for each in division.quotas)
            else ""
        )

    def _describe(self, kind: str, facts: dict[str, Any]) -> None:
        if "pieces" in facts and (pieces := facts["pieces"]) != (size := vocabulary_size(self)):
            self._findings.append(
                f"the text supports {pieces} BPE pieces, not {size}"
                if pieces < size
                else f"the BPE model has {pieces} pieces, not {size}, so as to hold every character"
            )
        if facts.get("kept"):
            self._findings.append("the BPE model was kept, though the text has changed; --force refits it")
        if facts.get("renumbered"):
            self._findings.append(f"the {kind} table was started afresh, so its ids differ from the earlier one's")

    def _has_codes(self, name: str) -> bool:
        return self.stamps.find("codec", f"{self.key(name)}/manifest") is not None

    def _phoneme_sets(self) -> tuple[str, ...]:
        with_text = sets_with_text(self, self.sets)
        if not with_text:
            self._leave_out("phonemes", "the sets have no text")
        languages = self._languages(with_text)
        if languages and not any(map(has_phonemes, languages)) and UNKNOWN not in languages:
            self._leave_out("phonemes", f"no back end reads {', '.join(sorted(each.name for each in languages))}")
            return ()
        for name in sorted({each.name for each in languages if each.code in _VOWELS_UNWRITTEN}):
            self._findings.append(f"espeak's vowels in {name} are right only where the text has vowel marks")
        ready = []
        for name in with_text:
            source = (CodecStage if self._has_codes(name) else CutsStage)(self.run, (name,))
            if not source.is_current():
                self._findings.append(f"phonemes left out for {name}: run {source.info} first")
            else:
                ready.append(name)
        if bare := [name for name in ready if not self._has_codes(name)]:
            self._findings.append(f"audio tokens left out for {' '.join(bare)}: stage 5 (codec) has not been run")
        return tuple(ready)

    def _phoneme_steps(self, sets: tuple[str, ...]) -> Iterator[Step]:
        settings, rules = self._tokenizer_settings, in_order(self.settings.text_rules)
        plans = [self._plan(name, settings) for name in sets]
        yield Step([task for plan in plans for task in plan.tasks])
        yield Step([self._join(plan, settings) for plan in plans], on_driver=True)

        found = ((n, self.stamps.find(self.info.name, f"{self.key(n)}/manifest")) for n in self.settings.all_sets)
        joins = {name: join for name, join in found if join and settings.items() <= join.settings.items()}
        symbols = sorted({symbol for join in joins.values() for symbol in join.facts["symbols"]})
        languages = sorted(str(each) for each in self._languages(joins) if has_phonemes(each))
        others = [languages] if languages != [str(default_language(self.settings))] else []
        table = self.task(
            PHONEME_TABLE,
            "symbols",
            "khumbu.text.symbols:write_phoneme_table",
            settings=settings,
            inputs={"the phonemes": digest([symbols, rules, *others])},
            params={"symbols": symbols, "text_rules": rules, "languages": languages},
        )
        yield Step([table], on_driver=True)
        self._describe("phoneme", self.stamps.of(table).facts)
        current = {name: join for name, join in joins.items() if name in sets or self._is_current(name, settings)}
        yield derived_step(self, [self._joined_task(role, current) for role in ("train", "dev", "test")])
        yield self._pieces_step({name: joins[name] for name in sets})

    def _is_current(self, name: str, settings: dict[str, Any]) -> bool:
        """For a set that this run leaves alone."""
        with suppress(NotReady, UserError):
            source = (CodecStage if self._has_codes(name) else CutsStage)(self.run, (name,))
            plan = self._plan(name, settings)
            return source.is_current() and not self.stale_tasks(Step([*plan.tasks, self._join(plan, settings)]))
        return False

    def _plan(self, name: str, settings: dict[str, Any]) -> SetPlan:
        cuts, default = ShardedSet(self, name, copies=False), default_language(self.settings)

        def revise(task: Task) -> Task:
            task = msgspec.structs.replace(task, version=2, news="tokens are now whole phones, in each text's language")
            return released.as_released(self, task, lambda: released.phonemes_were_right(self, name))

        return SetPlan(
            self,
            cuts,
            "khumbu.text.phonemes:phonemize_shard",
            settings,
            of_text=True,
            of_shard=lambda place: (language_input(cuts.shards[place], default), {}),
            revise=revise,
        )

    def _joined_task(self, role: str, joins: dict[str, Stamp]) -> tuple[Task, bool]:
        """With whether it can be made: training must never read only some of a role's sets."""
        sets = getattr(self.settings, f"{role}_sets")
        alike = [name for name in sets if name in joins and self._has_codes(name) == any(map(self._has_codes, sets))]
        parts = {self.work.tokenized_cuts(name): joins[name] for name in alike}
        if 0 < len(parts) < len(sets):
            self._findings.append(f"cuts_{role} left out: some of {' '.join(sets)} lack the same codes or phonemes")
        task = combining_task(
            self, f"joined/{role}", parts, self.work.joined_tokenized_cuts(role), {"shuffle": role == "train"}
        )
        task.inputs["the list of sets"] = digest(sets)
        return task, 0 < len(parts) == len(sets)

    def _pieces_step(self, joins: dict[str, Stamp]) -> Step:
        tasks = [
            self.task(
                f"{self.key(name)}/pieces",
                name,
                "khumbu.cuts.publish:split_evenly",
                settings=self.pick("split"),
                inputs={"the manifest": join.digest},
                params={
                    "manifest": self.work.relative(self.work.tokenized_cuts(name)),
                    "total": join.given.utterances,
                    "uses": join.uses,
                },
            )
            for name, join in joins.items()
        ]
        return derived_step(self, [(task, bool(self.settings.split)) for task in tasks])

    def _join(self, plan: SetPlan, settings: dict[str, Any]) -> Task:
        name = plan.cuts.name
        codes, codes_digest = None, ""
        if self._has_codes(name):
            codec = CodecStage(self.run, (name,))
            codes = codec.features(codec.plan(name))
            codes_digest = self.stamps.get("codec", f"{self.key(name)}/manifest").digest
        has_unstated = not all(map(is_stated, profile_of(self, [name]).languages))
        return plan.join_task(
            "khumbu.text.phonemes:join_phonemes",
            settings | order_settings(self, name),
            inputs={"the codec's cuts": codes_digest},
            params={"codes": codes, "assumes_english": has_unstated and takes_english_for_granted(self.settings)},
        )


class VocabularyStage(TokensStage):
    """As much of stage 6 as the student reads."""

    def __init__(self, run: Run, sets: tuple[str, ...]) -> None:
        super().__init__(run, sets)
        self._asked, self._types = (), (self.settings.token_type,)
