#!/usr/bin/env python3
"""Remove the features, codes, quantizers and indexes that other settings made, which are kept until now.

--dry-run lists them with their sizes. Trained models, and sets that are not chosen, always stay.
"""

from khumbu.cli.main import run_tool

if __name__ == "__main__":
    run_tool("clean", __doc__, ("--work-dir", "--recipe", "--dry-run"))
