"""What all forms of timed text share: which words are spoken, and whether they fit their times."""

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import partial

from khumbu.storage.text_files import is_damaged
from khumbu.timed_text.cues import Cue, Faulty

# What stands for speech without giving its words.
_UNWORDED = re.compile(
    r"\b(unk|spn|oov|usb|iver|xx+|inaud\w*|unintel\w*|indistinct\w*|unclear|cross.?talk|overlap\w*|foreign|bleep\w*|"
    r"speak(s|ing)|sing(s|ing)|cutoff|exclude|bracketed|hesitation|unverständlich)\b|^[\s?_(]*[?_(][\s?_)]*$",
    re.I,
)
SOUND = re.compile(
    r"\b(music|appla|laugh|chuckl|giggl|cough|sigh(s|ing)?\b|gasp|groan|grunt|sniff|sneez|sob(s|bing)|breath|inhal|exhal|"
    r"cheer(s|ing)|clears|whisper(s|ing)|shouting|screaming|ring(s|ing)\b|noise|silence|pause|smack|lip|click|"
    r"blank_audio|musi[kq]|música|rires|risas|lach(t|en)|музыка|смех|аплод)|笑|音[乐樂楽]|拍手|掌声",
    re.I,
)
# In round brackets, such a phrase may be an aside or a description.
_MAY_DESCRIBE = re.compile(r"^in [A-Z]\w+$|^(\w+ ){0,2}\w{3,}(ing|[^su]s|ly)$")
_BRACKETS = re.compile(
    r"\(\([^()]*\)\)|\[[^\[\]]*\]|\([^()]*\)|\uff08[^\uff08\uff09]*\uff09|\*[^*\n]+\*|<[^\s<>][^<>]*>|\{[^{}]*\}|[♪♫♬][^♪♫♬]*[♪♫♬]*"
)
_BETWEEN_SENTENCES = re.compile(r"(^|[\n.!?…。\uff01\uff1f:\])♪])[\W_]*\Z")
_WORD = re.compile(r"[^\W_]+")
_LACKING = "\ufdd0"  # stands in a text for speech that it lacks; Unicode keeps it free for such uses
_PAUSE_SECONDS, _LONGEST_SECONDS, _SHARED_SECONDS, _MOST_LETTERS_A_SECOND = 0.4, 20, 0.3, 50
UNWORDED = "singing, and marks such as [inaudible] or <unk>"
_UNFIT, _NEXT_TO_UNFIT = "text that cannot fit its time", "segments beside text that cannot fit its time"


def _fits(cue: Cue) -> bool:
    """No one speaks half as fast. A character of Chinese, Japanese or Korean counts as three letters."""
    letters = sum(1 + 2 * (each > "\u3000") for each in cue.text if each.isalnum())
    return cue.end is None or letters <= _MOST_LETTERS_A_SECOND * (cue.end - cue.start)


def bare_letters(text: str) -> str:
    return "".join(_WORD.findall(unicodedata.normalize("NFKC", _BRACKETS.sub("", text)).casefold()))


def _end(cue: Cue) -> float:
    return math.inf if cue.end is None else cue.end


def mostly(answers: list[bool]) -> bool:
    return sum(answers) >= 0.7 * len(answers)


def are_single_words(cues: list[Cue]) -> bool:
    return mostly([" " not in cue.text and _end(cue) - cue.start < 1 for cue in cues])


def as_utterances(words: list[Cue]) -> list[Cue]:
    cues: list[Cue] = []
    for word in sorted(words, key=lambda each: (each.recording, each.channel, each.start)):
        own, last = ((word.text, word.start, round(_end(word) - word.start, 6), None),), cues[-1] if cues else None
        if (
            last
            and (last.recording, last.channel, last.speaker) == (word.recording, word.channel, word.speaker)
            and _LACKING not in last.text + word.text
            and word.start - _end(last) < _PAUSE_SECONDS
            and _end(word) - last.start <= _LONGEST_SECONDS
        ):
            end = max(_end(last), _end(word))
            cues[-1] = last._replace(end=end, text=f"{last.text} {word.text}", words=last.words + own)
        else:
            cues.append(word._replace(words=own))
    return cues


