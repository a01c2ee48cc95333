#!/usr/bin/env python3
"""Stage 9: put codebook indexes on every training cut, in data/vq_fbank_layer{L}_cb{N}/.

The other manifests are linked beside them, so the folder is a complete --manifest-dir for icefall.
"""

from khumbu.cli.main import run_stage

if __name__ == "__main__":
    run_stage("codebooks", __doc__)
