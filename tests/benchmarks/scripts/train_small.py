"""One trainer at its default schedule. Prints its seconds, its search's frames a second, and its held-out error.

train_small.py FRAMES.npy HELD_OUT.npy CODEBOOKS "khumbu|faiss residual|faiss LSQ"
"""

import json
import sys
import time

import numpy as np

frames, held_out = (np.load(path).astype(np.float32) for path in sys.argv[1:3])
books, name = int(sys.argv[3]), sys.argv[4]

if name == "khumbu":
    from khumbu.hardware import worker_threads
    from khumbu.models.device import Device
    from khumbu.quantizer.classifier import fit_classifier
    from khumbu.quantizer.model import Quantizer
    from khumbu.quantizer.training import train_centres
    from train_quantizer import DEFAULT_STEPS

    started = time.perf_counter()
    with worker_threads() as threads:
        centres, codes = train_centres(frames, books, DEFAULT_STEPS[name], 0, Device.cpu(), threads)
        fit_classifier(frames, codes, centres, Device.cpu(), threads)
    encode, decode = (quantizer := Quantizer(centres)).encode, quantizer.decode
else:
    import faiss

    kind = faiss.ResidualQuantizer if name == "faiss residual" else faiss.LocalSearchQuantizer
    started = time.perf_counter()
    (quantizer := kind(frames.shape[1], books, 8)).train(frames)
    encode, decode = quantizer.compute_codes, quantizer.decode

trained = time.perf_counter()
codes = encode(held_out)
speed = len(held_out) / (time.perf_counter() - trained)
error = np.square(held_out - decode(codes)).sum(dtype=float) / np.square(held_out - held_out.mean(0)).sum(dtype=float)
print(json.dumps([trained - started, speed, error]))