class Words:
    """The account of one file. For aligning, times are only hints, and the aligner tells what is spoken."""

    def __init__(self, for_aligning: bool, drop_unfit: bool = False) -> None:
        self._for_aligning, self._drop_unfit = for_aligning, drop_unfit
        self.are_shown = False  # the times are of captions, which may stay for longer than they are spoken
        self._stated: dict[str, int] = {}  # each word, with a line that has it
        self.omitted: list[tuple[int, str, str]] = []  # a line, why, and the text

    def omit(self, line: int, why: str, text: str) -> None:
        if _WORD.search(text):
            self.omitted.append((line, why, text))

    def spoken(self, cues: list[Cue], has_tags: bool = False) -> list[Cue]:
        """Without what describes sounds. With `has_tags`, the format marks those as <tag> or {tag}."""
        found = [each[0] for cue in cues for each in _BRACKETS.finditer(cue.text)]
        sounds, uses = Counter(each[0] for each in found if SOUND.search(each)), Counter(each[0] for each in found)
        # A file may keep one kind of brackets for sounds, as all keep square ones.
        usual = {"[", "<", *(kind for kind in uses if 2 * sounds[kind] >= uses[kind])}
        result = []
        for cue in cues:
            stated = cue.text if has_tags else f"{cue.speaker or ''} {cue.text}"
            self._stated |= dict.fromkeys(_WORD.findall(stated), cue.line)
            text = _BRACKETS.sub(partial(self._said, line=cue.line, usual=usual, has_tags=has_tags), cue.text)
            text = " ".join(text.replace(_LACKING, " " if self._for_aligning else _LACKING).split())
            if _WORD.search(text) or _LACKING in text or is_damaged(text):
                result.append(cue._replace(text=text))
        return result

    def _said(self, found: re.Match[str], line: int, usual: set[str], has_tags: bool) -> str:
        kind, inside, count = found[0][0], found[0][1:-1], len(_WORD.findall(found[0]))
        before, after = (
            found.string[max(0, found.start() - 20) : found.start()],
            found.string[found.end() : found.end() + 2],
        )
        is_apart = bool(_BETWEEN_SENTENCES.search(before)) and not after.strip()[:1].islower()
        is_phrase = count <= 5 and not inside.endswith(tuple(".!?"))
        if (kind in "♪♫♬" and count) or (_UNWORDED.search(inside) and (kind in usual or count <= 3)):
            self.omit(line, UNWORDED, found[0])
            return f" {_LACKING} "
        if has_tags and inside.lower() in ("uh", "um"):
            return f" {inside} "
        is_tag = kind in "♪♫♬" or (has_tags and kind in "<{[" and " " not in inside)
        is_alone = len(found[0]) == len(found.string) and not inside.endswith(tuple(".!?"))
        is_usual = is_phrase and is_apart and (kind in usual or inside.isupper())
        is_a_sound = SOUND.search(inside) and (count <= 2 or (is_phrase and (kind == "[" or is_apart)))
        if is_tag or is_alone or is_usual or is_a_sound:
            self.omit(line, "descriptions of sounds", found[0])
            return " "
        is_doubtful = (
            kind in "[<" or (kind in usual and count == 1) or (kind == "(" and bool(_MAY_DESCRIBE.match(inside)))
        )
        return found[0] + (_LACKING if is_doubtful else "")

    def segments(self, cues: list[Cue]) -> list[tuple[Cue, str | None]]:
        """Each with why it must be left out, if it must."""
        cues = sorted(cues, key=lambda cue: (cue.recording, cue.channel, cue.start, _end(cue)))
        found: list[tuple[Cue, str | None]] = []
        for _, group in itertools.groupby(cues, lambda cue: (cue.recording, cue.channel)):
            track = list(group)
            found += [(cue, None) for cue in track] if self._for_aligning else self._fitted(track)
        found = [(cue, why) for cue, why in found if cue.text]
        for cue, why in found:
            if why:
                self.omit(cue.line, why, cue.text)
        self._list_the_rest(
            [*(f"{cue.speaker} {cue.text}" for cue, why in found if not why), *(each[2] for each in self.omitted)]
        )
        return found

    def _fitted(self, cues: list[Cue]) -> list[tuple[Cue, str | None]]:
        stacks = itertools.groupby(cues, lambda cue: (cue.start, cue.end, self.are_shown or cue.speaker))
        cues = [_as_one(list(stack)) for _, stack in stacks]
        linger = [a.speaker == b.speaker and b.start < _end(a) <= _end(b) for a, b in itertools.pairwise(cues)]
        if self.are_shown and 2 * sum(linger) > len(linger):  # as on YouTube, each stays while the next is spoken
            cues[:-1] = [a._replace(end=min(_end(a), b.start)) for a, b in itertools.pairwise(cues)]
        whys, latest = dict[int, str](), 0
        for at, cue in enumerate(cues):
            shared = min(_end(cue), _end(cues[latest])) - cue.start
            if at and shared > min(_SHARED_SECONDS, max(0.01, (_end(cue) - cue.start) / 2)):
                whys[at] = whys[latest] = "segments that overlap another's speech"
            latest = at if _end(cue) > _end(cues[latest]) else latest
            if _LACKING in cue.text:
                whys[at] = "segments with singing, unclear speech, or brackets that may not be spoken"
            elif not _fits(cue):
                whys[at] = _UNFIT
                if len(cue.text) > 12 or " " in cue.text:
                    if not (self._drop_unfit or (self.are_shown and cue.start == cue.end)):  # no player shows those
                        raise Faulty(
                            cue.line,
                            f"{cue.text[:60]!r} cannot be said in {_end(cue) - cue.start:.3g} s. Correct its times, "
                            "give --drop-unfit-cues true to leave it out, or let --recipe longform find it",
                        )
                    whys[at - 1], whys[at + 1] = whys.get(at - 1, _NEXT_TO_UNFIT), _NEXT_TO_UNFIT
        return [
            (cue._replace(text=" ".join(cue.text.replace(_LACKING, "").split())), whys.get(at))
            for at, cue in enumerate(cues)
        ]

    def _list_the_rest(self, texts: Iterable[str]) -> None:
        """So no reader can lose a word unseen."""
        for word in self._stated.keys() - set(_WORD.findall(" ".join(texts))):
            self.omit(self._stated[word], "words that are in no segment", word)
        self.omitted.sort()


def _as_one(stack: list[Cue]) -> Cue:
    """Cues with the same times are the lines of one subtitle, or layers of the same text."""
    speaker = stack[0].speaker if len({cue.speaker for cue in stack}) == 1 else None
    return stack[0]._replace(text=" ".join(dict.fromkeys(cue.text for cue in stack)), speaker=speaker)
