#!/usr/bin/env python3
"""Check a folder of fairseq's tsv, label and dictionary files, whoever made it.

It holds each row against its audio, durations against labels, labels against their dictionary, and text against
.npy files. The exit code is 1 if there is any fault.
"""

from khumbu.cli.main import run_tool

if __name__ == "__main__":
    run_tool("check_hubert_data", __doc__, ("--label-dir", "--labels", "--label-rate"), "FOLDER")
