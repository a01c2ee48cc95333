#!/usr/bin/env python3
"""Score each transcript against its audio with a CTC teacher, and rank them in exp/audit/ranked.tsv.

It also flags silence, clipping, impossible speaking rates, and audio or speakers that a training set shares with a dev
or test set. It needs stages 0 to 2, and drops nothing: stage 3 does that, given --exclude-ids or --max-audit-score.
"""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("audit", __doc__)
