"""Stage 2's work on a set."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec

from khumbu.counts import Amount
from khumbu.engine.accounts import Accounts
from khumbu.engine.job import Job
from khumbu.engine.sections import Section, run_in_sections
from khumbu.files import NORMALIZED, SUPERVISIONS
from khumbu.manifests import Supervision
from khumbu.storage import jsonl
from khumbu.text.casing import has_own_case
from khumbu.text.identify import EnglishCheck, not_english, other_language_of
from khumbu.text.languages import ENGLISH, is_stated, language_named, language_or_unknown
from khumbu.text.normalize import LANGUAGE_RULES, SPELLING_RULES, normalizer
from khumbu.text.numbers import unspelt_tokens
from khumbu.text.profile import PROFILE, TextProfile, language_in
from khumbu.text.tags import GARBAGE_TAG, PUNCTUATION_TAG

Drop = Callable[[float, str], None]  # takes the seconds, and why
_UNSPELT_LISTED, _UNSPELT_OF_A_SECTION, _UNSPELT_REMEMBERED, _TOKEN_LENGTH = 30, 300, 100_000, 40


def normalize_set(job: Job) -> None:
    run_in_sections(job, _normalize, _finish)


def _normalize(job: Job) -> dict[str, object]:
    name, rules = job.param("set", str), job.settings["text_rules"]
    profile, unspelt, english = TextProfile(), Counter[str](), EnglishCheck()
    checks_english = job.param("assumes_english", bool) and not LANGUAGE_RULES.isdisjoint(rules)
    with (
        Accounts(job, name, job.param("taken", Amount)) as accounts,
        jsonl.Writer(job.output(NORMALIZED(job.work, name))) as writer,
    ):
        normalized = normalizing(job.settings, accounts)
        for batch in jsonl.read_batches(SUPERVISIONS(job.work, name), Supervision, job.task.params.get("extent")):
            for each in batch if checks_english else ():
                if each.text and not is_stated(each.language):
                    english.add(each.text)
            if checks_english and "numbers" in rules:
                batch = [each for each in batch if not _has_foreign_numbers(each, accounts)]
            kept = normalized(batch, accounts.drop)
            accounts.counts.kept.add_all([supervision.duration for supervision in kept])
            writer.write_all(kept)
            profile.add(kept)
            if "numbers" in rules:
                unspelt = _count_unspelt(kept, unspelt, accounts)
            job.advance(sum([supervision.duration for supervision in batch]))
        if job.section_outputs is None:  # before the rejects, of which it may be the cause
            _require_english(job, english)
    return {PROFILE: profile.as_fact(), "english": english, "unspelt": unspelt.most_common(_UNSPELT_OF_A_SECTION)}


def _finish(job: Job, sections: list[Section]) -> None:
    facts = [each.facts for each in sections]
    _require_english(job, sum((msgspec.convert(each["english"], EnglishCheck) for each in facts), EnglishCheck()))
    profile = sum((msgspec.convert(each[PROFILE], TextProfile) for each in facts), TextProfile())
    job.facts |= {PROFILE: profile.as_fact(), "has_text": bool(profile.length)}
    if unspelt := sum((Counter(dict(each["unspelt"])) for each in facts), Counter[str]()):
        job.facts["unspelt"] = unspelt.most_common(_UNSPELT_LISTED)


def _require_english(job: Job, check: EnglishCheck) -> None:
    other = check.other_language()
    if other and (has_own_case(other[0].code) or SPELLING_RULES.intersection(job.settings["text_rules"])):
        raise not_english(job.param("set", str), *other)


def _has_foreign_numbers(supervision: Supervision, accounts: Accounts) -> bool:
    """Rejects one whose numbers would be spelt in English, though its words are evidently not."""
    text = supervision.text or ""
    if is_stated(supervision.language) or not any(map(str.isdigit, text)):
        return False
    if other := other_language_of(text, ENGLISH):
        why = f"no language is stated for its text, which looks like {language_named(other).name} and has numbers"
        accounts.reject(supervision.id, supervision.duration, f"{why}; give a `language` column, or --language en")
    return bool(other)


def _count_unspelt(batch: list[Supervision], earlier: Counter[str], accounts: Accounts) -> Counter[str]:
    if tokens := [token[:_TOKEN_LENGTH] for each in batch for token in unspelt_tokens(each.text or "")]:
        accounts.note("tokens with digits that could not be spelt", len(tokens))
        earlier.update(tokens)
    return (
        Counter(dict(earlier.most_common(_UNSPELT_REMEMBERED // 2))) if len(earlier) > _UNSPELT_REMEMBERED else earlier
    )


def normalizing(settings: dict[str, Any], accounts: Accounts) -> Callable[[list[Supervision], Drop], list[Supervision]]:
    """Gives a function that changes supervisions in place, and returns those that it has not dropped."""
    # Tags come first, and are counted as they go.
    others = [rule for rule in settings["text_rules"] if rule != "gigaspeech"]
    normalizer_of = cache(lambda own: normalizer(others, language_or_unknown(own, language_in(settings))))
    return partial(_normalized, normalizer_of, "gigaspeech" in settings["text_rules"], accounts)


def _normalized(
    normalizer_of: Callable[[str | None], Callable[[str], str]],
    has_tags: bool,
    accounts: Accounts,
    batch: list[Supervision],
    drop: Drop,
) -> list[Supervision]:
    kept, all_tags = [], 0
    for supervision in batch:
        if (text := (original := supervision.text)) is not None:
            if has_tags and "<" in text:
                text, tags = PUNCTUATION_TAG.subn(" ", text)
                if "<" in text and GARBAGE_TAG.search(text):
                    drop(supervision.duration, "garbage tags")
                    continue
                all_tags += tags
            normalize = normalizer_of(supervision.language)
            if not (text := normalize(text)):
                drop(supervision.duration, "no text is left")
                continue
            if text != original:
                supervision.text, supervision.custom = text, {**(supervision.custom or {}), "original_text": original}
            if supervision.custom and isinstance(spoken := supervision.custom.get("normalized_text"), str):
                supervision.custom["normalized_text"] = normalize(spoken)
        kept.append(supervision)
    if all_tags:
        accounts.note("punctuation tags stripped", all_tags)
    return kept
