#!/usr/bin/env python3
"""Repair every path after the work directory or the corpus was moved or copied, recomputing nothing.

Name the new places. An audio file that has its old size is taken to be unchanged, whatever its time.
"""

from khumbu.cli.main import run_tool

if __name__ == "__main__":
    run_tool(
        "relocate", __doc__, ("--work-dir", "--recipe", "--corpus-dir", "--musan-dir", "--teacher", "--codec-model")
    )
