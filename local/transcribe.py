#!/usr/bin/env python3
"""Turn audio files into text with a packed student. Each gives a line: its name, a tab, and the text."""

from khumbu.cli.main import run_tool

if __name__ == "__main__":
    run_tool("transcribe", __doc__, ("--work-dir", "--recipe", "--tag", "--model"), arguments="FILE")
