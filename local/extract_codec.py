#!/usr/bin/env python3
"""Stage 5: encode each cut, speed copies aside, with EnCodec or mel_vq into data/codec/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("codec", __doc__)
