#!/usr/bin/env python3
"""Stage 6: make data/lang_bpe_{V}/ and data/lang_char/, and put phonemes on cuts in data/tokenized/."""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("tokens", __doc__)
