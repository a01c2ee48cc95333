"""Stage 6's tasks for phonemes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from khumbu import stages
from khumbu.digests import digest
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import NotReady, Stamp
from khumbu.engine.task import Step, Task
from khumbu.errors import UserError
from khumbu.table.columns import Framing
from khumbu.table.derived import combining_task, split_evenly
from khumbu.table.parts import weights_of, weights_setting
from khumbu.table.shards import Computation, Shards
from khumbu.table.table import Table, TableStage, order_settings
from khumbu.text.espeak import STRESS_TELLS_WORDS_APART
from khumbu.text.languages import CHINESE, UNKNOWN, Language, is_stated
from khumbu.text.normalize import in_order
from khumbu.text.profile import (
    default_language,
    language_input,
    profile_of,
    sets_with_text,
    takes_english_for_granted,
)
from khumbu.text.tokenizer import has_phonemes
from khumbu.tokens.symbols import PHONEME_TABLE, write_phoneme_table

_USUAL_OPTIONS = {"language": str(CHINESE), "with_stress": False, "tie": False, "language_switch": "remove-flags"}
_VOWELS_UNWRITTEN = ("ar", "he")


class PhonemePlan:
    def __init__(self, stage: TableStage) -> None:
        self._stage, self._settings, self._manifest = stage, stage.settings, stage.manifest

    def has_codes(self, name: str) -> bool:
        return self._stage.stamps.find("codec", f"{self._stage.key(name)}/manifest") is not None

    def ready_sets(self, leave_out: Callable[[str], None]) -> tuple[str, ...]:
        with_text, note = sets_with_text(self._stage, self._stage.sets), self._stage.note
        if not with_text:
            leave_out("the sets have no text")
        languages = self._languages(with_text)
        if languages and not any(map(has_phonemes, languages)) and UNKNOWN not in languages:
            leave_out(f"no back end reads {', '.join(sorted(each.name for each in languages))}")
            return ()
        for name in sorted({each.name for each in languages if each.code in _VOWELS_UNWRITTEN}):
            note(f"espeak's vowels in {name} are right only where the text has vowel marks")
        ready = []
        for name in with_text:
            if source := self._unfinished_source(name):
                note(f"phonemes left out for {name}: run {source.info} first")
            else:
                ready.append(name)
        if bare := [name for name in ready if not self.has_codes(name)]:
            say = self._stage.detail if self._settings.make else note  # with --make, the user has chosen the results
            say(f"audio tokens left out for {' '.join(bare)}: stage 5 (codec) has not been run")
        return tuple(ready)

    def shards(self, name: str) -> Shards:
        stage, default = self._stage, default_language(self._settings)
        cuts = Table(stage, name, copies=False)
        return Shards(
            stage,
            cuts,
            Computation("khumbu.tokens.phonemes:phonemize_shard", self._tokenizer),
            of_text=True,
            of_shard=lambda place, _: (language_input(cuts.shards[place].language, default), {}),
            version=3,
        )

    def join(self, shards: Shards) -> Task:
        stage, name, columns, codes_digest, news = self._stage, shards.cuts.name, [], "", ""
        if self.has_codes(name):
            codec = stage.earlier(stages.CODEC, [name])
            (codes,), codes_digest = codec.columns(name), codec.join_stamp(name).digest
            assert isinstance(codes.frames, Framing)
            # VALL-E loads the audio too, and a cut that is lengthened to whole frames may end after its recording.
            news = "its cuts now end with their audio" if codes.frames.to_whole_frames else ""
            columns = [replace(codes, frames=replace(codes.frames, ends_with_its_audio=True))]
        has_unstated = not all(map(is_stated, profile_of(stage, [name]).languages))
        assumes_english = has_unstated and takes_english_for_granted(self._settings)
        return shards.join(
            "khumbu.tokens.phonemes:join_phonemes",
            self._tokenizer | order_settings(stage, name),
            inputs={"codec_cuts": codes_digest}
            | ({"stated_language": str(not assumes_english)} if has_unstated else {}),
            params={"columns": columns, "assumes_english": assumes_english, "manifest": stage.manifest(name)},
        ).replace(version=1 + bool(news), news=news)

    def joins(self) -> dict[str, Stamp]:
        """Of every set that has phonemes by this tokenizer, also those that this run leaves alone."""
        stage = self._stage
        found = ((n, stage.stamps.find(stage.info.name, f"{stage.key(n)}/manifest")) for n in self._settings.all_sets)
        return {name: join for name, join in found if join and self._tokenizer.items() <= join.settings.items()}

    def stands(self, name: str) -> bool:
        """For a set that this run leaves alone."""
        with suppress(NotReady, UserError):
            shards = self.shards(name)
            return not (
                self._unfinished_source(name) or self._stage.stale_tasks(Step([*shards.tasks, self.join(shards)]))
            )
        return False

    def symbol_table(self, joins: dict[str, Stamp], table: Path) -> Task:
        symbols = sorted({symbol for join in joins.values() for symbol in join.facts["symbols"]})
        languages = sorted(str(each) for each in self._languages(joins) if has_phonemes(each))
        others = [languages] if languages != [str(default_language(self._settings))] else []
        rules = in_order(self._settings.text_rules)
        return self._stage.task(
            PHONEME_TABLE,
            "symbols",
            write_phoneme_table,
            settings=self._tokenizer,
            inputs={"phonemes": digest([symbols, rules, *others])},
            params={"symbols": symbols, "text_rules": rules, "languages": languages, "table": table},
        )

    def role(self, role: str, joins: dict[str, Stamp], manifest: Path) -> tuple[Task, bool]:
        """All of a role's sets as one, and whether that can be made: training must never read only some of them."""
        sets = getattr(self._settings, f"{role}_sets")
        alike = [name for name in sets if name in joins and self.has_codes(name) == any(map(self.has_codes, sets))]
        parts = {self._manifest(name): joins[name] for name in alike}
        if 0 < len(parts) < len(sets):
            self._stage.note(f"cuts_{role} left out: some of {' '.join(sets)} lack the same codes or phonemes")
        weights = weights_setting(weights_of(self._stage, alike))
        task = combining_task(self._stage, f"joined/{role}", parts, manifest, {"shuffle": role == "train"} | weights)
        task.inputs["set_list"] = digest(sets)
        return task, 0 < len(parts) == len(sets)

    def pieces(self, name: str) -> Task:
        join = self._stage.join_stamp(name)
        return self._stage.task(
            f"{self._stage.key(name)}/pieces",
            name,
            split_evenly,
            settings=self._stage.pick("split"),
            inputs={"manifest": join.digest},
            params={"manifest": self._manifest(name), "total": join.given.utterances, "uses": join.uses},
        )

    @cached_property
    def _tokenizer(self) -> dict[str, Any]:
        settings, pick = self._settings, self._stage.pick
        own = {"language": str(default_language(settings)), "with_stress": bool(settings.with_stress)}
        own |= pick("tie", "language_switch")
        if settings.text_extractor != "espeak":  # then they bear only on utterances in other languages
            own = {name: value for name, value in own.items() if value != _USUAL_OPTIONS[name]}
        if settings.with_stress is False and any(
            each.code in STRESS_TELLS_WORDS_APART for each in self._languages(settings.all_sets)
        ):
            own["unstressed"] = True
        return pick("text_extractor", "keep_punctuation") | own

    def _languages(self, sets: Iterable[str]) -> set[Language]:
        return profile_of(self._stage, sets).spoken(default_language(self._settings))

    def _unfinished_source(self, name: str) -> Stage | None:
        source = self._stage.earlier("codec" if self.has_codes(name) else "cuts", [name])
        return next(
            (each for each in (source, *self._stage.extensions("cuts", (name,))) if not each.is_current()), None
        )
