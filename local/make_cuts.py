#!/usr/bin/env python3
"""Stage 3: write a cut for each supervision into data/cuts/, and lay out the shards.

Training sets get speed copies with --perturb-speed.
"""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("cuts", __doc__)
