"""Imports go one way: scripts, then subjects, then foundations."""

import ast

from support.driving import ROOT

FOUNDATIONS = {
    "arrays",
    "digests",
    "engine",
    "errors",
    "executors",
    "launchers",
    "kernels",
    "hardware",
    "paths",
    "processes",
    "settings",
    "storage",
}


def imports_by_part():
    found = {}
    for path in (ROOT / "local/khumbu").rglob("*.py"):
        part = path.relative_to(ROOT / "local/khumbu").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "khumbu":
                names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                found.setdefault(part, set()).update(names)
    return found


def test_foundations_know_nothing_of_speech_and_nothing_imports_the_scripts():
    found = imports_by_part()
    assert "storage" in found["engine"]
    assert {name for part in FOUNDATIONS for name in found.get(part, ())} <= FOUNDATIONS
    assert [part for part, names in found.items() if "cli" in names] == ["cli"]
