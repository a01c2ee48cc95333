#!/usr/bin/env python3
"""Check every manifest and array of a work directory against its checksum, and that in = out + rejects.

Each bad file is named, with the cuts in it that are damaged. The exit code is 1 if there is any.
"""

from khumbu.cli.main import run_tool

if __name__ == "__main__":
    run_tool("validate", __doc__, ("--work-dir", "--recipe", "--nj", "--redo"))
