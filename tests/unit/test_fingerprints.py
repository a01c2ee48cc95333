"""Which edits of a user's file count as edits of its step."""

import pytest

from khumbu.code.fingerprint import fingerprint

STEP = """
import helpers
import plugins
from khumbu import option, per_cut
from units import SCALE

first, *REST = 1, 2, 3
RULES, TABLE = [], {}
TABLE["a"] = 4
UNUSED = 5

try:
    import pyworld
except ImportError:
    pyworld = 17

def rule(function):
    RULES.append(function)
    return function

@rule
def one():
    return 6

class Base: ...

class Derived(Base):
    weight = 7

@per_cut(rate=8000, gigabytes=1)
def step(cut, level: int = option(8, "its help")):
    '''Its summary.'''
    from package.deep import far
    other = UNUSED = None
    return other, SCALE, REST, RULES, TABLE, helpers.near(), far, Base.__subclasses__(), 9  # a comment

@per_cut
@rule
def other(cut):
    return 10

if __name__ == "__main__":
    print(11)
"""
FILES = {
    "step.py": STEP,
    "helpers.py": "def near():\n    return 12",
    "plugins.py": "print(13)",
    "units.py": "SCALE = BASE = 14\nSPARE = 15",
    "package/__init__.py": "",
    "package/deep.py": "from .deeper import far",
    "package/deeper.py": "far = 16",
}
COUNTS = ["2, 3", "= 4", "return 6", "= 7", "8000", ", 9", "12", "13", "14", "16"]
DOES_NOT = [
    "= 5",
    "gigabytes=1",
    "option(8",
    "its help",
    "Its summary",
    "a comment",
    "return 10",
    "print(11",
    "15",
    "17",
]


def fingerprint_in(folder, edited=""):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace(edited, f"{edited}0") if edited else text)
    return fingerprint(folder / "step.py", "step", folder)


@pytest.mark.parametrize("edited", COUNTS + DOES_NOT)
def test_an_edit_counts_only_if_it_can_change_the_result(tmp_path, edited):
    assert sum(text.count(edited) for text in FILES.values()) == 1
    assert (fingerprint_in(tmp_path / "a") != fingerprint_in(tmp_path / "b", edited)) == (edited in COUNTS)


@pytest.mark.parametrize(
    "code",
    [
        "def step(cut):\n    return importlib.import_module('backend').f()",
        "sys.path.insert(0, 'lib')\nfrom backend import f\ndef step(cut):\n    return f()",
        "def step(cut):\n    return globals()['g']()\ndef g():\n    return {}",
        "def step(cut):\n    return g(1)\n@singledispatch\ndef g(x):\n    'None.'\n"
        "@g.register\ndef _(x: int):\n    return {}",
    ],
)
def test_code_that_is_reached_without_being_named_counts(tmp_path, code):
    def with_result(number):
        (folder := tmp_path / str(number)).joinpath("lib").mkdir(parents=True)
        (folder / "lib/backend.py").write_text(f"def f():\n    return {number}")
        (folder / "step.py").write_text(code.format(number))
        return fingerprint(folder / "step.py", "step", folder)

    assert with_result(1) != with_result(2)
