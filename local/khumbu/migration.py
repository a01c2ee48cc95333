"""Bringing a work directory of an earlier release up to date, once, when it is opened.

Only stamps change, and stage 9's links. A run that may not write upgrades the stamps in memory. The audio of a 0.1.0
directory has to be read once more, which stage 1 does: see `corpora/steps/released.py`.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path

import msgspec

from khumbu import stages
from khumbu.digests import digest
from khumbu.engine.cleanup import all_results
from khumbu.engine.info import StageInfo
from khumbu.engine.locks import stage_lock
from khumbu.engine.result_cache import ResultCache
from khumbu.engine.run import Run
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import FORMAT_VERSION, NotReady, Stamp, Written
from khumbu.engine.task import CODE, Task, code_inputs, is_shard
from khumbu.errors import Unreadable, UserError
from khumbu.files import NORMALIZED
from khumbu.manifests import Recording, Supervision
from khumbu.settings.values import show
from khumbu.storage import jsonl
from khumbu.storage.atomic import write_atomically
from khumbu.text.espeak_repairs import has_stray_digit
from khumbu.text.identify import EnglishCheck, other_language_of
from khumbu.text.languages import CHINESE, ENGLISH, Language, is_stated, language_named, language_or_unknown
from khumbu.text.normalize import normalizer
from khumbu.text.numbers import spell_for_phonemes
from khumbu.text.pinyin import is_traditional, particle_readings, simplified
from khumbu.text.profile import (
    PROFILE,
    TextProfile,
    default_language,
    profile_of,
    sets_with_text,
    takes_english_for_granted,
)
from khumbu.text.scripts import foreign_words
from khumbu.text.tags import TAG, UNKNOWN_TAG
from khumbu.tokens.phoneme_plan import PhonemePlan
from khumbu.tokens.vocabulary_plan import VocabularyPlan

_Stamps = dict[tuple[str, str], Stamp]
_SENTINELS = ("download", "manifests")  # their stamps are written last, so a migration that is killed starts again
_ENGLISH_CORPORA = ("librispeech", "gigaspeech")  # in plain capitals
# Format 1 had phrases for the keys of a task's inputs.
_IN_FORMAT_1 = {
    name: f"the {name.replace('_', ' ')}"
    for name in """archive attempt audio_files audit centres checkpoint corpus cuts fbank_cuts features files labels
        languages manifest phonemes posteriors recordings sample scores sets shards supervisions tables text
        training_cuts training_text vocabulary weights word_list""".split()  # noqa: SIM905
} | {
    "audio": "the audio or its cuts",
    "codec_cuts": "the codec's cuts",
    "codec_model": "the codec's model",
    "corpus_files": "the corpus's files",
    "corpus_folder": "the corpus's folder",
    "data_files": "its files",
    "exclude_ids": "--exclude-ids",
    "exported_audio": "the audio",
    "imported_features": "the features from elsewhere",
    "imported_files": "the files from elsewhere",
    "inodes": "the files that those names stand for",
    "lm": "the LM",
    "other_manifests": "the list of other manifests",
    "parts": "its parts",
    "paths": "the corpus's or the work directory's path",
    "run_record": "the run's record",
    "set_list": "the list of sets",
    "source": "its source",
    "teacher_files": "the teacher's files",
    "teacher_wer": "the teacher's WER",
    "work_dir": "the work directory's path",
}
_FROM_FORMAT_1 = {old: name for name, old in _IN_FORMAT_1.items()}


@contextmanager
def migrating(run: Run) -> Iterator[None]:
    """The block settles the run's sets, for which it reads stamps. If it refuses the run, nothing is written."""
    if not _old_stamps(run, _SENTINELS, shards=False):
        yield
        return
    may_write, info = not (run.options.status or run.options.dry_run), StageInfo("migration")
    with stage_lock(run.work, info, holder=info, patience=600) if may_write else nullcontext():
        run.forget()
        old = _old_stamps(run, run.stamps.stages(), shards=True)
        for (stage, name), stamp in old.items():
            _upgrade(run, stage, name, stamp)
        run.stamps.upgraded = old
        yield
        with suppress(NotReady, UserError):
            _judge_texts(run, old)
        if may_write:
            with suppress(OSError):  # a full disk can still be cleaned, and the next run tries again
                _write(run, old)
                run.stamps.upgraded = {}
    run.forget()


def _old_stamps(run: Run, stages: Iterable[str], shards: bool) -> _Stamps:
    names = ((stage, name) for stage in stages for name in run.stamps.names(stage, shards=shards))
    return {key: stamp for key in names if (stamp := run.stamps.find(*key)) and stamp.format < FORMAT_VERSION}


