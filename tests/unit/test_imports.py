"""Imports go one way: scripts, then subjects, then foundations."""

import ast

from support.driving import ROOT

# A part may import from its own layer and from those before it. docs/architecture.md has the same table.
LAYERS = [
    "arrays digests engine errors executors hardware kernels launchers paths processes settings storage",
    "audio manifests models",
    "codec corpora cuts features foreign quantizer text",
    "distill lm training",
    "asr audit export",
    "pretrain report upkeep",
    "cli __init__",
]


def parts_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            names = (f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names)
            yield from (name.split(".")[1] for name in names if name.startswith("khumbu."))


def test_no_part_imports_from_a_later_layer():
    layer_of = {part: number for number, layer in enumerate(LAYERS) for part in layer.split()}
    imports = {
        (path.relative_to(ROOT / "local/khumbu").parts[0].removesuffix(".py"), part)
        for path in (ROOT / "local/khumbu").rglob("*.py")
        for part in parts_imported_by(path)
    }
    assert ("engine", "storage") in imports
    assert not {(importer, part) for importer, part in imports if layer_of[part] > layer_of[importer]}


def test_scripts_only_enter_the_library():
    assert {part for path in (ROOT / "local").glob("*.py") for part in parts_imported_by(path)} == {"cli"}
