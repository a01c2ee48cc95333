#!/usr/bin/env python3
"""Stage 0: download the corpus into download/, or check the folder given as --corpus-dir.

A download resumes where it broke off, and is checked against its md5 before it is unpacked.
The demo synthesises its corpus instead.
"""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("download", __doc__)
