#!/usr/bin/env python3
"""Stage 13: pack the student as an ONNX model that runs without khumbu, into exp/asr/{tag}/export/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("pack", __doc__)
