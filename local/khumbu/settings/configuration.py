"""A recipe, and the settings in force for one run of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from khumbu.settings.common import RunOptions, Settings
from khumbu.settings.files import Remembered
from khumbu.settings.option import Option


@dataclass(frozen=True)
class Recipe:
    name: str
    folders: list[Path]  # its own, after that of the one that it builds on
    stages: dict[str, Any]  # their classes by name, in the order in which they run
    options: dict[str, Option]  # all that a work directory may remember
    own_options: frozenset[str]  # those that the recipe's own files declare
    corpus: Any  # the reader's class
    default_stages: tuple[int | str, ...] = ()
    self_sufficient: bool = False
    models: dict[str, Any] = field(default_factory=dict)  # its own codecs and teachers
    declared: dict[str, Any] = field(default_factory=dict)  # its stages, with those that no setting asks for


@dataclass
class Configuration:
    recipe: Recipe
    settings: Settings
    options: RunOptions
    work_dir: Path
    chosen: dict[str, Any]  # what this run adds to the remembered settings
    stated: frozenset[str]  # the names of all that are not left at their defaults
    remembered: dict[str, Any]  # before this run
    notices: list[str] = field(default_factory=list)
    of_the_recipe: dict[str, Any] = field(default_factory=dict)

    @property
    def changed(self) -> set[str]:
        """The settings that the user or `auto` has given another value than the recipe's."""
        stated = (self.remembered | self.chosen).items()
        return {
            name for name, value in stated if value != self.of_the_recipe.get(name, self.recipe.options[name].default)
        }

    def choose(self, **choices: Any) -> None:
        """Settle a setting that was left on auto."""
        self.chosen |= choices
        self.settings = self.settings.replace(**choices)

    def remember(self) -> None:
        Remembered(self.work_dir, self.recipe.options).add(self.chosen, self.recipe.own_options)
