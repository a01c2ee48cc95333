"""One search over some frames, again and again. Prints the frames a second, with loading left out.

search.py QUANTIZER FRAMES.npy multi_quantization|beam|refinement DEVICE OUT.npy
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

checkpoint, path, way, device, out = sys.argv[1:]
frames = np.load(path).astype(np.float32)
torch.set_grad_enabled(False)


def speed(encode, some, seconds):
    started, count = time.perf_counter(), 0
    while not count or time.perf_counter() - started < seconds:
        codes = encode(some)
        count += len(some)
    return count / (time.perf_counter() - started), codes


if way == "multi_quantization":
    from multi_quantization import Quantizer

    state = torch.load(checkpoint, weights_only=True)
    quantizer = Quantizer(frames.shape[1], 256, len(state["centers"]))
    quantizer.load_state_dict(state)
    quantizer.to(device)

    def in_blocks(size):
        return lambda x: (
            torch.cat(list(map(quantizer.encode, torch.tensor(x, device=device).split(size)))).cpu().numpy()
        )

    sizes = (16, 48, 128, 256) if device == "cpu" else (256, 1024, 4096)
    encode = max(map(in_blocks, sizes), key=lambda candidate: speed(candidate, frames[: sizes[-1]], 0.5)[0])
else:
    from khumbu.models.device import Device
    from khumbu.quantizer.checkpoint import load_checkpoint
    from khumbu.quantizer.model import Quantizer

    centres, classifier = load_checkpoint(Path(checkpoint))
    encode = Quantizer(
        centres, None if way == "beam" else classifier, Device.cpu() if device == "cpu" else Device(device)
    ).encode
    encode(frames[:1])

frames_a_second, codes = speed(encode, frames, 4)
np.save(out, codes)
print(frames_a_second)
