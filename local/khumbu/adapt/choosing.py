"""Which of a set's cuts are learnt from, which are scored on, and which are labelled."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from khumbu.counts import Amount
from khumbu.digests import rank
from khumbu.engine.job import Job
from khumbu.manifests import Cut
from khumbu.table.columns import ShardFiles, rows_in
from khumbu.table.held_out import identities_in, stretch_of
from khumbu.table.layout import Chosen, CutSource

Selection = dict[str, Chosen]  # by the shards' names
VALIDATION_SECONDS = 900


class Parts(msgspec.Struct):
    """Of one set. In dev and test, a model's text counts as none, so that it is never a reference."""

    with_text: Selection
    without: Selection
    examples: Selection  # those with text that are short enough; of a dev set, a sample
    identity: str  # of the examples' audio and text, whatever their names
    is_in_capitals: bool


def amount_of(selection: Selection) -> Amount:
    return sum((each.originals for each in selection.values()), Amount())


def _shards(job: Job) -> Iterator[tuple[str, list[Cut], set[str]]]:
    """Each one's name, its cuts, and the ids of those that are selected."""
    for name, source in job.param("sources", dict[str, CutSource]).items():
        yield name, source.all_originals(job.work.root), {cut.id for cut in source.read(job.work.root)}


def _select(job: Job, holds: Callable[[Cut], object]) -> Selection:
    return {
        name: Chosen.of(cuts, [cut.id in selected and bool(holds(cut)) for cut in cuts], [])
        for name, cuts, selected in _shards(job)
    }


def choose_cuts(job: Job) -> None:
    is_training, identities = job.settings["is_training"], dict(identities_in(job.work, [job.task.label]))
    found = Counter[str]()

    def has_text(cut: Cut) -> bool:
        return bool(cut.text) and (is_training or not cut.supervisions[0].is_model_labelled)

    with_text = _select(job, has_text)
    share = 1 if is_training else VALIDATION_SECONDS / max(1, amount_of(with_text).seconds)

    def is_an_example(cut: Cut) -> bool:
        own, stretch = cut.supervisions[0], stretch_of(cut, identities)
        if not has_text(cut) or own.duration > job.settings["longest"] or rank(str(stretch)) > share * 2**64:
            return False
        # The file of changed audio is named after its samples.
        changed = "" if cut.recording.id in identities else Path(cut.recording.sources[0].source).name
        found["identity"] += rank(f"{stretch} {changed} {own.spoken_text} {own.language}")
        found["capitals"] += 1 if str(own.text).isupper() else -1
        return True

    without, examples = _select(job, lambda cut: not cut.text), _select(job, is_an_example)
    job.facts = msgspec.to_builtins(
        Parts(with_text, without, examples, f"{found['identity']:x}", found["capitals"] > 0)
    )


def choose_labels(job: Job) -> None:
    """Adds the more confident half of the labels to the examples."""
    files, examples = job.param("labels", list[ShardFiles]), job.param("examples", Selection)

    def labelled() -> Iterator[tuple[str, list[Cut], list[float]]]:
        for (name, cuts, selected), own in zip(_shards(job), files, strict=True):
            rows = rows_in(job.work.root, own)
            usable = {c.id for c in cuts if c.id in selected and not c.text and c.duration <= job.settings["longest"]}
            yield name, cuts, [rows[cut.id].value if cut.id in usable and rows[cut.id].tokens else 0 for cut in cuts]

    least = statistics.median([each for _, _, own in labelled() for each in own if each] or [1])
    job.facts["chosen"] = {
        name: Chosen.of(
            cuts, [each >= least or bool(int(examples[name].bits, 16) >> at & 1) for at, each in enumerate(own)], []
        )
        for name, cuts, own in labelled()
    }
