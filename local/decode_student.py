#!/usr/bin/env python3
"""Stage 12: decode and score the dev and test sets, into exp/asr/{tag}/decode/ and exp/asr/RESULTS.md."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("decode", __doc__)
