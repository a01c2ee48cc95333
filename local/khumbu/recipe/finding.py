"""Finding a recipe's stages, options and corpora: in khumbu's scripts, and then in the recipe's own local/.

Code is loaded from recipes only, never from a corpus.
"""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from khumbu import places
from khumbu.code.fingerprint import DECORATORS
from khumbu.code.folders import import_from, source_of
from khumbu.code.reference import DECLARED
from khumbu.corpora.corpus import Corpus
from khumbu.corpora.table import CORPORA
from khumbu.engine.stage import Stage
from khumbu.engine.work_dir import Output
from khumbu.errors import UserError, did_you_mean
from khumbu.recipe.declaration import decorated
from khumbu.settings.common import RecipeKeys, RunOptions, Settings
from khumbu.settings.option import Option, options_of
from khumbu.steps.own.each_cut import ROOTS, EachCutStage

_OTHER_NAMES = ("report", "rejects", "codebook_indexes", "all")  # that a stage's files, fields or flags would meet


class Catalogue(NamedTuple):
    stages: dict[str, type[Stage]]  # in the order in which they run
    options: dict[str, Option]  # all that a work directory may remember
    corpora: dict[str, type[Corpus]]


def declared_in(folder: Path, stem: str) -> Iterator[tuple[Any, Any]]:
    """Each function or class of that file that is decorated, with what it declares."""
    module = import_from(folder, stem)
    for target in list(vars(module).values()):
        if getattr(target, "__module__", None) == module.__name__ and DECLARED in getattr(target, "__dict__", ()):
            yield target, getattr(target, DECLARED)


def scripts_with(decorator: str) -> list[Any]:
    paths = (
        path for path in sorted(places.SCRIPTS.glob("[!.]*.py")) if f"\n@{decorator}(".encode() in path.read_bytes()
    )
    return [declared for path in paths for _, declared in declared_in(places.SCRIPTS, path.stem)]


@cache
def built_in() -> Catalogue:
    stages = _in_order(scripts_with("stage"))
    options = options_of(Settings) | {name: each for stage in stages.values() for name, each in stage.options().items()}
    return Catalogue(stages, options, CORPORA)


@cache
def catalogue_of(*folders: Path) -> Catalogue:
    """Of a recipe whose own files are in these."""
    stages, options, corpora = dict(built_in().stages), dict(built_in().options), dict(built_in().corpora)
    paths = (path for folder in folders for path in sorted(folder.glob("[!.]*.py")) if _declares_anything(path))
    found = _declared_in_all(paths)
    for target, declared in found:
        try:
            is_corpus = issubclass(declared, Corpus)
            _add_options(options, declared.declared if is_corpus else declared.options())
            name, table = (declared.prefix, corpora) if is_corpus else (declared.info.name, stages)
            if name in table or not (is_corpus or _is_free(name)):
                raise UserError(f"the name {name} is taken, or is not of letters, digits and _. Give it another.")
            table[name] = declared
        except UserError as error:
            raise _at(target, error) from None
    for target, declared in found:
        try:
            _check(declared, stages, options)
        except UserError as error:
            raise _at(target, error) from None
    return Catalogue(_in_order(list(stages.values())), options, corpora)


def _declared_in_all(paths: Iterable[Path]) -> list[tuple[Any, Any]]:
    before = len(decorated)
    found = [pair for path in paths for pair in declared_in(path.parent, path.stem)]
    known = {(inspect.getfile(target), target.__name__) for target, _ in found}  # a file may be imported twice
    for target in decorated[before:]:
        if ((file := inspect.getfile(target)), target.__name__) not in known and Path(file).parent != places.SCRIPTS:
            why = "must be decorated where it is defined, in a file of local/ itself, and under no other decorator"
            raise _at(target, UserError(f"{target.__name__} {why}."))
    return found


