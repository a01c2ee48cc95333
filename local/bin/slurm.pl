#!/usr/bin/env python3
"""Runs an array job on Slurm, taking Kaldi's command line. See --help."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from khumbu.engine.launchers.grid import main
from khumbu.engine.launchers.slurm import Slurm

sys.exit(main(Slurm(), sys.argv[1:]))
