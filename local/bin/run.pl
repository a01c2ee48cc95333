#!/usr/bin/env python3
"""Runs an array job on this machine, taking Kaldi's command line. See --help."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from khumbu.engine.launchers.local import main

sys.exit(main(sys.argv[1:]))
