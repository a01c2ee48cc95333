"""multi_quantization's trainer, as icefall calls it.

    train_reference.py FRAMES.npy CODEBOOKS STEPS_A_PHASE BATCH DEVICE OUT.pt

Prints the mean seconds of a step in each phase, leaving out the steps that also log.
"""

import json
import random
import sys
import time

import numpy as np
import torch
from multi_quantization import QuantizerTrainer

path, books, steps, batch, device, out = sys.argv[1:]
frames, rng = np.load(path, mmap_mode="r"), np.random.default_rng(0)
random.seed(0)
torch.manual_seed(0)
trainer = QuantizerTrainer(frames.shape[1], int(books), torch.device(device), int(steps), int(steps))
seconds = [], []
while not trainer.done():
    step, started = trainer.cur_iter, time.perf_counter()
    trainer.step(torch.tensor(frames[rng.integers(0, len(frames), int(batch))], device=device).float())
    if device != "cpu":
        torch.cuda.synchronize()
    if step % 200 and step != int(steps):
        seconds[step > int(steps)].append(time.perf_counter() - started)
torch.save(trainer.get_quantizer().state_dict(), out)
print(json.dumps([float(np.mean(phase)) for phase in seconds]))
