#!/usr/bin/env python3
"""Repair every path after the work directory or the corpus was moved or copied, recomputing nothing.

Name the new places. The audio is read once, and a file that differs is left for run.sh to redo.
"""

from khumbu.cli.main import run_tool

if __name__ == "__main__":
    places = "corpus-dir musan-dir fbank-dir teacher codec-model quantizer codebook-indexes word-list lm lm-text"
    run_tool("relocate", __doc__, ("--work-dir", "--recipe", "--nj", *(f"--{place}" for place in places.split())))