def _declares_anything(path: Path) -> bool:
    """Other files are not run: a local/ may hold scripts of any kind."""
    if not path.is_file() or b"khumbu" not in (source := source_of(path)):
        return False
    try:
        nodes = list(ast.walk(ast.parse(source, path)))
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path}:{getattr(error, 'lineno', None) or 1}: {getattr(error, 'msg', error)}") from None
    taken = {
        each.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module == "khumbu"
        for each in node.names
    }
    decorators = (ast.unparse(each) for node in nodes for each in getattr(node, "decorator_list", ()))
    taken |= {found[1] for text in decorators if (found := re.match(r"\w+\.(\w+)", text))}
    if taken & {*DECORATORS, "*"} and "." in path.stem:
        raise UserError(f"{path} has a dot in its name, so Python cannot import it. Rename it, or move it away.")
    return bool(taken & {*DECORATORS, "*"})


def _at(target: Any, error: UserError) -> BaseException:
    return UserError(f"{inspect.getfile(target)}:{inspect.getsourcelines(target)[1]}: {error}")


def _is_free(name: str) -> bool:
    outputs = (
        each for stage in built_in().stages.values() for each in vars(stage).values() if isinstance(each, Output)
    )
    folders = [each.template.split("/")[1] for each in outputs if each.template.startswith("data/")]
    folders = [each for each in folders if each != "{name}"] + list(built_in().options["exports"].parse.item.by_word)  # type: ignore[attr-defined]
    is_taken = any(re.fullmatch(re.sub(r"\{\w+\}", ".*", folder), name) for folder in folders) or name in _OTHER_NAMES
    return bool(re.fullmatch(r"[^\W\d]\w{0,99}", name)) and not is_taken


def _add_options(options: dict[str, Option], more: dict[str, Option]) -> None:
    """Two steps may share one, if they declare it alike."""
    taken = built_in().options | options_of(RunOptions) | options_of(RecipeKeys)
    for name, each in more.items():
        if name in taken or hasattr(Settings, name) or name in ("help", "format_version"):
            raise UserError(f"khumbu has an option {each.flag}. Rename yours, or take its value with `*, {name}`.")
        if name != name.lower() or name.startswith("_"):
            raise UserError(f"the option {name} must have a name in lower case, which starts with a letter.")
        if not options.setdefault(name, each).is_like(each):
            raise UserError(f"another step has an option {each.flag}, with another default or type. Rename one.")


def _check(declared: Any, stages: dict[str, Any], options: dict[str, Option]) -> None:
    is_corpus = issubclass(declared, Corpus)
    for name in (name for name in (declared.takes if is_corpus else declared.also_takes) if name not in options):
        raise UserError(f"{name} has no default, and is no option of another stage.{did_you_mean(name, options)}")
    if is_corpus:
        return
    if declared.info.number is not None:
        raise UserError('only khumbu\'s own stages have numbers. Say which it follows, as in @stage(after="fbank").')
    followed = [name for name, stage in stages.items() if not stage.info.by_itself]
    for name in (name for name in (declared.info.after, *declared.reads) if name not in followed):
        raise UserError(f"there is no stage {name!r} to follow.{did_you_mean(str(name), followed)}")
    order = list(_in_order(list(stages.values())))
    if declared.info.name not in order:
        raise UserError(f"{declared.info.name} and the stages that it follows go round in a circle.")
    for name in declared.reads if issubclass(declared, EachCutStage) else ():
        if not (name in ROOTS or issubclass(stages[name], EachCutStage)):
            raise UserError(f"a per_cut step can follow {', '.join(ROOTS)} or another such step, and not {name}.")
    if hasattr(declared, "pooled") and order.index(declared.info.name) < order.index("cuts"):
        raise UserError("it is given cuts, so it must follow cuts or a later stage.")
    for name in (name for name in declared.reads if order.index(name) > order.index(declared.info.name)):
        raise UserError(f"it reads {name}, which runs after it. Give after={name!r}, or name that one last.")


def _in_order(stages: list[type[Stage]]) -> dict[str, type[Stage]]:
    """Each numbered one is followed by those that were added after it: first all that extend the cuts."""

    def followers(leader: type[Stage]) -> Iterator[type[Stage]]:
        for stage in (stage for stage in stages if stage.info.after == leader.info.name):
            yield from (stage, *followers(stage))

    numbered = sorted((stage for stage in stages if stage.info.number is not None), key=lambda s: s.info.number or 0)
    groups = ([leader, *sorted(followers(leader), key=lambda stage: not stage.extends)] for leader in numbered)
    return {stage.info.name: stage for group in groups for stage in group}
