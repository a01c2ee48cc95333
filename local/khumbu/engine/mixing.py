"""A folder that a trainer reads never mixes settings, such as 80 mel bins and 40, nor sets that may share audio.

That could come of a run on only some sets, or of one that fails half-way. The earlier files are then removed. Their
stamps and shards stay, so the next run on those sets writes them again.
"""

from collections.abc import Iterator
from contextlib import suppress

from khumbu.engine.cleanup import keep_edits
from khumbu.engine.lease import remove
from khumbu.engine.stage import Stage
from khumbu.engine.stamps import Stamp
from khumbu.engine.work_dir import place_of
from khumbu.errors import UserError

_NOISE = "musan"  # the one other corpus that a trainer reads beside the work directory's own


def remove_other_forms(stage: Stage, done: set[str], run: str) -> Iterator[str]:
    """`done` names the tasks that are known to be up to date. Gives lines for the user."""
    stamps, name = stage.stamps, stage.info.name
    stamps.forget()
    found = {each: stamp for each in stamps.names(name, shards=False) if (stamp := stamps.find(name, each))}
    places = {place for stamp in found.values() if stamp.run == run for place in _places(stamp)}
    for each, stamp in found.items():
        if each in done or stamp.run == run or not _places(stamp) & places or not _differs(stage, each, stamp):
            continue
        yield from keep_edits(stage.work, stamp)
        if files := [file for file in stamp.outputs if place_of(file) in places and (stage.work.root / file).exists()]:
            more = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
            yield f"removed {files[0]}{more}, which no longer went with the rest of the folder"
        for file in files:
            remove(stage.work.root / file)


def _places(stamp: Stamp) -> set[str | None]:
    return {place_of(file) for file in stamp.outputs if file.startswith("data/")} - {None}


def _differs(stage: Stage, name: str, stamp: Stamp) -> bool:
    form, prefix = stage.form, stamp.form.get("prefix", stage.work.prefix)
    if prefix != stage.work.prefix:
        own = stage.run.recipe.stages[stage.info.name].alike
        return prefix == _NOISE and any(stamp.form.get(option) != form[option] for option in own)
    sets = [each for each in stage.settings.all_sets if f"/{stage.key(each)}/" in f"/{name}/"]
    others = {f"set {stage.key(each)}" for each in stage.settings.all_sets if sets and each not in sets}
    is_alike = all(value == form.get(key, value) for key, value in stamp.form.items() if key not in others)
    if not sets or (stamp.form and is_alike):
        return not is_alike
    # A setting may have changed without changing this set's results, and earlier releases noted no form.
    stage.run.forget()
    with suppress(UserError):
        return not stage.earlier(stage.info.name, sets).is_current()
    return True
