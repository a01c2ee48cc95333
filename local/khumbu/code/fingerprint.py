"""A digest of what a user's function does: its code, and all that it names in its file and in the recipe's other files.

Comments, docstrings, layout, the declarations of options and the file's other functions are no part of it.
"""

import ast
import itertools
import re
import symtable
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from khumbu.code.folders import source_of
from khumbu.digests import digest, file_digest, path_state

DECORATORS = {"per_cut", "stage", "corpus", "codec", "teacher"}
_EVERYTHING = "*"
_DECORATED = re.compile(rf"^@(\w+\.)?({'|'.join(DECORATORS)})\b".encode(), re.M)
_UNTRACEABLE = re.compile(r"\b(sys\.path|import_module|__import__|runpy|spec_from_file_location)\b")
_LIKE_A_PATH = re.compile(r"(?!.*(\.\.|\*\*))(?=.*\w)(?=.*[./])[\w./ *-]{1,200}")
# A recipe's folder may be its work directory too.
_NOT_INPUTS = ("data", "exp", "state", "log", "download", "settings.yaml", "conf.yaml")
_WRITERS, _MODES_THAT_WRITE = ("write_text", "write_bytes", "mkdir", "touch"), {"w", "a", "wb", "ab"}
_MOST_BYTES_READ = 1 << 20
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def _last_word(node: ast.expr) -> str:
    return ast.unparse(node.func if isinstance(node, ast.Call) else node).split(".")[-1]


def holds_a_step(path: Path) -> bool:
    return bool(_DECORATED.search(source_of(path)))


def _names(node: ast.AST) -> set[str]:
    """Those of the module, and no function's own."""
    scopes, found = [symtable.symtable(ast.unparse(node), "", "exec")], set[str]()
    for scope in scopes:
        scopes += scope.get_children()
        is_a_function = isinstance(scope, symtable.Function)
        found |= {each.get_name() for each in scope.get_symbols() if each.is_global() or not is_a_function}
    return found


