"""The settings in force: defaults, then the recipe, the work directory, --config and the command line."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from khumbu import places
from khumbu.code.fingerprint import holds_a_step
from khumbu.codecs.table import codec_of_model
from khumbu.errors import UserError, did_you_mean, nearest
from khumbu.files import DOWNLOADS
from khumbu.recipe.arranging import arranged, asked_for_by
from khumbu.recipe.finding import Catalogue, built_in, catalogue_of
from khumbu.settings import values
from khumbu.settings.command_line import parse_command_line
from khumbu.settings.common import RecipeKeys, RunOptions, Settings
from khumbu.settings.configuration import Configuration, Recipe
from khumbu.settings.files import Remembered, SettingsFile, settings_file
from khumbu.settings.option import Option, options_of
from khumbu.teachers.choice import require_layers_for

PER_RUN, _RECIPE_KEYS = options_of(RunOptions), options_of(RecipeKeys)
# The results that --make names, beside exports, each with the stages that give it.
MADE_BY = {
    "fbank": ("fbank",),
    "codes": ("codec",),
    "phonemes": ("tokens",),
    "indexes": ("codebooks",),
    "student": ("train", "decode"),
}
_RECIPE = {"recipe": options_of(Settings)["recipe"]}
_WHEREABOUTS = _RECIPE | {name: PER_RUN[name] for name in ("work_dir", "config")}


class Location(NamedTuple):
    name: str  # as the work directory remembers it
    folders: list[Path]  # the recipe's, after that of the one that it builds on
    work_dir: Path

    @property
    def catalogue(self) -> Catalogue:
        return catalogue_of(*(folder / "local" for folder in self.folders))


def read_command_line(arguments: Sequence[str]) -> dict[str, Any]:
    """Which options there are depends on the recipe, so those that say where it is are read first."""
    return parse_command_line(arguments, PER_RUN | locate(whereabouts(arguments)).catalogue.options)


def whereabouts(arguments: Sequence[str]) -> dict[str, Any]:
    return parse_command_line(arguments, _WHEREABOUTS, only_known=True)


def locate(command_line: Mapping[str, Any]) -> Location:
    config = command_line.get("config")
    given = (SettingsFile(config).values(_WHEREABOUTS) if config else {}) | dict(command_line)
    name, work_dir = given.get("recipe"), given.get("work_dir")
    if name and places.is_laid_out(Path(name)) and (work_dir or Path(name)).resolve() == Path(name):
        work_dir, name = Path(name), None
    own = next(filter(places.is_laid_out, filter(None, [work_dir, places.site()])), None)
    if places.IS_INSTALLED and not (own or work_dir or os.path.isabs(name or "")):
        raise UserError("give --work-dir, or work in a folder that `khumbu init` has laid out.")
    work_dir = (work_dir or own or recipe_folder(name or _RECIPE["recipe"].default)).resolve()
    if work_dir.exists() and not work_dir.is_dir():
        raise UserError(f"--work-dir {work_dir} is a file, not a folder.")
    earlier = Remembered(work_dir, _RECIPE).values(_RECIPE).get("recipe")
    if own and (stated := _builds_on(own)) and (name or stated) != stated:
        raise UserError(f"{own} belongs to the {stated} recipe. Lay out another folder for {name}.")
    if not (own or name or work_dir.exists()):
        _require_no_mistyping(work_dir)
    name = (own and _builds_on(own)) or name or earlier or _RECIPE["recipe"].default
    if earlier not in (None, name) and not _has_moved(earlier, name):
        raise UserError(f"{work_dir} belongs to the {earlier} recipe. Give {name} another --work-dir.")
    folder = own.resolve() if own else recipe_folder(name)
    conf = SettingsFile(folder / places.CONF, may_be_missing=True)
    is_a_copy = places.is_laid_out(folder) and "corpus" in conf.values(_RECIPE_KEYS)  # as `khumbu init` made it
    base = None if is_a_copy else _builds_on(folder)
    return Location(name, [recipe_folder(base), folder] if base else [folder], work_dir)


def _require_no_mistyping(work_dir: Path) -> None:
    """A new work directory gets the demo unless a recipe is named, and that would run for minutes."""
    others = [path.parent.name for path in work_dir.parent.glob(f"*/{settings_file(work_dir).name}")]
    if name := nearest(work_dir.name, others):
        meant = work_dir.with_name(name)
        if Remembered(meant, _RECIPE).values(_RECIPE).get("recipe") not in (None, _RECIPE["recipe"].default):
            raise UserError(
                f"there is no work directory {work_dir}. Did you mean {meant}? To start a new one, give --recipe."
            )


def recipe_folder(name: str) -> Path:
    if os.path.isabs(name):
        if not (Path(name, places.CONF).is_file() or Path(name, "local").is_dir()):
            raise UserError(f"there is no recipe in {name}: it has no {places.CONF}. --recipe names its folder.")
        return Path(name)
    if name not in (recipes := places.recipe_names()):
        raise UserError(f"there is no recipe {name!r} in {places.RECIPES}.{did_you_mean(name, recipes)}")
    return places.RECIPES / name


def _builds_on(folder: Path) -> str | None:
    return SettingsFile(folder / places.CONF, may_be_missing=True).values(_RECIPE).get("recipe")


def _has_moved(earlier: str, now: str) -> bool:
    is_the_same = not os.path.exists(earlier) or Path(earlier).name == Path(now).name
    return os.path.isabs(earlier) and os.path.isabs(now) and is_the_same


def configure(command_line: Mapping[str, Any]) -> Configuration:
    name, folders, work_dir = location = locate(command_line)
    declared, options, corpora, models = location.catalogue
    given = dict(command_line)
    if config := given.get("config"):
        given = SettingsFile(config).strictly(PER_RUN | options) | given
    if given.get("musan_dir"):
        given.setdefault("musan", True)

    stored, conf, notices = Remembered(work_dir, options), dict[str, Any](), []
    files = [(SettingsFile(folder / places.CONF, True), PER_RUN | options | _RECIPE_KEYS) for folder in folders]
    for file, known in (*files, (stored, options)):
        # The setting of a step that is absent is kept for its return. A mistyped one would give wrong results.
        found = file.strictly(known, file.unknown(known) if given.get("status") else stored.own_options)
        conf |= {} if file is stored else found
        notices += [
            f"{file.path}: no stage has the option {key} now, so it is passed over" for key in file.unknown(known)
        ]
    remembered = stored.values(options)
    require_layers_for(given, remembered)
    if "codec_model" in given:
        given["codec"] = _codec_for(given["codec_model"], given.get("codec"), (conf | remembered).get("codec"))
    keys = RecipeKeys(**_among(_RECIPE_KEYS, conf))
    corpus = _corpus(keys.corpus, corpora)
    for unused in sorted(corpora.keys() - built_in().corpora.keys()) if not corpus.code else ():
        notices.append(f"the reader {unused} is not used; for that, give `corpus: {unused}` in {places.CONF}")
    for path in sorted(path for folder in folders for path in folder.glob("local/*/*.py") if path.is_file()):
        notices += [f"{path} is passed over, since steps must be in local/ itself"] if holds_a_step(path) else []

    # `auto` asks for a choice only where none has been made.
    given = {
        key: value
        for key, value in given.items()
        if not (value == "auto" and key in remembered and key in built_in().options)
    }
    chosen = _site_folders(corpus.prefix, work_dir, conf | remembered) | {"recipe": name} | _among(options, given)
    chosen["recipe"] = name
    in_force = conf | remembered | given | chosen
    settings = Settings(**{each.key: in_force.get(key, each.default) for key, each in options.items()})
    settings = _with_exports_to_make(settings, built_in().options["exports"])
    stages = arranged(declared, settings, work_dir)
    own_options = frozenset(key for key, each in options.items() if each.key not in built_in().options)
    for key in sorted(own_options & {*built_in().options}):
        if key in remembered and key not in stored.own_options:
            raise UserError(
                f"{stored.path} has khumbu's {key}, and the recipe now has an option of that name. Rename it."
            )
        notices.append(f"{options[key].flag} is the recipe's own option; khumbu's is {options[f'khumbu_{key}'].flag}")
    for key in in_force.keys() & {"stage", "stop_stage", "skip_stages"}:
        in_force[key] = _numbered(in_force[key], stages, declared, PER_RUN[key].flag)
    defaults = _numbered(keys.default_stages, stages, declared, "default_stages")
    return Configuration(
        Recipe(
            Path(name).name,
            folders,
            stages,
            options,
            own_options,
            corpus,
            defaults,
            keys.self_sufficient,
            models,
            declared,
        ),
        settings,
        RunOptions(**{key: value for key, value in _among(PER_RUN, in_force).items() if key not in own_options}),
        work_dir,
        chosen,
        frozenset(in_force),
        remembered,
        notices,
        conf,
    )


def _with_exports_to_make(settings: Settings, exports: Option) -> Settings:
    known = exports.parse.item.by_word  # type: ignore[attr-defined]
    for name in (name for name in settings.make if name not in MADE_BY and name not in known):
        raise UserError(f"--make: {name!r} is not a result that khumbu makes.{did_you_mean(name, [*MADE_BY, *known])}")
    asked = [name for name in settings.make if name in known]
    return settings.replace(exports=tuple(dict.fromkeys((*(settings.exports or ()), *asked)))) if asked else settings


def _codec_for(model: str, given: str | None, earlier: str | None) -> str:
    its = codec_of_model(model)
    if its and given not in (None, its, "auto", "mel_vq"):
        raise UserError(f"--codec-model {model} is for --codec {its}, not {given}.")
    return given or its or (earlier if earlier and earlier not in ("auto", "mel_vq") else "encodec")


def _among(known: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in known}


def _corpus(name: str | None, corpora: dict[str, Any]) -> Any:
    own = [each for each in corpora if each not in built_in().corpora]
    if name is None and len(own) > 1:
        raise UserError(
            f"the recipe has the readers {', '.join(own)}. Name one in its conf.yaml, as `corpus: {own[0]}`."
        )
    if (name := name or [*own, "custom"][0]) not in corpora:
        raise UserError(
            f"the recipe's conf.yaml names the corpus {name!r}, which has no reader.{did_you_mean(name, corpora)}"
        )
    return corpora[name]


def _numbered(given: Any, stages: dict[str, Any], declared: dict[str, Any], where: str) -> Any:
    """A stage's name becomes its number, if it has one."""
    if isinstance(given, tuple):
        return tuple(_numbered(each, stages, declared, where) for each in given)
    if not isinstance(given, str):
        return given
    if given in declared.keys() - stages.keys():
        raise UserError(f"{where}: there is a stage {given} only with {asked_for_by(given, declared)}.")
    if given not in (names := [name for name, stage in stages.items() if not stage.info.by_itself]):
        raise UserError(f"{where}: {given!r} is not a stage.{did_you_mean(given, names)}")
    return given if (number := stages[given].info.number) is None else number


def _site_folders(corpus: str, work_dir: Path, stated: Mapping[str, Any]) -> dict[str, Path]:
    """Places that cmd.sh sets for a whole site. A work directory that has downloaded its own keeps to that."""
    variables = {"corpus_dir": f"KHUMBU_{corpus.upper()}_DIR", "musan_dir": "KHUMBU_MUSAN_DIR"}
    if (work_dir / DOWNLOADS.template).exists():
        return {}
    return {
        key: values.path(os.environ[name])
        for key, name in variables.items()
        if os.environ.get(name) and key not in stated
    }
