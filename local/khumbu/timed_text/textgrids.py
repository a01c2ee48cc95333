"""Praat's TextGrids, and which of their tiers hold speech."""

import bisect
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from khumbu.timed_text.annotations import SILENCE
from khumbu.timed_text.cues import Cue, Faulty
from khumbu.timed_text.spoken import SOUND, Words, are_single_words, as_utterances, mostly

# In both of its text forms, Praat reads the strings and the free-standing numbers, and takes all else for comments.
_TOKEN = re.compile(r'"((?:[^"]++|"")*+)"|!.*|([-+]?\d[^\s!]*)|[^\s="]+')
_OTHER_KINDS = re.compile(
    r"(?<![a-z])(phon(e|eme|emic|etic)?|mau|kan|syll?(able)?|tone|comment|note|translation|gloss|noise|event|pos|silence"
    r"|gesture)s?(?![a-z])|^(ft|ge|mb|ps|ref|gls|nt)\w?@"
)
_ALSO_PEOPLE = ("Tone", "Mau", "Kan")
_A_PERSON = re.compile(r"(?!.*(?i:label|type|tier|misc))[A-Z][\w .'-]*|(?i:s(p|pk|peaker)?[ _-]?(\d+|\b[a-z]))")
_KINDS = r"(words?|ort(?:-mau|ho\w*)?|trn|tx|utt(?:erance)?s?|sentences?|phrases?|text|transcri\w*|speech)"
_KIND = re.compile(rf"(?:^|[ _@-]+){_KINDS}$|^{_KINDS}@", re.I)  # the second as ELAN has it
_BACKCHANNEL = re.compile(
    r"(m+-?h*m+|uh-?huh|[oa]h|ye(ah|s|p)|no|ja|oui|ok(ay)?|right|really|wow|sure|exactly)\W*", re.I
)


class _Tier(NamedTuple):
    name: str
    cues: list[Cue]

    def over(self, cue: Cue) -> Cue | None:
        """The interval that holds the middle of another tier's."""
        middle = (cue.start + (cue.end or 0)) / 2
        at = bisect.bisect_right(self.cues, middle, key=lambda each: each.start)
        return self.cues[at - 1] if at and middle <= (self.cues[at - 1].end or 0) else None

    @property
    def letters(self) -> float:
        return sum(len(cue.text) for cue in self.cues) / len(self.cues)


def _number(word: str) -> float:
    """Praat also takes fractions, percentages and hexadecimal numbers, and ignores a unit."""
    top, _, bottom = word.partition("/")
    found = re.match(r"[-+]?0x[\da-f]{1,20}\.?[\da-f]*(p[-+]?\d\d?)?|[-+]?\d{1,20}\.?\d*(e[-+]?\d\d?)?", top, re.I)
    value = (float.fromhex if "x" in found[0].lower() else float)(found[0]) if found else 0.0
    return value / (100 if top.endswith("%") else 1) / (_number(bottom[:30]) or 1 if bottom else 1)


def _tiers(text: str, words: Words) -> Iterator[_Tier]:
    line, at, found = 1, 0, _TOKEN.finditer(text)

    def take(group: int) -> str:
        nonlocal line, at
        token = next((each for each in found if each.lastindex), None)
        line, at = line + text.count("\n", at, end := token.start() if token else len(text)), end
        if not token or token[group] is None:
            raise Faulty(
                line,
                f"this is not a TextGrid in Praat's text form, which has a {'text' if group == 1 else 'number'} here",
            )
        return token[group].replace('""', '"').strip()

    *_, count = take(1), take(1), take(2), take(2), "0" if "<absent>" in text[:200] else take(2)
    for _ in range(int(_number(count))):
        has_ends, name, _, _, size = take(1) == "IntervalTier", take(1), take(2), take(2), take(2)
        speaker = _KIND.sub("", name) or None
        cues = [
            Cue(_number(take(2)), _number(take(2)) if has_ends else None, take(1), line, speaker)
            for _ in range(int(_number(size)))
        ]
        cues = [cue for cue in cues if not SILENCE.fullmatch(cue.text)]
        is_a_person = name in _ALSO_PEOPLE and any(
            cue.text.count(" ") and re.search("[a-z]{3}", cue.text) for cue in cues
        )
        if has_ends and (_KIND.search(name) or is_a_person or not _OTHER_KINDS.search(name.lower())):
            yield _Tier(name, words.spoken(cues, has_tags=True))
        else:
            _omit(_Tier(name, cues), words)
    if any(each[1] for each in found):
        raise Faulty(line, "the file goes on, though its counts of tiers and intervals end here")


