#!/usr/bin/env python3
"""Stage 10: write each set as a Kaldi data directory, into data/kaldi/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("export", __doc__)
