"""The releases, from the repository's history, to make work directories with."""

import shutil
import subprocess

import pytest

from support.driving import ROOT

FIRST, SECOND = "df62efa", "75e5acc"


def unpack(folder, commit=FIRST):
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks the release, {commit}")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def lend_kernels(library):
    """Another copy of the library gets those that this one has compiled from the same source."""
    for ours in (ROOT / "local/khumbu/kernels").glob("*.py"):
        theirs = library / "kernels" / ours.name
        if theirs.exists() and theirs.read_bytes() == ours.read_bytes():
            shutil.copystat(ours, theirs)
            (theirs.parent / "__pycache__").mkdir(exist_ok=True)
            for compiled in ours.parent.glob(f"__pycache__/{ours.stem}.*.nb[ic]"):
                shutil.copy(compiled, theirs.parent / "__pycache__")
