#!/usr/bin/env python3
"""Stage 10: write Kaldi data directories into data/kaldi/, and fairseq's tables and labels into data/hubert/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("export", __doc__)
