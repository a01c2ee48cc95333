"""The last release, from the repository's history, to make work directories with."""

import subprocess

import pytest

from support.driving import ROOT

COMMIT = "df62efa"


def unpack(folder):
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks the release, {COMMIT}")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
