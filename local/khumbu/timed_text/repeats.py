"""Captions that show the same words in several cues."""

import itertools
import re

from khumbu.timed_text.cues import Cue
from khumbu.timed_text.markup import MARKUP, VOICE, shown_lines

_MOST_LINES, _LONGEST_GAP, _LONGEST_PAUSE, _SHORTEST_WORD = 3, 0.5, 5, 0.2


def once_each(cues: list[Cue]) -> list[Cue]:
    return _unrolled(cues) or [cue for run in _runs(cues) for cue in _joined(run)]


def _unrolled(cues: list[Cue]) -> list[Cue] | None:
    """In rolling captions, a cue starts with the lines that the one before it ended with. None for other captions."""
    plain, repeats = [shown_lines(cue.text) for cue in cues], [0] * len(cues)
    for at, (before, now) in enumerate(itertools.pairwise(plain), 1):
        if not re.search(r"<[\d:.]+>", cues[at].text.partition("\n")[0]):  # only a new line has its words' times
            counts = range(min(_MOST_LINES, max(1, len(now) - 1)), 0, -1)
            repeats[at] = next((count for count in counts if now[:count] == before[-count:]), 0)
    new = [lines[count:] for lines, count in zip(plain, repeats, strict=True)]
    if 2 * sum(map(bool, repeats)) < len(cues) or not any(itertools.compress(new, repeats)):
        return None
    rolled = zip(cues, repeats, new, strict=True)
    return [cue._replace(text="\n".join(lines)) if count else cue for cue, count, lines in rolled if lines]


def _marks_a_word(cue: Cue) -> bool:
    return sum(bool(part.strip()) for part in MARKUP.split(cue.text)) > 1


def _runs(cues: list[Cue]) -> list[list[Cue]]:
    """A sentence may be shown again for each of its words, with that word marked or with that word added."""
    texts = [(cue.speaker, VOICE.findall(cue.text), " ".join(shown_lines(cue.text))) for cue in cues]
    grows = [False, *(after[2].startswith(f"{before[2]} ") for before, after in itertools.pairwise(texts))]
    is_growing, runs, seen = 2 * sum(grows) >= len(cues) > 2, list[list[Cue]](), set[str]()
    for at, cue in enumerate(cues):
        is_again = bool(at) and (texts[at] == texts[at - 1] or (is_growing and grows[at]))
        if is_again and _marks_a_word(cue):  # when a mark comes back to its word, the sentence is said again
            is_new = cue.text not in seen or cue.text == cues[at - 1].text
            is_again = is_new and cue.start - (cues[at - 1].end or 0) < _LONGEST_PAUSE
        elif is_again:
            is_again = cue.start - (cues[at - 1].end or 0) < _LONGEST_GAP
        if not is_again:
            runs.append([])
            seen.clear()
        runs[-1].append(cue)
        seen.add(cue.text)
    return runs


def _joined(run: list[Cue]) -> list[Cue]:
    """Cues that are alike and long enough for all their words are a real repetition."""
    first, last, count = run[0], run[-1], len(" ".join(shown_lines(run[-1].text)).split())
    is_marked = len({cue.text for cue in run}) > 1 and any(map(_marks_a_word, run))
    is_brief = count > 1 and min((cue.end or 0) - cue.start for cue in run) < _SHORTEST_WORD * count
    if is_marked or is_brief or shown_lines(first.text) != shown_lines(last.text):
        return [first._replace(end=max(cue.end or 0 for cue in run), text=last.text)]
    return run
