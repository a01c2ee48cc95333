#!/usr/bin/env python3
"""Stage 8: train the multi-codebook quantizer, and save it as multi_quantization's checkpoint in exp/vq/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("quantizer", __doc__)