def _upgrade(run: Run, stage: str, name: str, stamp: Stamp) -> None:
    stamp.format, stamp.inputs = (
        FORMAT_VERSION,
        {_FROM_FORMAT_1.get(key, key): each for key, each in stamp.inputs.items()},
    )
    if CODE in stamp.inputs:  # its packages are taken to be those of today
        stamp.inputs |= code_inputs("", run.recipe.declared.get(stage, run.recipe.corpus).imports)
    if stage == "teacher" and "wer" in stamp.facts:  # 0.1.0 had no default limit, so its teacher stays accepted
        stamp.facts.setdefault("default_limit", stamp.facts["wer"])
    for path in (run.work.root / file for file in stamp.outputs if stage in ("manifests", "normalize")):
        with suppress(UserError, FileNotFoundError):  # a damaged manifest is written again, with its facts
            if stage == "normalize" and "_supervisions_" in path.name and PROFILE not in stamp.facts:
                stamp.facts[PROFILE] = _profile(run, path).as_fact()
            if name.endswith("/manifests") and "_recordings_" in path.name and "rates" not in stamp.facts:
                rates = defaultdict[str, float](float)
                for each in jsonl.read(path, Recording):
                    rates[str(each.sampling_rate)] += each.duration
                stamp.facts["rates"] = dict(rates)
    if stage == "codebooks" and name.endswith("/links") and stamp.version == 1:
        sources = {Path(file).name: each for *_, each in all_results(run.stamps, ["fbank"]) for file in each.outputs}
        linked = {file: sources[file] for file in sorted(Path(link).name for link in stamp.links) if file in sources}
        stamp.version, stamp.uses = 2, [file for each in linked.values() for file in each.uses]
        stamp.inputs = {"fbank_cuts": digest({file: each.digest for file, each in linked.items()})}


def _profile(run: Run, supervisions: Path) -> TextProfile:
    if run.recipe.corpus.prefix in _ENGLISH_CORPORA:
        return TextProfile({"English"})
    profile = TextProfile()
    for batch in jsonl.read_batches(supervisions, Supervision):
        profile.add(batch)
    return profile


def _write(run: Run, stamps: _Stamps) -> None:
    for stage in run.stamps.stages():
        cache = ResultCache(run.work, run.stamps, stage)
        for folder, kept in list(cache.entries()):
            _upgrade(run, stage, kept.name, kept.stamp)
            cache.move(folder, kept)
    for (stage, name), stamp in sorted(
        stamps.items(), key=lambda item: (item[0][0] in _SENTINELS, not is_shard(item[0][1]))
    ):
        # Stage 9's links to stage 4's manifests would follow those to other settings.
        for link in (run.work.root / each for each in stamp.links if stage == "codebooks"):
            if link.exists():
                write_atomically(link, link.read_bytes())
                stamp.outputs[run.work.relative(link)] = Written.of(link)
        stamp.links = [each for each in stamp.links if each not in stamp.outputs]
        written = (path := run.stamps.path(stage, name)).stat()
        write_atomically(path, msgspec.json.encode(stamp))
        os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))  # stage 1 tells by it which files changed later


def _judge_texts(run: Run, old: _Stamps) -> None:
    """A result of an earlier version of the text rules stands if today's would give the same, and else says why not."""

    def judge(tasks: list[Task], fault_of: Callable[[int], str]) -> None:
        for task in tasks:
            if not (stamp := old.get((task.stage, task.name))) or not 0 < stamp.version < task.version:
                continue
            if all(show(value) == show(task.settings.get(name)) for name, value in stamp.settings.items()):
                stamp.outdated = fault_of(stamp.version)
                stamp.version = stamp.version if stamp.outdated else task.version
                stamp.settings = task.settings if task.stage == "normalize" else stamp.settings

    for name in run.settings.all_sets:
        with suppress(NotReady):
            stage = run.stage("normalize", (name,))
            judge(next(stage.plan()).tasks, partial(_fault_of_text, stage, name))
            phonemes = PhonemePlan(tokens := run.stage(stages.TOKENS, (name,)))
            if join := old.get(("tokens", tokens.join_name(name))):
                judge((shards := phonemes.shards(name)).tasks, cache(partial(_fault_of_phonemes, tokens, name)))
                today = phonemes.join(shards).inputs
                join.inputs = {key: today[key] for key in today.keys() & {"stated_language"}} | join.inputs
    tokens = run.stage(stages.TOKENS, run.settings.all_sets)
    vocabularies = VocabularyPlan(tokens, sets_with_text(tokens, run.settings.train_sets))
    judge([vocabularies.bpe(tokens.bpe_folder())], partial(_fault_of_pieces, tokens.bpe_folder()))


