"""Forced alignment as it is usually done: transformers in float32 windows, then a trellis.

    peer_align.py MODEL AUDIO TEXT

It is given the exact text, so it has nothing to find, and its windows do not overlap.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from transformers import AutoModelForCTC, AutoProcessor

name, audio, text = sys.argv[1:]
torch.set_grad_enabled(False)
model, processor = AutoModelForCTC.from_pretrained(name).eval(), AutoProcessor.from_pretrained(name)
samples, rate = soundfile.read(audio, dtype="float32")
windows = np.array_split(samples, -(-len(samples) // (20 * rate)))
inputs = (processor(window, sampling_rate=rate, return_tensors="pt").input_values for window in windows)
scores = torch.cat([model(each).logits[0].log_softmax(-1) for each in inputs]).numpy()
tokens = np.array(processor.tokenizer(Path(text).read_text()).input_ids)

best, moved = np.r_[0, np.full(len(tokens), -np.inf)], np.zeros((len(scores), len(tokens)), bool)
for frame, own in enumerate(scores):
    staying, moving = best[1:] + np.maximum(own[0], own[tokens]), best[:-1] + own[tokens]
    moved[frame], best = moving > staying, np.r_[best[0] + own[0], np.maximum(staying, moving)]
starts, token = [], len(tokens) - 1
for frame in range(len(scores) - 1, -1, -1):
    if token >= 0 and moved[frame, token]:
        starts.append(frame)
        token -= 1
print(len(starts))
