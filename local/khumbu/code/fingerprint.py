"""A digest of what a user's function does: its code, and all that it names in its file and the files beside it.

Comments, docstrings, layout, the declarations of options and the file's other functions are no part of it.
"""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from khumbu.code.folders import source_of
from khumbu.digests import digest

_EVERYTHING = "*"
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class _Essence(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_option = ast.unparse(node.func) in ("option", "khumbu.option")  # whose value is among the settings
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


def _defines(node: ast.stmt) -> set[str]:
    """Nothing, for a statement that may have any effect."""
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.split(".")[0] for alias in node.names} - {_EVERYTHING}
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    names = [name for target in targets for name in (target.elts if isinstance(target, ast.Tuple) else [target])]
    return {name.id for name in names if isinstance(name, ast.Name)}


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


@cache
def fingerprint(path: Path, name: str, folder: Path) -> str:
    wanted, seen = [(path, name)], set[tuple[Path, str]]()
    used: dict[tuple[Path, int], str] = {}
    while wanted:
        file, name = item = wanted.pop()
        if item in seen:
            continue
        seen.add(item)
        for place, node in enumerate(statements(file)):
            if (file, place) not in used and (name in {_EVERYTHING, *(defined := _defines(node))} or not defined):
                used[file, place] = ast.unparse(node)
                wanted += [(file, each.id) for each in ast.walk(node) if isinstance(each, ast.Name)]
                wanted += _imported(node, file, folder)
    imports = sorted(text for text in used.values() if text.startswith(("import ", "from ")))
    others = (text for _, text in sorted(used.items(), key=lambda item: (item[0][0] != path, item[0])))
    return digest([imports, [text for text in others if text not in imports]])
