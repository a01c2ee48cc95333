"""The settings in force: defaults, then the recipe, the work directory, --config and the command line."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from khumbu import paths
from khumbu.errors import UserError, did_you_mean
from khumbu.settings import values
from khumbu.settings.files import read_settings_file, write_settings_file
from khumbu.settings.schema import OPTIONS, RECIPE_KEYS, Option, Recipe, RunOptions, Settings

_REMEMBERED = {name: option for name, option in OPTIONS.items() if option.owner is Settings}


@dataclass
class Configuration:
    recipe: Recipe
    settings: Settings
    options: RunOptions
    work_dir: Path
    chosen: dict[str, Any]  # what this run adds to the remembered settings
    stated: frozenset[str]  # the names of all that are not left at their defaults
    remembered: dict[str, Any]  # before this run

    def choose(self, **choices: Any) -> None:
        """Settle a setting that was left on auto."""
        self.chosen |= choices
        self.settings = dataclasses.replace(self.settings, **choices)

    def remember(self) -> None:
        """Store this run's choices. A file that already has them is left as its user wrote it."""
        stored = _remembered(self.work_dir)
        merged = {name: value for name, value in (stored | self.chosen).items() if value is not None}
        if merged != stored:
            write_settings_file(paths.settings_file(self.work_dir), merged)


def configure(command_line: Mapping[str, Any]) -> Configuration:
    given = dict(command_line)
    if config := given.get("config"):
        given = read_settings_file(config, OPTIONS) | given
    if "codec_model" in given:
        given.setdefault("codec", "encodec")
    if given.get("musan_dir"):
        given.setdefault("musan", True)

    own = next(filter(paths.is_recipe_directory, filter(None, [given.get("work_dir"), paths.site()])), None)
    if paths.IS_INSTALLED and not (own or given.get("work_dir")):
        raise UserError("give --work-dir, or work in a folder that `khumbu init` has laid out.")
    work_dir = (given.get("work_dir") or own or recipe_dir(given.get("recipe", Settings.recipe))).resolve()
    if work_dir.exists() and not work_dir.is_dir():
        raise UserError(f"--work-dir {work_dir} is a file, not a folder.")
    remembered = _remembered(work_dir)
    name = given.get("recipe") or remembered.get("recipe", Settings.recipe)
    conf = read_settings_file(paths.recipe_conf(own or recipe_dir(name)), OPTIONS | RECIPE_KEYS)
    if own and given.get("recipe", name := conf.get("recipe", name)) != name:
        raise UserError(f"{own} belongs to the {name} recipe. Lay out another folder for {given['recipe']}.")
    if remembered.get("recipe", name) != name:
        raise UserError(f"{work_dir} belongs to the {remembered['recipe']} recipe. Give {name} another --work-dir.")

    # `auto` asks for a choice only where none has been made.
    given = {key: value for key, value in given.items() if not (value == "auto" and key in remembered)}
    chosen = {"recipe": name} | _owned_by(Settings, given)
    chosen = _site_folders(conf.get("corpus", ""), work_dir, conf | remembered) | chosen
    in_force = conf | remembered | given | chosen
    return Configuration(
        Recipe(**_owned_by(Recipe, conf)),
        Settings(**_owned_by(Settings, in_force)),
        RunOptions(**_owned_by(RunOptions, in_force)),
        work_dir,
        chosen,
        frozenset(in_force),
        remembered,
    )


def _site_folders(corpus: str, work_dir: Path, stated: Mapping[str, Any]) -> dict[str, Path]:
    """Places that cmd.sh sets for a whole site. A work directory that has downloaded its own keeps to that."""
    variables = {"corpus_dir": f"KHUMBU_{corpus.upper()}_DIR", "musan_dir": "KHUMBU_MUSAN_DIR"}
    if paths.download_dir(work_dir).exists():
        return {}
    return {
        key: values.path(os.environ[name])
        for key, name in variables.items()
        if os.environ.get(name) and key not in stated
    }


def recipe_dir(name: str) -> Path:
    if name not in (recipes := paths.recipe_names()):
        raise UserError(f"there is no recipe {name!r} in {paths.RECIPES}.{did_you_mean(name, recipes)}")
    return paths.RECIPES / name


def _remembered(work_dir: Path) -> dict[str, Any]:
    path = paths.settings_file(work_dir)
    return read_settings_file(path, _REMEMBERED) if path.exists() else {}


def _owned_by(owner: type, given: Mapping[str, Any]) -> dict[str, Any]:
    known: dict[str, Option] = OPTIONS | RECIPE_KEYS
    return {name: value for name, value in given.items() if known[name].owner is owner}
