#!/usr/bin/env python3
"""Runs an array job on Grid Engine, taking Kaldi's command line. See --help."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from khumbu.engine.launchers.grid import main
from khumbu.engine.launchers.grid_engine import GridEngine

sys.exit(main(GridEngine(), sys.argv[1:]))