_FIRST = 1  # the version that took all text for English, and cut some phones in two


_WITH_GENDERS = ("fr", "es", "it", "pt", "de", "ru")


def _fault_of_text(stage: Stage, set_name: str, version: int) -> str:
    default = default_language(stage.settings)
    normalizer_of = cache(lambda own: normalizer(stage.settings.text_rules, language_or_unknown(own, default)))
    is_right = _is_english_if_so_taken(stage, set_name) and all(
        normalizer_of(each.language)((each.custom or {}).get("original_text") or each.text or "") == each.text
        for each in _with_text(stage, set_name)
    )
    if is_right:
        return ""
    languages = "numbers and case now follow each utterance's language, " if version == _FIRST else ""
    return f"{languages}numbers now agree with their nouns, and tags stay whole"


def _fault_of_phonemes(stage: Stage, set_name: str, version: int) -> str:
    if version == _FIRST and not _were_whole_phones(stage, set_name):
        return "tokens are now whole phones, in each text's language"
    join, default = stage.stamps.find("tokens", f"{stage.key(set_name)}/manifest"), default_language(stage.settings)
    codes = {each.code for each in profile_of(stage, [set_name]).spoken(default)}
    if not join or any(has_stray_digit(symbol, codes) for symbol in join.facts["symbols"]):
        return "some of its phones had a digit"
    for each in _with_text(stage, set_name):
        if not is_stated(each.language) and other_language_of(each.spoken_text or "", default):
            return f"{each.id} looks like another language"
        if _was_misread(each.spoken_text or "", language_or_unknown(each.language, default)):
            return f"tags, numerals and particles are now read as people say them, as in {each.id}"
    return ""


def _was_misread(text: str, language: Language) -> bool:
    if TAG.search(text) or (language.code == CHINESE.code and particle_readings(simplified(text))):
        return True
    if language.code in _WITH_GENDERS and re.search(r"\d\s\w", text):
        return True
    try:
        return spell_for_phonemes(without_digits := re.sub(r"\d", "", text), language) != without_digits
    except Unreadable:
        return True


def _were_whole_phones(stage: Stage, set_name: str) -> bool:
    """Judged by the symbols where they tell, as they do in any set of some size."""
    join, default = stage.stamps.find("tokens", f"{stage.key(set_name)}/manifest"), default_language(stage.settings)
    if not join:
        return False
    symbols = join.facts["symbols"]
    if stage.settings.text_extractor != "espeak":
        is_unread = any(
            s.isdigit() or unicodedata.category(s[0]) in ("Sc", "Lo") or foreign_words(s, ENGLISH) for s in symbols
        )
        profile = profile_of(stage, [set_name])
        is_chinese = {each.code for each in profile.spoken(default)} == {CHINESE.code}
        return is_chinese and not is_unread and not is_traditional("".join(profile.alphabet))
    voice = language_named(join.settings["language"])
    if voice.code != "en" or any(unicodedata.category(symbol[0]) == "Mn" or symbol in ("ʲ", "-") for symbol in symbols):
        return False
    return _is_english_if_so_taken(stage, set_name) and all(
        language_or_unknown(each.language, default) == voice
        and not _was_misread(text := each.spoken_text or "", voice)
        and spell_for_phonemes(text, voice) == text
        and not foreign_words(text, voice)
        for each in _with_text(stage, set_name)
    )


def _fault_of_pieces(folder: Path, version: int) -> str:
    """The first version's BPE models put text through NFKC, and took a half-space for a space."""
    words = folder / "words.txt"
    text = words.read_text(encoding="utf-8", errors="replace") if words.is_file() else ""
    is_plain = unicodedata.is_normalized("NFKC", text) and all(unicodedata.category(each) != "Cf" for each in set(text))
    if version == _FIRST and not is_plain:
        return "its pieces did not give back the text"
    return "<unk> was spelt letter by letter" if len(UNKNOWN_TAG.findall(text)) > 1 else ""  # every table has <UNK>


def _with_text(stage: Stage, set_name: str) -> Iterator[Supervision]:
    path = NORMALIZED(stage.work, set_name)
    return (each for each in (jsonl.read(path, Supervision) if path.is_file() else ()) if each.text)


def _is_english_if_so_taken(stage: Stage, set_name: str) -> bool:
    check = EnglishCheck()
    for each in _with_text(stage, set_name) if takes_english_for_granted(stage.settings) else ():
        if not is_stated(each.language):
            check.add(each.text or "")
    return not check.other_language()