def _omit(tier: _Tier, words: Words) -> None:
    said = " ".join(cue.text for cue in tier.cues)
    words.omit(
        tier.cues[0].line if said else 0, "tiers of phones, notes or other labels", said and f"{tier.name}: {said}"
    )


def _has_words_of(tier: _Tier, host: _Tier) -> bool:
    def holds(over: Cue | None, word: str) -> bool:
        pattern = rf"(?<![a-z]){re.escape(word.casefold().strip('.,!?;:'))}(?![a-z])"
        return bool(over and re.search(pattern, over.text.casefold()))

    return mostly([holds(host.over(cue), cue.text) for cue in tier.cues[:50]])


def _labels_others(tier: _Tier, hosts: list[_Tier]) -> bool:
    """Another speaker's turns lie mostly between a speaker's. Labels lie on them, or are a letter or two."""
    overs = [next(filter(None, (host.over(cue) for host in hosts)), None) for cue in tier.cues]
    if _KIND.search(tier.name) and tier.cues[0].speaker not in (None, *(host.cues[0].speaker for host in hosts)):
        return False
    if mostly([bool(_BACKCHANNEL.fullmatch(cue.text)) for cue in tier.cues]):
        return False
    is_prose = mostly([" " in cue.text or cue.text[0] > "\u0e00" for cue in tier.cues])
    if is_prose and mostly(
        [over is not None and over[:2] == cue[:2] for cue, over in zip(tier.cues, overs, strict=True)]
    ):
        if not _KIND.search(hosts[0].name) and len({cue.text for cue in tier.cues}) > 0.7 * len(tier.cues):
            raise Faulty(
                tier.cues[0].line,
                f"the tiers {hosts[0].name!r} and {tier.name!r} have texts on the same audio. "
                "End the name of the one that is spoken with `text`",
            )
        return True
    is_marks = mostly([cue.text.isascii() and len(cue.text) == 1 for cue in tier.cues])
    is_sounds = mostly([bool(SOUND.search(cue.text)) and cue.text.count(" ") < 2 for cue in tier.cues])
    if is_marks or is_sounds or (not is_prose and mostly([over is not None for over in overs])):
        return True
    are_apart = all(b.start - (a.end or 0) > 0.05 for a, b in itertools.pairwise(tier.cues))
    if not is_prose and are_apart and not _A_PERSON.fullmatch(tier.name):
        raise Faulty(
            tier.cues[0].line,
            f"the tier {tier.name!r} has single words, which may be speech or labels. "
            "End its name with `text` or with `notes`",
        )
    return False


def textgrid_cues(text: str, words: Words) -> list[Cue]:
    tiers = sorted((tier for tier in _tiers(text, words) if tier.cues), key=lambda tier: -tier.letters)
    turns: list[_Tier] = []
    for tier in tiers:
        if host := next((host for host in turns if _has_words_of(tier, host)), None):
            timed: dict[Cue | None, list[Cue]] = {}
            for word in tier.cues:
                timed.setdefault(host.over(word), []).append(word)
            words.omit(
                tier.cues[0].line, "words that are in no segment", " ".join(each.text for each in timed.get(None, ()))
            )
            for at, cue in enumerate(host.cues if mostly([" " not in each.text for each in tier.cues]) else ()):
                items = tuple(item for each in as_utterances(timed.get(cue, [])) for item in each.words)
                host.cues[at] = cue._replace(words=items, speaker=cue.speaker or tier.cues[0].speaker)
        else:
            turns.append(tier)
    spoken: list[_Tier] = []
    for tier in sorted(turns, key=lambda tier: not _KIND.search(tier.name)):
        if spoken and _labels_others(tier, spoken):
            _omit(tier, words)
        else:
            is_of_words = "word" in tier.name.lower() or are_single_words(tier.cues)
            spoken.append(_Tier(tier.name, as_utterances(tier.cues)) if is_of_words else tier)
    return [cue for tier in spoken for cue in tier.cues]
