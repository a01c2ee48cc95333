#!/usr/bin/env python3
"""Stage 11: train a DeepSpeech2 student, with or without the teacher's codebook indexes, in exp/asr/{tag}/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("train", __doc__)
