#!/usr/bin/env python3
"""Repair every path after the work directory or the corpus was moved or copied, recomputing nothing.

Name the new places. An audio file that has its old size is taken to be unchanged, whatever its time.
"""

from khumbu.cli.main import run_tool

if __name__ == "__main__":
    places = "corpus-dir musan-dir fbank-dir teacher codec-model quantizer codebook-indexes word-list lm lm-text"
    run_tool("relocate", __doc__, ("--work-dir", "--recipe", *(f"--{place}" for place in places.split())))
