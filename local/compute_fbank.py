#!/usr/bin/env python3
"""Stage 4: compute fbank features, and write cuts that point at them into data/fbank/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("fbank", __doc__)
