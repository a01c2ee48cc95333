#!/usr/bin/env python3
"""Bring exp/report/index.html up to date: one self-contained page on all that a work directory holds.

run.sh and the stages' scripts do this as they end.
"""

from khumbu.cli.main import run_tool

if __name__ == "__main__":
    run_tool("make_report", __doc__, ("--work-dir", "--recipe"))
