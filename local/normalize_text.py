#!/usr/bin/env python3
"""Stage 2: apply --text-rules, and write supervisions into data/normalized/.

A text that changes keeps its original in custom.original_text.
"""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("normalize", __doc__)
