#!/usr/bin/env python3
"""Stage 14: pre-train a HuBERT/MERT model on data/hubert/, or on any such folder, in exp/pretrain/{tag}/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("pretrain", __doc__)
