#!/usr/bin/env python3
"""Stage 7: score the teacher on the dev and test sets, and save a sample of its embeddings in exp/vq/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("teacher", __doc__)
