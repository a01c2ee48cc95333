"""Features and codebook indexes as icefall leaves them: its ids, its order, and paths relative to its recipe."""

import contextlib
import random

import lhotse
import numpy as np
from lhotse.features.io import LilcomChunkyWriter, NumpyHdf5Writer, close_cached_file_handles
from lhotse.recipes import prepare_librispeech

from support.corpora import DEV, TRAIN


def icefall_fbank(folder, corpus):
    (folder / "data/fbank").mkdir(parents=True)
    with contextlib.chdir(folder):
        for name, manifests in prepare_librispeech(corpus, dataset_parts=[TRAIN, DEV]).items():
            cuts = lhotse.CutSet.from_manifests(**manifests)
            cuts = cuts + cuts.perturb_speed(0.9) + cuts.perturb_speed(1.1) if name == TRAIN else cuts
            path = f"data/fbank/librispeech_feats_{name}"
            stored = cuts.compute_and_store_features(lhotse.Fbank(), path, storage_type=LilcomChunkyWriter)
            stored.to_file(f"data/fbank/librispeech_cuts_{name}.jsonl.gz")
    close_cached_file_handles()
    return folder / "data/fbank"


def icefall_indexes(folder, cuts, codebooks=8):
    """Gives each cut's indexes by its id. The archive is no longer where the manifest says, as after a download."""
    (folder / "exp/vq/splits4").mkdir(parents=True)
    cuts, rng, arrays = list(cuts), np.random.default_rng(0), {}
    random.Random(0).shuffle(cuts)
    with contextlib.chdir(folder), NumpyHdf5Writer("exp/vq/splits4/indexes-0") as writer:
        for number, cut in enumerate(cuts):
            arrays[cut.id] = indexes = rng.integers(256, size=(cut.num_samples // 320, codebooks), dtype=np.uint8)
            name, mark, speed = cut.id.partition("_sp")
            cut.id = f"{name}-{number}{mark}{speed}"
            cut.codebook_indexes = writer.store_array(cut.id, indexes, frame_shift=0.02, temporal_dim=0, start=0)
    (folder / "exp/vq/splits4/indexes-0.h5").rename(folder / "indexes-0.h5")
    lhotse.CutSet.from_cuts(cuts).to_file(folder / "cuts-vq.jsonl.gz")
    return arrays
