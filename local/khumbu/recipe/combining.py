"""Starting a run of --recipe combined: its parts, and the settings that it takes from them."""

import dataclasses
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from khumbu import stages
from khumbu.corpora.combined import CombinedCorpus
from khumbu.engine.run import Run
from khumbu.engine.stamps import NotReady
from khumbu.errors import UserError
from khumbu.models.folder import short_name
from khumbu.recipe.configuring import configure
from khumbu.table.table import table_stages
from khumbu.teachers.choice import as_one_value, teachers_of

# From the first part that has run each stage, unless the user states them.
_TAKEN = {
    "fbank": "num_mel_bins storage_type context_window context_direction",
    "codec": "codec codec_model codec_engine bandwidth codec_codebooks",
    "codebooks": "teacher teacher_precision embedding_layer num_codebooks copy_indexes",
}


def take_parts(run: Run, start: Callable[[dict[str, Any]], Run]) -> None:
    settings = run.settings
    if run.recipe.corpus is not CombinedCorpus:
        if settings.parts or settings.weights:
            raise UserError("--parts and --weights belong to --recipe combined.")
        return
    if not settings.parts or settings.corpus_dir:
        raise UserError('the combined recipe takes --parts "WORK_DIR WORK_DIR", and no --corpus-dir.')
    folders = [Path(word).resolve() for word in shlex.split(settings.parts)]
    if settings.weights and len(settings.weights) != len(folders):
        raise UserError(f"--weights needs a number for each of the {len(folders)} parts.")
    earlier = [Path(word).resolve() for word in shlex.split(run.configuration.remembered.get("parts") or "")]
    pairs = zip(earlier, folders, strict=False)
    are_the_same = all(old == new or (old.name == new.name and not old.exists()) for old, new in pairs)
    if settings.weights and "weights" not in run.configuration.chosen and not are_the_same:
        raise UserError('the remembered --weights are for other --parts. Give them again, or give --weights "".')
    for folder in folders:
        if folders.count(folder) > 1 or not (folder / "settings.yaml").is_file():
            raise UserError(
                f"--parts: {folder} is {'named twice' if folders.count(folder) > 1 else 'no work directory'}. "
                "If a part has moved, give run.sh its new place in --parts."
            )
        if configure({"work_dir": folder}).recipe.corpus is CombinedCorpus:
            raise UserError(f"--parts: {folder} is itself combined. Name its parts instead.")
        run.parts[_name_for(folder, run.parts)] = start({"work_dir": folder, "status": True})
    _take_settings(run)


def _name_for(folder: Path, taken: dict[str, Run]) -> str:
    """The folder's, with those above it if an earlier part has that."""
    names = (re.sub(r"\W+", "_", " ".join(folder.parts[-depth:])).strip("_") for depth in range(1, len(folder.parts)))
    return next((name for name in names if name and name not in taken), f"part{len(taken) + 1}")


def _take_settings(run: Run) -> None:
    values, numbers, configuration = dict[str, Any](), list(run.recipe.default_stages), run.configuration
    for name, options in _TAKEN.items():
        own = table_stages(part.stage(name) for part in run.parts.values())
        if done := [each for each in own if any(map(each.has_results, each.sets))]:
            values |= {option: getattr(done[0].run.settings, option) for option in options.split()}
            numbers += [done[0].info.number or 0] if len(done) == len(run.parts) else []
        if done and name == "codebooks" and not done[0].settings.codebook_indexes:
            in_force = values | {key: getattr(run.settings, key) for key in values.keys() & configuration.stated}
            values["quantizer"] = _quantizers_of(done[0].earlier(stages.CODEBOOKS), in_force)
    values["perturb_speed"] = any(part.settings.perturb_speed for part in run.parts.values())
    configuration.settings = run.settings.replace(**{n: v for n, v in values.items() if n not in configuration.stated})
    run.recipe = configuration.recipe = dataclasses.replace(run.recipe, default_stages=tuple(numbers))
    if len({part.settings.text_rules for part in run.parts.values()}) > 1 and "text_rules" not in configuration.stated:
        configuration.notices.append("the parts have different --text-rules; rules given here apply to all of them")


def _quantizers_of(part: Any, wanted: dict[str, Any]) -> str | None:
    """If it has one for each teacher and layer that is wanted."""
    own = {(each.teacher_name, each.settings.embedding_layer): each.source for each in part.each_teacher()}
    teachers = [(short_name(name), layer) for name, layer in teachers_of(wanted["teacher"], wanted["embedding_layer"])]
    if own.keys() >= set(teachers) and wanted["num_codebooks"] == part.settings.num_codebooks:
        with suppress(NotReady):  # which stage 9 explains
            return as_one_value([str(own[each].quantizer().path) for each in teachers])
    return None
