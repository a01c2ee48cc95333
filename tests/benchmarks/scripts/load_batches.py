"""Prints the times real time at which a loader gives random batches of 8 crops, once it is set up."""

import os
import sys
import time
from pathlib import Path

import msgspec
import numpy as np

from khumbu import DataOptions, HubertDataset
from support.hubert import Peers

whose, options, split, count = sys.argv[1], msgspec.json.decode(sys.argv[2], type=DataOptions), *sys.argv[3:]
rng = np.random.default_rng(0)
if whose == "khumbu":
    data = HubertDataset(options, split)

    def load():
        return data.crops(rng.choice(data.kept, 8, replace=False), options.max_sample_size, rng).audio.shape

else:
    peers = Peers(Path(os.environ["KHUMBU_TEST_FAIRSEQ"]), Path(os.environ["KHUMBU_TEST_MERT"]))
    data = peers.dataset(whose, options, split, 75.0)

    def load():
        return data.collater([data[row] for row in rng.choice(len(data), 8, replace=False)])["net_input"][
            "source"
        ].shape


load()
started = time.perf_counter()
samples = sum(np.prod(load()) for _ in range(int(count)))
print(samples / options.sample_rate / (time.perf_counter() - started))