class _Essence(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        if getattr(node := super().generic_visit(node), "body", None) == []:
            vars(node)["body"] = [ast.Pass()]
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_option = ast.unparse(node.func) in ("option", "khumbu.option")  # whose value is among the settings
        if _last_word(node) == "per_cut":
            node.keywords = [each for each in node.keywords if each.arg != "gigabytes"]
        return ast.Constant(None) if is_option else self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST | None:
        return None if ast.unparse(node.test) == "__name__ == '__main__'" else self.generic_visit(node)


@cache
def statements(path: Path) -> list[ast.stmt]:
    """Each import is one, so that a name added to it changes nothing for the others."""
    found: list[ast.stmt] = []
    for node in _Essence().visit(ast.parse(source_of(path), path)).body:
        if isinstance(node, ast.ImportFrom):
            found += [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
        else:
            found += [ast.Import([alias]) for alias in node.names] if isinstance(node, ast.Import) else [node]
    return found


@cache
def _definitions(path: Path, folder: Path) -> list[set[str]]:
    """The names that each statement defines. None, for one that may have any effect, and so always counts."""
    nodes, own = statements(path), set[str]()
    used = {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}

    def defined_by(node: ast.stmt) -> set[str]:
        if isinstance(node, ast.Try):  # as around an import that may fail
            parts = *node.body, *(each for handler in node.handlers for each in handler.body), *node.orelse
            inner = [defined_by(each) for each in (*parts, *node.finalbody) if not isinstance(each, ast.Pass)]
            return set[str]().union(*inner) if all(inner) else set()
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = {alias.asname or alias.name.split(".")[0] for alias in node.names} - {_EVERYTHING}
            is_own = any(_imported(node, path, folder))
            has_effects = is_own and not names & used and (isinstance(node, ast.Import) or not node.module)
        elif isinstance(node, _DEFINITIONS):
            names, is_own = {node.name}, True
            is_a_step = any(_last_word(each) in DECORATORS for each in node.decorator_list)
            # The user's own decorator or base class may put it in a table.
            wrappers = *node.decorator_list, *getattr(node, "bases", ())
            has_effects = not is_a_step and any(own & _names(each) for each in wrappers)
        else:
            targets = getattr(node, "targets", [node.target] if isinstance(node, ast.AnnAssign) else [])
            assigned = [each for target in targets for each in ast.walk(target)]
            names, is_own = {each.id for each in assigned if isinstance(each, ast.Name)}, True
            has_effects = any(isinstance(each, ast.Subscript | ast.Attribute) for each in assigned)
        own.update(names if is_own else ())
        return set() if has_effects else names

    return list(map(defined_by, nodes))


def _imported(node: ast.AST, path: Path, folder: Path) -> Iterator[tuple[Path, str]]:
    """The files of the folder that a statement imports from, each with the name that it takes."""
    for each in (each for each in ast.walk(node) if isinstance(each, ast.Import | ast.ImportFrom)):
        start = path.parents[level - 1] if (level := getattr(each, "level", 0)) else folder
        for alias in each.names:
            parts = f"{getattr(each, 'module', '') or ''}.{alias.name}".strip(".").split(".")
            for count in range(1, len(parts) + 1):
                place = start.joinpath(*parts[:count])
                for file in filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py")):
                    yield file, parts[count] if count < len(parts) else _EVERYTHING


def _strings(node: ast.AST) -> set[str]:
    return {each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)}


def _is_writing(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return _last_word(node) in _WRITERS or (_last_word(node) == "open" and bool(_strings(node) & _MODES_THAT_WRITE))


def _inputs_named(node: ast.AST, folder: Path) -> Iterator[Path]:
    """What a statement's strings name in the recipe, such as "lists/*.txt", unless the statement writes it."""
    written = (text for call in filter(_is_writing, ast.walk(node)) for text in _strings(call))
    recipe = folder.parent
    texts = (text.removeprefix(str(recipe)).lstrip("/") for text in _strings(node) - set(written))
    for text, base in itertools.product(filter(_LIKE_A_PATH.fullmatch, texts), (folder, recipe)):
        for path in base.glob(text):
            if (
                path.relative_to(recipe).parts[0] not in _NOT_INPUTS
                and path != folder
                and path.suffix not in (".py", ".log")
            ):
                yield path


def _state(path: Path) -> str:
    """A folder, or a model's weights, is too large to read at every run."""
    return file_digest(path) if path.is_file() and path.stat().st_size <= _MOST_BYTES_READ else path_state(path)


class Fingerprint(NamedTuple):
    code: str
    imports: tuple[str, ...]  # the top-level names of all modules that are not the recipe's


def _modules(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in each.names)
        elif isinstance(each, ast.ImportFrom) and each.module and not each.level:
            yield each.module.partition(".")[0]


@cache
def versions_of(modules: tuple[str, ...]) -> str:
    """Of the installed packages that provide them, but for khumbu."""
    if not (outside := sorted({*modules} - sys.stdlib_module_names - {"khumbu"})):
        return ""
    from importlib import metadata

    providers = cache(metadata.packages_distributions)  # slow, and needed only where the names differ
    found = [each for name in outside for each in metadata.distributions(name=name)]
    for name in set(outside) - {each.name.lower().replace("-", "_") for each in found}:
        found += map(metadata.distribution, providers().get(name, ()))
    return " ".join(sorted({f"{each.name}=={each.version.partition('+')[0]}" for each in found}))


@cache
def fingerprint(path: Path, name: str, folder: Path) -> Fingerprint:
    wanted, seen = [(path, name)], set[tuple[Path, str]]()
    used: dict[tuple[Path, int], str] = {}
    named, modules = set[Path](), set[str]()
    while wanted:
        file, name = item = wanted.pop()
        if item in seen:
            continue
        seen.add(item)
        for place, (node, defined) in enumerate(zip(statements(file), _definitions(file, folder), strict=True)):
            if (file, place) not in used and (name in {_EVERYTHING, *defined} or not defined):
                used[file, place] = ast.unparse(node)
                wanted += [(file, _EVERYTHING if each == "globals" else each) for each in _names(node)]
                wanted += _imported(node, file, folder)
                named.update(_inputs_named(node, folder))
                modules.update(_modules(node))
    imports = sorted(text for text in used.values() if text.startswith(("import ", "from ")))
    others = (text for _, text in sorted(used.items(), key=lambda item: (item[0][0] != path, item[0])))
    found = [imports, [text for text in others if text not in imports]]
    if any(map(_UNTRACEABLE.search, used.values())):  # so any helper may be among its imports
        helpers = (file for file in sorted(folder.rglob("[!.]*.py")) if file.is_file() and not holds_a_step(file))
        found.append([source_of(file).hex() for file in helpers if file != path])
    if named:
        found.append([_state(each) for each in sorted(named)])
    return Fingerprint(digest(found), tuple(sorted(each for each in modules if not any(folder.glob(f"{each}.py")))))
