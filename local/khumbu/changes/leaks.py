"""Finding the training cuts that a change has brought to share audio or a speaker with dev or test."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from khumbu.changes.cuts import ChangedSet
from khumbu.corpora.steps.overlaps import Overlap, overlaps_in
from khumbu.engine.job import Job
from khumbu.files import OVERLAPS
from khumbu.manifests import Cut
from khumbu.table.held_out import identities_in

Pairs = Callable[[ChangedSet], Iterator[tuple[Cut, Cut]]]  # each cut as it was, and as it is now
Check = Callable[[Cut, Cut], str | None]  # why a training cut is dropped, if it is
_Span = tuple[float, float]
_UNNAMED = {None, "", "N/A"}


def _added(old: Cut, new: Cut) -> list[_Span]:
    spans = (
        (new.start, min(old.start, new.start + new.duration)),
        (max(old.start + old.duration, new.start), new.start + new.duration),
    )
    return [(start, end) for start, end in spans if end > start]


def _meet(these: Iterable[_Span], those: Iterable[_Span]) -> bool:
    return any(min(b, d) - max(a, c) > 0.001 for (a, b), (c, d) in itertools.product(these, those))


def shared_audio_check(job: Job, own: ChangedSet, held_out: list[ChangedSet], pairs: Pairs) -> Check:
    """Only audio that a span has gained counts, since stage 1 has judged the rest."""
    whole, gained, heard = defaultdict[str, list[_Span]](list), defaultdict[str, list[_Span]](list), set[str]()

    def copies_in(name: str) -> dict[str, list[Overlap]]:
        return overlaps_in(job.work, name) if OVERLAPS(job.work).exists() else {}

    for each in held_out:
        identities, copies = dict(identities_in(job.work, [each.name])), copies_in(each.name)
        for old, new in pairs(each):
            identity = identities.get(new.recording.id, "")
            whole[identity].append((new.start, new.start + new.duration))
            gained[identity] += (added := _added(old, new))
            heard.update(copy.other for copy in copies.get(new.recording.id, ()) if _meet(added, [copy[:2]]))
    identities, copies = dict(identities_in(job.work, [own.name])), copies_in(own.name)

    def check(old: Cut, new: Cut) -> str | None:
        identity = identities.get(new.recording.id, "changed audio, which no other cut has")
        theirs = [*whole.get(identity, ()), *(copy[:2] for copy in copies.get(new.recording.id, ()))]
        is_heard = new.id in heard or _meet([(new.start, new.start + new.duration)], gained.get(identity, ()))
        return "cuts that now share audio with dev or test" if is_heard or _meet(_added(old, new), theirs) else None

    return check


def shared_speaker_check(job: Job, own: ChangedSet, held_out: list[ChangedSet], pairs: Pairs) -> Check:
    """A speaker is held out unless training had them before, or unless that would take most of the training set."""
    former = defaultdict[str | None, set[str | None]](set)
    for old, new in itertools.chain.from_iterable(map(pairs, held_out)):
        former[new.supervisions[0].speaker].add(old.supervisions[0].speaker)
    trained, seconds = set[str | None](), defaultdict[str | None, float](float)
    for old, new in pairs(own):
        trained.add(old.supervisions[0].speaker)
        seconds[new.supervisions[0].speaker] += new.duration
    held = {name for name, earlier in former.items() if not (earlier & trained) - _UNNAMED} - _UNNAMED
    if 2 * sum(seconds[name] for name in held) > sum(seconds.values()):
        held, job.facts["shares_speakers"] = set(), True
    return lambda old, new: (
        "cuts whose speaker is now one of dev or test" if new.supervisions[0].speaker in held else None
    )
