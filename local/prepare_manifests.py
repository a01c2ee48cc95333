#!/usr/bin/env python3
"""Stage 1: check every audio file, and write recordings and supervisions into data/manifests/.

Audio that lhotse could not load as mono is converted once into data/audio/.
"""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("manifests", __doc__)
