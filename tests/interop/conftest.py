"""Other projects' own code on our outputs. Each test skips unless variables say where that project is."""

import os
from pathlib import Path

import pytest


def named(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def icefall():
    """Its checkout, and an interpreter that has k2."""
    return named("KHUMBU_TEST_ICEFALL"), named("KHUMBU_TEST_ICEFALL_PYTHON")


@pytest.fixture(scope="session")
def kaldi():
    """The folder of Kaldi's programs."""
    return named("KHUMBU_TEST_KALDI_BIN")


@pytest.fixture(scope="session")
def kaldi_scripts():
    """The egs/wsj/s5 of a checkout."""
    return named("KHUMBU_TEST_KALDI") / "egs/wsj/s5"


@pytest.fixture(scope="session")
def peers():
    from support.hubert import Peers

    return Peers(named("KHUMBU_TEST_FAIRSEQ"), named("KHUMBU_TEST_MERT"))
