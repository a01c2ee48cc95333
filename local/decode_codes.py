#!/usr/bin/env python3
"""Turn cuts' EnCodec codes back into audio, to listen to. Each goes to CUT.wav in the current directory."""

from khumbu.cli.main import run_tool

if __name__ == "__main__":
    run_tool("decode_codes", __doc__, ("--work-dir", "--recipe", "--output"), arguments="CUT")
